import { z } from "zod";
import type { Api } from "../http/api.js";
import { duration } from "../settings/units.js";
import { isoTime } from "../text/format.js";
import { grantedLevels } from "./caller.js";
import { isLimited, scope } from "./scope.js";
import type { Tokens } from "./tokens.js";

const newToken = z
  .strictObject({
    name: z.string().regex(/^[\p{L}\p{N}_][\p{L}\p{N}_.@ -]{0,127}$/u, "must be letters, digits, spaces and _ . @ -"),
    level: z.enum(grantedLevels),
    expires_in: duration.refine((ms) => ms > 0 && ms < 3e13, "must be more than zero and under 900 years").optional(),
    ...scope.shape,
  })
  .refine(
    (token) => !isLimited(token) || token.level === "read" || token.level === "write",
    "only a read or write token can be limited to databases, spokes or labels",
  );

export function addTokenRoutes(api: Api, tokens: Tokens): void {
  const base = "/api/v1/tokens";
  const access = "admin";

  api.post(base, { summary: "Makes a token, which is shown once.", access, body: newToken }, async ({ c, body }) => {
    const { name, level, expires_in, ...limits } = body;
    const expiresAt = expires_in === undefined ? undefined : tokens.expiryAfter(expires_in);
    const token = await tokens.add(name, level, { expiresAt, scope: limits });
    return c.json({ name, level, expires_at: isoTime(expiresAt) ?? null, ...limits, token }, 201);
  });

  const asking = { summary: "Shows the caller's name, level and scope.", access: "read", scoped: true } as const;
  api.get("/api/v1/whoami", asking, ({ caller }) => caller);

  api.get(base, { summary: "Lists tokens.", access }, async () => ({ tokens: await tokens.list() }));

  api.route("DELETE", `${base}/:name`, { summary: "Revokes a token at once.", access }, async ({ param }) => {
    await tokens.revoke(param("name"));
    return { name: param("name"), revoked: true };
  });
}
