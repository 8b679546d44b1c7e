import type { ColumnDefinitionBuilder, Kysely } from "kysely";
import type { Ranges } from "../../../protocol/ranges.js";
import { type State, since } from "../../../src/platform/state/state.js";
import type { Progress } from "../../tables/catalog/late.js";

interface Link {
  pipeline: string;
  /** The step's key in the pipeline's state. */
  step: string;
  /** The derived table, in lower case. */
  table: string;
  /** The table that it is made from. */
  source: string;
  /** Set if the step reads the rows of only these spokes. */
  spokes?: string[];
  /** Set if a row in the derived table is within the same interval of this length as its source rows. */
  every?: number;
  /** Rows were computed without a part of the source, and nothing tells when that part has come. */
  lacked?: boolean;
}

/** How a step makes one table from another, and how far it has come. Rollups and `read_table` keep their own cursors. */
export type Derivation = Link &
  /** It has its `query` if the table is the rollup's own, and not that of a later step. */
  (
    | { kind: "rollup"; digest: string; query?: string }
    | { kind: "read_table"; skipped: Ranges }
    /** It has `read` some time, and rows have come for the `stale` part of that since. */
    | ({ kind: "sql"; read: Ranges; stale: Ranges; definition?: string } & Progress)
    /** A table that is joined in: its changes start no new computation. */
    | { kind: "lookup" }
    /** A query that has not run under this release, so that its sources are not known. */
    | { kind: "unknown" }
  );

/** It outlives the pipeline's file, as the table does. `links` is a list of `Derivation` in JSON. */
type Tables = { derivations: { pipeline: string; links: string } };

export const createDerivations = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("derivations")
    .addColumn("pipeline", "text", (column) => column.primaryKey())
    .addColumn("links", "text", (column) => column.notNull())
    .execute();
});

export async function storedDerivations(db: State): Promise<Map<string, Derivation[]>> {
  const rows = await db.withTables<Tables>().selectFrom("derivations").selectAll().execute();
  return new Map(rows.map(({ pipeline, links }) => [pipeline, JSON.parse(links)]));
}

export async function storeDerivations(trx: State, pipeline: string, all: Derivation[]): Promise<void> {
  const links = JSON.stringify(all);
  await trx
    .withTables<Tables>()
    .insertInto("derivations")
    .values({ pipeline, links })
    .onConflict((conflict) => conflict.column("pipeline").doUpdateSet({ links }))
    .execute();
}

type PartTables = {
  /** One commit of a pipeline with `read_table`. */
  derived_parts: {
    pipeline: string;
    seq: number;
    /** JSON: where its readers stood before, and the artifacts that it made. */
    cursors: string;
    paths: string;
    /** 1 if no step remembered rows before it, so that the pipeline can start from there again. */
    is_start: number;
    is_replay: number;
  };
};

export const derivedParts = (db: State): Kysely<PartTables> => db.withTables<PartTables>();

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

export const createDerivedParts = since("0.2.0", async ({ schema }) => {
  await schema
    .createTable("derived_parts")
    .addColumn("pipeline", "text", required)
    .addColumn("seq", "bigint", required)
    .addColumn("cursors", "text", required)
    .addColumn("paths", "text", required)
    .addColumn("is_start", "integer", required)
    .addColumn("is_replay", "integer", required)
    .addPrimaryKeyConstraint("derived_parts_key", ["pipeline", "seq"])
    .execute();
});
