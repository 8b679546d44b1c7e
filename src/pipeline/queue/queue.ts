import { type Kysely, sql } from "kysely";
import { isPostgres } from "../../platform/state/dialect.js";
import type { Migration, State } from "../../platform/state/state.js";
import { atomically } from "../../platform/state/state.js";
import type { System } from "../../platform/system/system.js";

/** `failed` is a dead letter: its retries are used up, or its error is not worth one. */
export const jobStatuses = ["queued", "running", "succeeded", "failed", "cancelled"] as const;
export type JobStatus = (typeof jobStatuses)[number];

export type Job = {
  /** Order of arrival, which no clock decides. */
  seq: number;
  id: string;
  /** Jobs of one name run one at a time. */
  name: string;
  trigger: string;
  /** Lower runs first. */
  priority: number;
  status: JobStatus;
  /** Counts claims. With the ID, it is the token that fences off an earlier attempt. */
  attempt: number;
  failures: number;
  created_at: number;
  started_at: number | null;
  finished_at: number | null;
  /** When a queued job is due, or a running one's lease ends. */
  due_at: number | null;
  /** JSON, which the queue does not read. */
  request: string;
  outcome: string | null;
};
type Tables = { jobs: Job };

export const leaseMs = 60_000;
/** No retry waits longer, so a later due time can only come from a clock that has been set back. */
export const longestWaitMs = 3_600_000;

export const createJobs: Migration = async (db) => {
  let table = db.schema.createTable("jobs").addColumn("id", "text", (column) => column.primaryKey());
  for (const name of ["name", "trigger", "status", "request"])
    table = table.addColumn(name, "text", (c) => c.notNull());
  for (const name of ["priority", "attempt", "failures"]) table = table.addColumn(name, "integer", (c) => c.notNull());
  for (const name of ["started_at", "finished_at", "due_at"]) table = table.addColumn(name, "bigint");
  await table
    .addColumn("seq", "bigint", (column) => column.notNull().unique())
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .addColumn("outcome", "text")
    .execute();
  await db.schema.createIndex("jobs_by_status").on("jobs").columns(["status", "priority", "seq"]).execute();
  await db.schema.createIndex("jobs_by_name").on("jobs").columns(["name", "status", "seq"]).execute();
};

export interface ClaimFilter {
  /** Claim only among these jobs. */
  only?: string[];
  /** Claim only jobs with this trigger. */
  trigger?: string;
  /** Names to leave alone. */
  except?: string[];
  /** Names whose jobs wait, unless they are listed in `despitePause`. */
  paused?: string[];
  despitePause?: string[];
}

/** A durable queue in the node's state. `within` gives the same queue inside a transaction. */
export class JobQueue {
  readonly #db: Kysely<Tables>;

  constructor(
    private readonly state: State,
    private readonly system: Pick<System, "clock" | "random">,
  ) {
    this.#db = state.withTables<Tables>();
  }

  within(trx: State): JobQueue {
    return new JobQueue(trx, this.system);
  }

