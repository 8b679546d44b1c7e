import type { IncomingMessage } from "node:http";
import { type Context, Hono } from "hono";
import type { Logger } from "pino";
import type { z } from "zod";
import { Fault, parseJsonOr, parseOr } from "../../protocol/fault.js";
import { type Access, authorize, type Caller } from "../auth/access.js";
import type { Tokens } from "../auth/tokens.js";
import { readBody } from "./body.js";

interface ApiEnv {
  /** Absent when a test calls the app with no server. `local` marks the node's own Unix socket. */
  Bindings: { incoming?: IncomingMessage; local?: boolean };
}
export type ApiContext = Context<ApiEnv>;

export interface RouteSpec<Body = unknown, Query = unknown> {
  summary: string;
  access: Access;
  /** A JSON body; an empty one reads as `{}`. Leave it out to read the body as a stream. */
  body?: z.ZodType<Body>;
  query?: z.ZodType<Query>;
  maxBodyBytes?: number;
  /** Fields that every error of this route carries, for clients that expect them. */
  errorFields?: Record<string, unknown>;
}

export interface Call<Body, Query> {
  c: ApiContext;
  caller: Caller;
  body: Body;
  query: Query;
  /** A `:name` of the route's path. */
  param(name: string): string;
}

/** Returns a `Response`, or a value to send as JSON. */
type Handler<Body, Query> = (call: Call<Body, Query>) => unknown;
type Method = "GET" | "POST" | "PATCH" | "DELETE";

const defaultMaxBodyBytes = 1 << 20;

export function badRequest(problem: string): Fault {
  return new Fault("usage", "bad_request", `The request is not valid: ${problem}.`, "Correct it and try again.");
}

/** A node's HTTP app. Every route states who may call it and what it takes, and both are checked before it runs. */
export class Api {
  readonly app = new Hono<ApiEnv>();
  readonly routes: (RouteSpec & { method: Method; path: string })[] = [];

  constructor(
    role: string,
    private readonly tokens: Tokens,
    private readonly log: Logger,
  ) {
    this.app.notFound((c) => {
      const message = `This ${role} has no route ${c.req.method} ${c.req.path}.`;
      return this.#refuse(c, new Fault("not_found", "no_route", message, "Check the URL and the node's role."));
    });
  }

  get<B, Q>(path: string, spec: RouteSpec<B, Q>, handler: Handler<B, Q>): void {
    this.route("GET", path, spec, handler);
  }

  post<B, Q>(path: string, spec: RouteSpec<B, Q>, handler: Handler<B, Q>): void {
    this.route("POST", path, spec, handler);
  }

  route<B, Q>(method: Method, path: string, spec: RouteSpec<B, Q>, handler: Handler<B, Q>): void {
    this.routes.push({ method, path, ...spec });
    this.app.on(method, path, async (c) => {
      try {
        const caller = await authorize(c, this.tokens, spec.access);
        const query = spec.query && parseOr(spec.query, c.req.query(), badRequest);
        const bytes = spec.body && (await readBody(c, spec.maxBodyBytes ?? defaultMaxBodyBytes));
        const body = spec.body && parseJsonOr(spec.body, bytes?.toString() || "{}", badRequest);
        const param = (name: string): string => c.req.param(name) ?? "";
        const result = await handler({ c, caller, body: body as B, query: query as Q, param });
        return result instanceof Response ? result : c.json(result);
      } catch (error) {
        return this.#refuse(c, Fault.from(error), spec.errorFields);
      }
    });
  }

  #refuse(c: ApiContext, fault: Fault, fields?: Record<string, unknown>): Response {
    const request = `${c.req.method} ${c.req.path}`;
    if (fault.kind === "internal") this.log.error({ request, err: fault.cause ?? fault }, fault.message);
    else this.log[fault.retryable ? "debug" : "info"]({ request, code: fault.code }, fault.message);
    if (fault.details.retry_after !== undefined) c.header("retry-after", String(fault.details.retry_after));
    return c.json({ ...fields, ...fault.toJSON() }, fault.status);
  }
}
