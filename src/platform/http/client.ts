import { Fault } from "../../../protocol/fault.js";
import { faultBody } from "../../../protocol/fault-body.js";
import { admit } from "../auth/access.js";
import type { Caller } from "../auth/caller.js";
import type { Api, Method } from "./api.js";
import type { ApiContext } from "./context.js";

/** A node's own API, as one visitor of its pages may use it. So a page has no rules of its own on who may do what. */
export class Client {
  /** A token is checked like any request's. */
  constructor(
    private readonly api: Api,
    private readonly visit: Pick<ApiContext, "env" | "req">,
    private readonly as: Caller | { token: string },
  ) {}

  /** An error response is thrown. */
  async fetch(method: Method, route: string, body?: unknown): Promise<Response> {
    const { as, visit } = this;
    const headers = "token" in as ? { authorization: `Bearer ${encodeURIComponent(as.token)}` } : undefined;
    const response = await this.api.app.request(
      route,
      { method, headers, body: JSON.stringify(body), signal: visit.req.raw.signal },
      { incoming: visit.env?.incoming, forwarded: "token" in as ? {} : { caller: as } },
    );
    if (response.ok) return response;
    throw Fault.fromJSON(faultBody.parse(await response.json()));
  }

  async call<T>(method: Method, route: string, body?: unknown): Promise<T> {
    return (await this.fetch(method, route, body)).json() as Promise<T>;
  }

  get<T>(route: string, query?: Record<string, string | number | undefined>): Promise<T> {
    return this.call("GET", withQuery(route, query));
  }

  /** Throws what the route that was added under this path would, if it does not let the visitor in. */
  require(method: Method, path: string): void {
    const route = this.api.routes.find((one) => one.method === method && one.path === path);
    if (!route || "token" in this.as) throw new Error(`Cannot tell who may call ${method} ${path}.`);
    admit(this.as, route);
  }

  may(method: Method, path: string): boolean {
    try {
      this.require(method, path);
      return true;
    } catch (error) {
      if (error instanceof Fault) return false;
      throw error;
    }
  }
}

/** Leaves out what is unset or empty. */
export function withQuery(path: string, query: Record<string, string | number | undefined> = {}): string {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return pairs.length > 0
    ? `${path}?${new URLSearchParams(pairs.map(([key, value]): [string, string] => [key, String(value)]))}`
    : path;
}
