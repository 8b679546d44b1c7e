import type { MiddlewareHandler } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { mac, sameMac } from "../../protocol/crypto.js";
import { Fault } from "../../protocol/fault.js";
import { tagOf } from "../../protocol/notices.js";
import { readBody } from "../../src/platform/http/body.js";
import { Client } from "../../src/platform/http/client.js";
import { Notice } from "../../src/platform/web/parts.js";
import type { HubNode } from "../receive/node.js";
import { assets, Bare } from "./layout.js";
import type { Sessions } from "./sessions.js";
import { type ConsoleApp, type ConsoleEnv, link, type Page } from "./visit.js";

const maxFormBytes = 1 << 20;

export function forgedRequest(): Fault {
  const message = "The form did not come from this console, or came from an earlier session.";
  return new Fault("forbidden", "forged_request", message, "Load the page again, and send the form from there.");
}

/** Browsers send `Sec-Fetch-Site` only over HTTPS and to localhost. */
function isFromElsewhere({ req }: Page): boolean {
  const [site, origin] = [req.header("sec-fetch-site"), req.header("origin")];
  if (site !== undefined) return site !== "same-origin";
  return origin !== undefined && origin.replace(/^https?:\/\//, "") !== req.header("host");
}

const readForm: MiddlewareHandler<ConsoleEnv> = async (c, next) => {
  if (isFromElsewhere(c)) throw forgedRequest();
  c.set("form", Object.fromEntries(new URLSearchParams((await readBody(c, maxFormBytes)).toString())));
  await next();
};

/** Only a page of the console may follow a sign-in. */
const ownPage = (next = ""): string => (/^\/console([/?][\x21-\x7e]*)?$/.test(next) ? next : link());

function signInPage(c: Page, next: string | undefined, problem?: string): Response | Promise<Response> {
  return c.html(
    <Bare c={c} title="Sign in">
      <main class="gate">
        <form class="card pad stack" method="post" action={link("/sign-in")}>
          <img src={assets.url("icon.svg")} width={40} height={40} alt="" />
          <h1>Sign in to {c.var.hub}</h1>
          {problem && <Notice tone="bad" message={problem} urgent />}
          <input type="hidden" name="next" value={ownPage(next)} />
          <label>
            Token
            <input
              type="password"
              name="token"
              placeholder="hwt_…"
              autocomplete="current-password"
              required
              autofocus
            />
          </label>
          <button type="submit" class="primary">
            Sign in
          </button>
          <small>
            To make a token, run on the hub:
            <br />
            <code>hubward tokens add NAME --level admin</code>
          </small>
        </form>
      </main>
    </Bare>,
    problem ? 401 : 200,
  );
}

/** Adds signing in and out. Every route that is added after this needs a session, and every POST its CSRF token. */
export function addSignIn(app: ConsoleApp, node: HubNode, sessions: Sessions): void {
  // Cookies ignore ports, and two hubs may share a host.
  const cookie = `hubward_${tagOf(node.id)}`;
  const path = link();

  app.post("*", readForm);
  app.get("/sign-in", (c) => signInPage(c, c.req.query("next")));

  app.post("/sign-in", async (c) => {
    const token = c.var.form.token?.trim() ?? "";
    try {
      await new Client(node.api, c, { token }).get("/api/v1/whoami");
    } catch (error) {
      const { kind, message } = Fault.from(error);
      if (kind !== "unauthenticated" && kind !== "forbidden") throw error;
      const wrongLevel = "The console takes a read, write or admin token.";
      return signInPage(c, c.var.form.next, kind === "forbidden" ? wrongLevel : message);
    }
    const secure = [c.req.url, c.req.header("origin"), c.req.header("x-forwarded-proto")].some((text) =>
      text?.startsWith("https"),
    );
    const maxAge = Math.floor(sessions.lifeMs / 1000);
    setCookie(c, cookie, await sessions.begin(token), { path, httpOnly: true, sameSite: "Lax", secure, maxAge });
    return c.redirect(ownPage(c.var.form.next), 303);
  });

  app.use(async (c, next) => {
    const session = getCookie(c, cookie) ?? "";
    const caller = await sessions.callerOf(session);
    const isPost = c.req.method === "POST";
    if (!caller) {
      // A form is not sent again. The visitor comes back to the page that it was on.
      const page = (isPost ? (c.req.header("referer") ?? "") : c.req.url).replace(/^https?:\/\/[^/]*/, "");
      return c.redirect(link("/sign-in", { next: ownPage(page) === path ? undefined : page }), 303);
    }
    c.set("caller", caller);
    c.set("client", new Client(node.api, c, caller));
    c.set("csrf", mac(session, "hubward-csrf"));
    if (isPost && !sameMac(c.var.form.csrf ?? "", c.var.csrf)) throw forgedRequest();
    return next();
  });

  app.post("/sign-out", async (c) => {
    await sessions.end(deleteCookie(c, cookie, { path }) ?? "");
    return c.redirect(link("/sign-in"), 303);
  });
}
