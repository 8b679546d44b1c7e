import { z } from "zod";
import type { Api } from "../http/api.js";
import { grantedLevels, type Tokens } from "./tokens.js";

const newToken = z.strictObject({
  name: z.string().regex(/^[\p{L}\p{N}_][\p{L}\p{N}_.@ -]{0,127}$/u, "must be letters, digits, spaces and _ . @ -"),
  level: z.enum(grantedLevels),
});

export function addTokenRoutes(api: Api, tokens: Tokens): void {
  const base = "/api/v1/tokens";
  const access = "admin";

  api.post(base, { summary: "Makes a token, which is shown once.", access, body: newToken }, async ({ c, body }) =>
    c.json({ ...body, token: await tokens.add(body.name, body.level) }, 201),
  );

  api.get(base, { summary: "Lists tokens.", access }, async () => ({ tokens: await tokens.list() }));

  api.route("DELETE", `${base}/:name`, { summary: "Revokes a token at once.", access }, async ({ param }) => {
    await tokens.revoke(param("name"));
    return { name: param("name"), revoked: true };
  });
}
