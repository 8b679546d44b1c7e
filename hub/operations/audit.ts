import type { Generated, Insertable, Kysely } from "kysely";
import { z } from "zod";
import type { Outcome } from "../../src/platform/http/api.js";
import { type BaseNode, Part } from "../../src/platform/module.js";
import type { Migration, State } from "../../src/platform/state/state.js";
import { isoTime } from "../../src/platform/text/format.js";

type Tables = {
  audit: {
    id: Generated<number>;
    at: number;
    /** The token's name, `local` for the command line, or null without a valid token. */
    actor: string | null;
    address: string | null;
    action: string;
    /** The request's body, without secrets. */
    detail: string | null;
    /** `ok`, or the error's code. */
    outcome: string;
    message: string | null;
    refused: 0 | 1;
  };
};

export interface AuditEntry extends Omit<Tables["audit"], "id" | "at" | "refused"> {
  id: number;
  at: string | undefined;
  refused: boolean;
}

/** A request, by HTTP or otherwise, and how it ended. */
interface Attempt extends Pick<Outcome, "caller" | "body" | "fault"> {
  action: string;
  address: string | undefined;
  isChange?: boolean;
}

export const auditPart = new Part<Audit>("the audit log");

export const createAudit: Migration = async ({ schema }) => {
  await schema
    .createTable("audit")
    .addColumn("id", "integer", (column) => column.primaryKey())
    .addColumn("at", "bigint", (column) => column.notNull())
    .addColumn("actor", "text")
    .addColumn("address", "text")
    .addColumn("action", "text", (column) => column.notNull())
    .addColumn("detail", "text")
    .addColumn("outcome", "text", (column) => column.notNull())
    .addColumn("message", "text")
    .addColumn("refused", "integer", (column) => column.notNull())
    .execute();
};

// Anyone can cause a refusal, so neither their rate nor their number may grow without bound.
const refusalsPerMinute = 200;
const refusalsKept = 200_000;
const longestText = 2000;

const withoutSecrets = (body: string): string =>
  JSON.stringify(JSON.parse(body), (key, value) => (/secret|token|password/i.test(key) ? "[hidden]" : value));

/** Records a change in the transaction that makes it, so that no crash leaves it out. */
export async function recordChange(
  trx: State,
  entry: Pick<Tables["audit"], "at" | "actor" | "action" | "detail" | "message">,
): Promise<void> {
  const row = { ...entry, outcome: "ok", refused: 0 as const };
  await trx.withTables<Tables>().insertInto("audit").values(row).execute();
}

/** Records every change that takes an admin, and every refusal of a token, a signature, a scope or a statement. */
export class Audit {
  readonly #db: Kysely<Tables>;
  #minute = { startedAt: 0, refusals: 0 };
  refusals = 0;

  constructor(private readonly node: BaseNode) {
    this.#db = node.db.withTables<Tables>();
    node.api.observers.push(({ c, route, ...outcome }) =>
      this.record({
        ...outcome,
        action: `${route.method} ${c.req.path}`,
        address: c.env?.incoming?.socket.remoteAddress,
        isChange: route.access === "admin" && route.method !== "GET" && !route.changesNothing,
      }),
    );
    const query = z.object({
      before: z.coerce.number().int().optional(),
      limit: z.coerce.number().int().min(1).max(10_000).default(100),
    });
    node.api.get(
      "/api/v1/audit",
      { summary: "Admin actions and refusals, newest first.", access: "admin", query },
      async (call) => ({
        entries: await this.#list(call.query.limit, call.query.before),
      }),
    );
  }

  /** Ends the minute, noting how many refusals it had no room for. */
  async flush(): Promise<void> {
    const skipped = this.#minute.refusals - refusalsPerMinute;
    this.#minute = { startedAt: this.node.system.clock.elapsed(), refusals: 0 };
    if (skipped <= 0) return;
    await this.#add({
      action: "*",
      outcome: "not_recorded",
      message: `${skipped} more refusals within a minute.`,
      refused: 1,
    });
  }

  /** Keeps it if it is a change or was refused. */
  record(attempt: Attempt): Promise<void> {
    return this.#record(attempt).catch((err: unknown) => this.node.log.error({ err }, "cannot write the audit log"));
  }

  async #record({ action, address, isChange, caller, body, fault }: Attempt): Promise<void> {
    const isRefusal = fault?.kind === "unauthenticated" || fault?.kind === "forbidden";
    if (!isRefusal && !isChange) return;
    if (this.node.system.clock.elapsed() - this.#minute.startedAt > 60_000) await this.flush();
    if (isRefusal) this.refusals++;
    if (isRefusal && ++this.#minute.refusals > refusalsPerMinute) return;
    await this.#add({
      actor: caller?.name,
      address,
      action: action.slice(0, longestText),
      detail: body === undefined || body === "{}" ? null : withoutSecrets(body).slice(0, longestText),
      outcome: fault?.code ?? "ok",
      message: fault?.message.slice(0, longestText),
      refused: isRefusal ? 1 : 0,
    });
  }

  async #add(entry: Omit<Insertable<Tables["audit"]>, "at">): Promise<void> {
    const row = { ...entry, at: this.node.system.clock.now() };
    const { id } = await this.#db.insertInto("audit").values(row).returning("id").executeTakeFirstOrThrow();
    if (id % 1000 === 0)
      await this.#db
        .deleteFrom("audit")
        .where("refused", "=", 1)
        .where("id", "<", id - refusalsKept)
        .execute();
  }

  async #list(limit: number, before = Number.MAX_SAFE_INTEGER): Promise<AuditEntry[]> {
    const rows = await this.#db
      .selectFrom("audit")
      .selectAll()
      .where("id", "<", before)
      .orderBy("id", "desc")
      .limit(limit)
      .execute();
    return rows.map((row) => ({ ...row, at: isoTime(row.at), refused: row.refused === 1 }));
  }
}