  add(job: Pick<Job, "name" | "trigger" | "priority" | "request">): Promise<Job> {
    const fresh = { id: this.system.random(8).toString("hex"), status: "queued", attempt: 0, failures: 0 } as const;
    const seq = sql<number>`(select coalesce(max(seq), 0) + 1 from jobs)`;
    return this.#alone((db) =>
      db
        .insertInto("jobs")
        .values({ ...job, ...fresh, seq, created_at: this.system.clock.now() })
        .returningAll()
        .executeTakeFirstOrThrow(),
    );
  }

  /** Takes the most urgent job that is due, or whose lease has run out. The claim and its lease are one write. */
  claim({ only, trigger, except = [], paused = [], despitePause = [] }: ClaimFilter = {}): Promise<Job | undefined> {
    const now = this.system.clock.now();
    const among = (column: string, values: string[]): ReturnType<typeof sql<boolean>> =>
      values.length === 0 ? sql<boolean>`1 = 0` : sql<boolean>`${sql.ref(column)} in (${sql.join(values)})`;
    const isDue = sql<boolean>`(due_at is null or due_at <= ${now} or due_at > ${now + longestWaitMs})`;
    const busy = this.#db.selectFrom("jobs").select("name").where("status", "=", "running");
    const next = this.#db
      .selectFrom("jobs")
      .select("id")
      .where("status", "in", ["queued", "running"])
      .where(isDue)
      .where((eb) => eb.or([eb("status", "=", "running"), eb("name", "not in", busy)]))
      .where((eb) => eb.not(among("name", except)))
      .where((eb) => eb.or([eb.not(among("name", paused)), among("id", despitePause)]))
      .$if(only !== undefined, (query) => query.where(among("id", only ?? [])))
      .$if(trigger !== undefined, (query) => query.where("trigger", "=", trigger ?? ""))
      .orderBy("priority")
      .orderBy("seq")
      .limit(1);
    return this.#alone((db) =>
      db
        .updateTable("jobs")
        .set((eb) => ({ status: "running", attempt: eb("attempt", "+", 1), started_at: now, due_at: now + leaseMs }))
        .where("id", "=", next)
        .where("status", "in", ["queued", "running"])
        .where(isDue)
        .returningAll()
        .executeTakeFirst(),
    );
  }

  /** These three change a job only for its current attempt, and say whether they did. */
  renew(job: Job, outcome?: string): Promise<boolean> {
    return this.#change(job, { outcome, due_at: this.system.clock.now() + leaseMs });
  }

  finish(job: Job, status: "succeeded" | "failed" | "cancelled", outcome: string | null): Promise<boolean> {
    return this.#change(job, { status, outcome, due_at: null, finished_at: this.system.clock.now() });
  }

  postpone(job: Job, ms: number, change: Partial<Pick<Job, "failures" | "outcome">> = {}): Promise<boolean> {
    const due_at = ms > 0 ? this.system.clock.now() + Math.round(Math.min(ms, longestWaitMs)) : null;
    return this.#change(job, { ...change, status: "queued", due_at });
  }

  /** Ends a job that has not started. */
  async withdraw(id: string): Promise<boolean> {
    const { numUpdatedRows } = await this.#db
      .updateTable("jobs")
      .set({ status: "cancelled", due_at: null, finished_at: this.system.clock.now() })
      .where("id", "=", id)
      .where("status", "=", "queued")
      .executeTakeFirst();
    return numUpdatedRows > 0;
  }

  /** Whole IDs, or the start of one. */
  find(id: string): Promise<Job[]> {
    return this.#db.selectFrom("jobs").selectAll().where("id", ">=", id).where("id", "<", `${id}g`).limit(2).execute();
  }

  /** Newest first. */
  list({ name, status, limit }: { name?: string; status?: JobStatus[]; limit?: number }): Promise<Job[]> {
    let query = this.#db.selectFrom("jobs").selectAll().orderBy("seq", "desc");
    if (name !== undefined) query = query.where("name", "=", name);
    if (status) query = query.where("status", "in", status);
    return (limit === undefined ? query : query.limit(limit)).execute();
  }

  counts(): Promise<{ name: string; status: JobStatus; count: number }[]> {
    const count = sql<number>`cast(count(*) as integer)`.as("count");
    return this.#db.selectFrom("jobs").select(["name", "status", count]).groupBy(["name", "status"]).execute();
  }

  /** The earliest time after `since` at which a job comes due. */
  async nextDue(since: number): Promise<number | undefined> {
    const row = await this.#db
      .selectFrom("jobs")
      .select((eb) => eb.fn.min("due_at").as("at"))
      .where("status", "in", ["queued", "running"])
      .where("due_at", ">", since)
      .executeTakeFirst();
    return row?.at ?? undefined;
  }

  /** Keeps a name's newest jobs of one final status, so that successes never push out dead letters. */
  async prune(name: string, status: JobStatus, keep: number): Promise<void> {
    const same = sql<boolean>`name = ${name} and status = ${status}`;
    const newest = this.#db.selectFrom("jobs").select("seq").where(same).orderBy("seq", "desc").limit(keep);
    await this.#db.deleteFrom("jobs").where(same).where("seq", "not in", newest).execute();
  }

  /** For a statement that reads other jobs, which on PostgreSQL only a transaction keeps still. */
  #alone<T>(work: (db: Kysely<Tables>) => Promise<T>): Promise<T> {
    if (!isPostgres(this.state)) return work(this.#db);
    return atomically(this.state, (trx) => work(trx.withTables<Tables>()));
  }

  async #change({ id, attempt }: Job, change: Partial<Job>): Promise<boolean> {
    const { numUpdatedRows } = await this.#db
      .updateTable("jobs")
      .set(change)
      .where("id", "=", id)
      .where("attempt", "=", attempt)
      .where("status", "=", "running")
      .executeTakeFirst();
    return numUpdatedRows > 0;
  }
}
