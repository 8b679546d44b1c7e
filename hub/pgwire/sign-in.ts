import { sha256 } from "../../protocol/crypto.js";
import { Fault } from "../../protocol/fault.js";
import { admit } from "../../src/platform/auth/access.js";
import type { Caller } from "../../src/platform/auth/caller.js";
import type { Audit } from "../operations/audit.js";
import type { Engine } from "../tables/engine.js";

/** Who is at the other end. The token is looked up for each query, so that a revoked one stops working at once. */
export class Client {
  readonly #hash: string;

  constructor(
    private readonly hub: { engine: Engine; audit: Audit },
    password: string,
    private readonly address: string | undefined,
  ) {
    this.#hash = sha256(password);
  }

  signIn(): Promise<Caller> {
    return this.#asCaller("pgwire sign-in", undefined, async (caller) => caller);
  }

  query<T>(sql: string, work: (caller: Caller) => Promise<T>): Promise<T> {
    return this.#asCaller("pgwire query", sql, work);
  }

  async #asCaller<T>(action: string, sql: string | undefined, work: (caller: Caller) => Promise<T>): Promise<T> {
    const { tokens, log } = this.hub.engine.node;
    const caller = await tokens.findByHash(this.#hash);
    try {
      if (!caller) {
        const remedy = "Give a token as the password. `hubward tokens add` makes one.";
        throw new Fault("unauthenticated", "bad_token", "The token is unknown, revoked or expired.", remedy);
      }
      admit(caller, { access: "read", scoped: true });
      return await work(caller);
    } catch (error) {
      const fault = Fault.from(error);
      if (fault.kind === "internal") log.error({ request: action, err: fault.cause ?? fault }, fault.message);
      else log.debug({ request: action, code: fault.code }, fault.message);
      const body = sql && JSON.stringify({ sql });
      await this.hub.audit.record({ action, address: this.address, caller, body, fault });
      throw fault;
    }
  }
}
