import { Hono } from "hono";
import type { Logger } from "pino";
import type { z } from "zod";
import { Fault, parseJsonOr, parseOr } from "../../../protocol/fault.js";
import { type Access, admit, identify } from "../auth/access.js";
import type { Caller } from "../auth/caller.js";
import type { Tokens } from "../auth/tokens.js";
import { readBody } from "./body.js";
import type { ApiContext, ApiEnv } from "./context.js";

export interface RouteSpec<Body = unknown, Query = unknown> {
  summary: string;
  access: Access;
  /** Says that a request needs no token, because the handler authenticates it in another way. */
  provesItself?(c: ApiContext): boolean;
  /** The handler keeps to `caller.scope`. Without this, a token that has a scope is refused. */
  scoped?: boolean;
  /** It is a POST only for the size of its question, so the audit log leaves it out. */
  changesNothing?: boolean;
  /** A JSON body; an empty one reads as `{}`. Leave it out to read the body as a stream. */
  body?: z.ZodType<Body>;
  query?: z.ZodType<Query>;
  maxBodyBytes?: number;
  /** Fields that every error of this route carries, for clients that expect them. */
  errorFields?: Record<string, unknown> | ((fault: Fault) => Record<string, unknown>);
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
export type Method = "GET" | "POST" | "PATCH" | "DELETE";

/** A call that has been answered or refused. */
export interface Outcome {
  c: ApiContext;
  route: RouteSpec & { method: Method; path: string };
  /** Unset when the request had no valid token. */
  caller?: Caller;
  /** The JSON body as it was sent, once it has been found valid. */
  body?: string;
  fault?: Fault;
}

const defaultMaxBodyBytes = 1 << 20;

export function badRequest(problem: string): Fault {
  return new Fault("usage", "bad_request", `The request is not valid: ${problem}.`, "Correct it and try again.");
}

/** A node's HTTP app. Every route states who may call it and what it takes, and both are checked before it runs. */
export class Api {
  readonly app = new Hono<ApiEnv>();
  readonly routes: (RouteSpec & { method: Method; path: string })[] = [];
  /** Each hears of every call before its reply is sent, and must not throw. */
  readonly observers: ((outcome: Outcome) => Promise<void> | void)[] = [];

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
    const route = { method, path, ...spec };
    this.routes.push(route);
    this.app.on(method, path, async (c) => {
      const outcome: Outcome = { c, route };
      try {
        const access = spec.provesItself?.(c) ? "public" : spec.access;
        const caller = await identify(c, this.tokens, access);
        outcome.caller = caller;
        admit(caller, { ...spec, access });
        const query = spec.query && parseOr(spec.query, c.req.query(), badRequest);
        const bytes = spec.body && (await readBody(c, spec.maxBodyBytes ?? defaultMaxBodyBytes));
        const text = bytes?.toString() || "{}";
        const body = spec.body && parseJsonOr(spec.body, text, badRequest);
        outcome.body = spec.body && text;
        const param = (name: string): string => c.req.param(name) ?? "";
        const result = await handler({ c, caller, body: body as B, query: query as Q, param });
        return result instanceof Response ? result : c.json(result);
      } catch (error) {
        outcome.fault = Fault.from(error);
        return this.#refuse(c, outcome.fault, spec.errorFields);
      } finally {
        for (const observe of this.observers) await observe(outcome);
      }
    });
  }

  #refuse(c: ApiContext, fault: Fault, fields?: RouteSpec["errorFields"]): Response {
    const request = `${c.req.method} ${c.req.path}`;
    if (fault.kind === "internal") this.log.error({ request, err: fault.cause ?? fault }, fault.message);
    else this.log[fault.retryable ? "debug" : "info"]({ request, code: fault.code }, fault.message);
    if (fault.details.retry_after !== undefined) c.header("retry-after", String(fault.details.retry_after));
    return c.json({ ...fault.toJSON(), ...(typeof fields === "function" ? fields(fault) : fields) }, fault.status);
  }
}
