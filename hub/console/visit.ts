import type { Context, Hono } from "hono";
import type { z } from "zod";
import { parseOr } from "../../protocol/fault.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import { badRequest } from "../../src/platform/http/api.js";
import { type Client, withQuery } from "../../src/platform/http/client.js";
import type { ApiEnv } from "../../src/platform/http/context.js";

/** One request of someone who is signed in. Pages reach the hub only through `client`. */
export interface Visit {
  caller: Caller;
  client: Client;
  /** Every form that changes something carries it. */
  csrf: string;
}

export interface ConsoleEnv extends ApiEnv {
  Variables: Visit & { hub: string; now: number; form: Record<string, string> };
}
export type ConsoleApp = Hono<ConsoleEnv>;
export type Page = Context<ConsoleEnv>;

type Query = Parameters<typeof withQuery>[1];

export const link = (path = "", query?: Query): string => withQuery(`/console${path}`, query);
export const spokeLink = (id: string, tab = "", query?: Query): string =>
  link(`/spokes/${encodeURIComponent(id)}${tab && `/${tab}`}`, query);

export const queryOf = <T>(c: Page, schema: z.ZodType<T>): T => parseOr(schema, c.req.query(), badRequest);
