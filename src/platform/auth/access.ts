import { Fault } from "../../../protocol/fault.js";
import type { ApiContext } from "../http/context.js";
import type { Caller, Level } from "./caller.js";
import { isLimited, outOfScope } from "./scope.js";
import type { Tokens } from "./tokens.js";

/** The levels that each kind of route lets in. Arc's spokes sync with a write token. */
const allowed = {
  read: ["read", "write", "admin"],
  write: ["write", "admin"],
  admin: ["admin"],
  sync: ["spoke", "write", "admin"],
  courier: ["courier", "admin"],
} satisfies Record<string, Level[]>;

export type Access = keyof typeof allowed | "public";

export function presentedToken(c: ApiContext): string | undefined {
  const [scheme = "", value, ...rest] = c.req.header("authorization")?.split(/ +/) ?? [];
  if (/^bearer$/i.test(scheme)) return value;
  // InfluxDB 1 clients send a token as their password, after a name that may have spaces.
  if (/^token$/i.test(scheme))
    return [value, ...rest].find((word) => word?.includes(":"))?.replace(/^.*?:/, "") ?? value;
  if (/^basic$/i.test(scheme) && value) return Buffer.from(value, "base64").toString().replace(/^.*?:/, "");
  return c.req.header("x-api-key") ?? c.req.query("p");
}

/** Who is calling, if they have a valid token. */
export async function identify(c: ApiContext, tokens: Tokens, access: Access): Promise<Caller> {
  if (c.env?.forwarded?.caller) return c.env.forwarded.caller;
  // A command on the node's own socket may give up its rights for a token's.
  if (c.env?.local && !c.req.header("hubward-use-token")) return { name: "local", level: "admin" };
  if (access === "public") return { name: "anonymous", level: "public" };
  const token = presentedToken(c);
  const caller = token === undefined ? undefined : await tokens.find(token);
  if (!caller) {
    const message = token === undefined ? "The request has no token." : "The token is unknown, revoked or expired.";
    const remedy =
      access === "sync"
        ? "On the hub, run `hubward spokes rotate ID` (or `spokes add ID` if it was removed), and join with the new code."
        : "Send `Authorization: Bearer TOKEN`. `hubward tokens add` makes one.";
    throw new Fault("unauthenticated", "bad_token", message, remedy);
  }
  return caller;
}

/** A token with a scope is let in only where the route says that it keeps to one. */
export function admit(caller: Caller, { access, scoped }: { access: Access; scoped?: boolean }): void {
  if (access === "public") return;
  const levels: string[] = allowed[access];
  if (!levels.includes(caller.level)) {
    const message = `A ${caller.level} token cannot call this route.`;
    throw new Fault("forbidden", "wrong_level", message, `Use a token of level ${levels.join(" or ")}.`);
  }
  if (isLimited(caller.scope) && !scoped) throw outOfScope("This route");
}
