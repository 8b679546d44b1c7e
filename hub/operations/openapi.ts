import { z } from "zod";
import { faultBody } from "../../protocol/fault-body.js";
import type { Api } from "../../src/platform/http/api.js";
import { version } from "../../src/platform/package.js";

type Route = Api["routes"][number];

/** Hono's `:name` and `:name{pattern}`. */
const pathParameter = /:(\w+)(\{[^}]*\})?/g;

function jsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  return rest;
}

const json = (schema: object): object => ({ "application/json": { schema } });

function operation({ method, path, summary, access, scoped, body, query }: Route): object {
  const { properties = {}, required = [] } = query ? jsonSchema(query) : {};
  return {
    operationId: `${method} ${path.replace(pathParameter, "$1")}`.toLowerCase().replace(/\W+/g, "_"),
    summary,
    description:
      access === "public"
        ? "Needs no token."
        : `Needs ${access} access${scoped ? ", and keeps to a token's scope" : ""}.`,
    security: access === "public" ? [] : [{ token: [] }],
    parameters: [
      ...[...path.matchAll(pathParameter)].map(([, name]) => ({
        name,
        in: "path",
        required: true,
        schema: { type: "string" },
      })),
      ...Object.entries(properties).map(([name, schema]) => ({
        name,
        in: "query",
        required: required.includes(name),
        schema,
      })),
    ],
    ...(body && { requestBody: { content: json(jsonSchema(body)) } }),
    responses: {
      "2XX": { description: "Success." },
      default: { description: "An error.", content: json({ $ref: "#/components/schemas/Error" }) },
    },
  };
}

/** The routes as OpenAPI 3.1, from the same schemas that check their requests. */
export function openApi(api: Api): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of api.routes) {
    const path = route.path.replace(pathParameter, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operation(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Hubward hub", version },
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      schemas: { Error: jsonSchema(faultBody.extend({ retryable: z.boolean() })) },
    },
  };
}
