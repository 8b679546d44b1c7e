// Who wrote a table's artifacts, by what the ledgers say.
import { z } from "zod";
import type { RunRecord } from "../../../protocol/ledger.js";
import { type Range, union } from "../../../protocol/ranges.js";
import { alarmTable } from "../../../src/pipeline/definition/alarm-tables.js";
import type { Scope } from "../../../src/platform/auth/scope.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { entryPages, withEntries } from "../../records/ledger/entries.js";
import { findRun, runOf } from "../../records/ledger/runs.js";
import { type ArtifactRow, sampleArtifacts, selectArtifacts } from "../../tables/catalog/contents.js";
import type { Table } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";

/** The ledger checks only a step's ID and counts. */
const recordedStep = z.object({
  id: z.string(),
  kind: z.string().catch("step"),
  from: z.array(z.string()).catch([]),
  alarms: z.array(alarmTable).catch([]),
});
export type RecordedStep = z.infer<typeof recordedStep>;

export interface Ran {
  pipeline: string;
  digest: string;
  steps: RecordedStep[];
  /** The first few things that it read. */
  read: string[];
}

/**
 * What made an artifact. `hub`: the hub itself, which keeps no ledger. `buffer`: no run, and named as the write buffer
 * names its files. `file`: no run. `unheard`: a run whose record has not come. `arc`: a device that keeps no ledger.
 */
export type Writer = { spoke: string } & (
  | ({ kind: "pipeline" } & Ran)
  | { kind: "hub" | "buffer" | "file" | "unheard" | "arc" }
);

export interface Written {
  /** Newest first. */
  artifacts: { writer: Writer; layout_id: number | null }[];
  /** How many the table has. With more than `newestLooked`, the rest are sampled. */
  total: number;
}

export const newestLooked = 2000;
const mostRemembered = 20_000;
/** A run's entry follows those of its artifacts. */
const nearEntries = 16;
const bufferName = /_\d{8}_\d{6}_[0-9a-f]{16}\.parquet$/;

type Declared = ArtifactRow & { entry: string | null };

const ranOf = ({ pipeline, digest, steps, sources }: RunRecord): Ran => ({
  pipeline,
  digest,
  steps: steps.map((step) => recordedStep.parse(step)),
  read: [...new Set(sources.map(({ source }) => source))].slice(0, 3),
});

export class Writers {
  /** By artifact. What a ledger has said never changes. */
  readonly #known = new Map<number, Writer>();

  constructor(private readonly engine: Engine) {}

  async of(table: Table, scope: Scope): Promise<Written> {
    const { db } = this.engine;
    const { sample, total } = await sampleArtifacts(db, table, scope, newestLooked);
    if (this.#known.size > mostRemembered) this.#known.clear();
    const found = new Map(sample.map(({ id }) => [id, this.#known.get(id)]));
    for (const ids of inChunks([...found.keys()].filter((id) => !found.get(id)))) {
      const rows = await withEntries(db, await selectArtifacts(db).where("artifact.id", "in", ids).execute());
      const runs = await this.#runsOf(rows);
      for (const row of rows) {
        const writer = this.#writerOf(row, runs);
        found.set(row.id, writer);
        if (writer.kind !== "unheard") this.#known.set(row.id, writer);
      }
      await new Promise(setImmediate);
    }
    const artifacts = sample
      .toSorted((a, b) => b.id - a.id)
      .map(({ id, layout_id }) => ({ writer: found.get(id) as Writer, layout_id }));
    return { artifacts, total };
  }

  #writerOf(row: Declared, runs: Map<string, Ran | undefined>): Writer {
    const spoke = row.spoke_id;
    if (spoke === this.engine.node.id) return { spoke, kind: "hub" };
    if (row.entry === null) return { spoke, kind: row.epoch ? "unheard" : "arc" };
    const id = runOf(row);
    if (id === undefined) return { spoke, kind: bufferName.test(row.path) ? "buffer" : "file" };
    const ran = runs.get(`${spoke}/${id}`);
    return ran ? { spoke, kind: "pipeline", ...ran } : { spoke, kind: "unheard" };
  }

  /** By `spoke/run`. */
  async #runsOf(rows: Declared[]): Promise<Map<string, Ran | undefined>> {
    const { db } = this.engine;
    const wanted = rows.flatMap(({ spoke_id, epoch, seq, entry }) => {
      const id = runOf({ entry });
      return id !== undefined && epoch && seq ? { id, spoke_id, epoch, seq } : [];
    });
    const chains = new Map<string, { spoke: string; epoch: string; near: Range[] }>();
    for (const { spoke_id: spoke, epoch, seq } of wanted) {
      const chain = chains.get(epoch + spoke) ?? { spoke, epoch, near: [] };
      chains.set(epoch + spoke, chain);
      chain.near.push([seq, seq + nearEntries]);
    }
    const runs = new Map<string, Ran | undefined>();
    for (const chain of chains.values()) {
      for await (const page of entryPages(db, chain, ["run"], union(chain.near)))
        for (const { entry } of page) runs.set(`${chain.spoke}/${entry.run.id}`, ranOf(entry.run));
    }
    for (const { id, ...place } of wanted) {
      if (runs.has(`${place.spoke_id}/${id}`)) continue;
      const far = await findRun(db, id, place);
      runs.set(`${place.spoke_id}/${id}`, far && ranOf(far.run));
    }
    return runs;
  }
}
