import { type Kysely, sql } from "kysely";
import { type State, since } from "../../src/platform/state/state.js";

export type RerunTables = {
  /** One commit of a run: what it read, and what it wrote. */
  run_parts: {
    pipeline: string;
    seq: number;
    at: number;
    digest: string;
    /** JSON: the deployed versions that have read it, the first time or in a rerun. */
    versions: string;
    /** JSON: its `Inputs`. */
    inputs: string;
    /** JSON: its `Read`s. */
    reads: string;
    /** JSON: the paths of the artifacts that it made, and of those that reruns have made in their place. */
    artifacts: string;
    /** JSON: by step, the hash of what that remembered before. Null in a backfill, which remembers nothing. */
    memory: string | null;
    /** The earliest part that must be read again whenever this one is. */
    bound_to: number | null;
    /** JSON: the `Obstacle` to reading it again. Such a row stands for `count` parts, up to the next row. */
    obstacle: string | null;
    count: number;
  };
  /** What a step remembered, deflated. `is_first` is 1 if a version of the pipeline began with it. */
  step_memories: { pipeline: string; hash: string; step: string; at: number; is_first: number; content: Buffer };
  reruns: {
    id: string;
    pipeline: string;
    /** JSON: the `RerunRequest`. */
    request: string;
    is_ordered: number;
    job: string;
    /** JSON: the `RerunReport`, once it has ended, and the paths that it adds and replaces. */
    report: string | null;
    adds: string;
    replaces: string;
  };
};

export type PartRow = RerunTables["run_parts"];
export const rerunTables = (db: State): Kysely<RerunTables> => db.withTables<RerunTables>();

/** With no index beside it, a run's commit writes one more page to the flash. */
export const createRerunTables = since("0.2.0", async (db) => {
  await sql`create table run_parts (pipeline text not null, seq integer not null, at integer not null,
    digest text not null, versions text not null, inputs text not null, reads text not null, artifacts text not null,
    memory text, bound_to integer, obstacle text, count integer not null, primary key (pipeline, seq))
    without rowid`.execute(db);
  await sql`create table step_memories (pipeline text not null, hash text not null, step text not null,
    at integer not null, is_first integer not null, content blob not null, primary key (pipeline, hash))`.execute(db);
  await sql`create table reruns (id text primary key, pipeline text not null, request text not null,
    is_ordered integer not null, job text not null, report text, adds text not null, replaces text not null)`.execute(
    db,
  );
});
