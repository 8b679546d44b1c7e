import path from "node:path";
import { sql } from "kysely";
import type { Node } from "../../platform/module.js";
import { inChunks, type State } from "../../platform/state/state.js";
import { syncFoldersOf } from "../../platform/system/disk.js";
import { readBlocks } from "../../platform/system/hash-file.js";
import type { Commit } from "../engine/task.js";
import { tablesOf } from "./schema.js";
import { keptFolder } from "./step-states.js";

export type Rejects = {
  id: string;
  pipeline: string;
  step: string;
  run: string;
  rows: number;
  reason: string;
  artifact: string | null;
};

/** Older files can no longer be replayed. Their rows stay in the quarantine table. */
const keptFiles = 1000;

async function countDropped(trx: State, pipeline: string, rows: number): Promise<void> {
  const update = tablesOf(trx).updateTable("pipelines").where("name", "=", pipeline);
  if (rows > 0) await update.set((row) => ({ dropped_rejects: row("dropped_rejects", "+", rows) })).execute();
}

/** For rows that have been read again for good. */
export async function suspendReplaced(trx: State, artifacts: string[]): Promise<void> {
  for (const some of inChunks(artifacts))
    await tablesOf(trx).updateTable("pipeline_rejects").set({ suspended: 1 }).where("artifact", "in", some).execute();
}

/** The node's own copies of quarantined rows, which stay until they are replayed whatever retention does. */
export class Quarantine {
  constructor(private readonly node: Node) {}

  file(id: string): string {
    return path.join(keptFolder(this.node.dir, "quarantine"), `${id}.parquet`);
  }

  list(pipeline?: string): Promise<Rejects[]> {
    const all = tablesOf(this.node.db)
      .selectFrom("pipeline_rejects")
      .select(["id", "pipeline", "step", "run", "rows", "reason", "artifact"])
      .where("suspended", "=", 0)
      .orderBy("seq");
    return (pipeline === undefined ? all : all.where("pipeline", "=", pipeline)).execute();
  }

  /** The rows that have been quarantined and not replayed. */
  async count(pipeline: string): Promise<number> {
    const { rows } = await sql<{ count: number }>`select dropped_rejects +
      (select coalesce(sum(rows), 0) from pipeline_rejects where pipeline = ${pipeline} and suspended = 0) as count
      from pipelines where name = ${pipeline}`.execute(this.node.db);
    return rows[0]?.count ?? 0;
  }

  /** Makes durable copies, before the commit that records them. */
  async copy(
    pipeline: string,
    run: string,
    { quarantined: files, files: outputs }: Pick<Commit, "quarantined" | "files">,
  ): Promise<Rejects[]> {
    const { disk, random } = this.node.system;
    const copies = files.map(({ step, rows, reason, file }) => ({
      id: random(8).toString("hex"),
      pipeline,
      run,
      step,
      rows,
      reason: reason.slice(0, 500),
      artifact: outputs.find((output) => output.file === file)?.path ?? null,
    }));
    if (copies.length === 0) return copies;
    const folder = keptFolder(this.node.dir, "quarantine");
    disk.makeFolder(folder);
    for (const [index, { id }] of copies.entries()) {
      const copy = await disk.open(this.file(id), "wx");
      try {
        for await (const block of readBlocks(files[index]?.file ?? "")) await copy.write(block);
        await copy.sync();
      } finally {
        await copy.close();
      }
    }
    const kept = copies.map(({ id }) => path.relative(this.node.dir, this.file(id)));
    await syncFoldersOf(disk, this.node.dir, kept);
    return copies;
  }

  /** Records new files and forgets replayed and surplus ones, whose IDs it returns. */
  async record(trx: State, pipeline: string, added: Rejects[], replayed: string[]): Promise<string[]> {
    if (added.length + replayed.length === 0) return [];
    const db = tablesOf(trx);
    const seq = sql<number>`(select coalesce(max(seq), 0) + 1 from pipeline_rejects)`;
    for (const row of added)
      await db
        .insertInto("pipeline_rejects")
        .values({ ...row, seq })
        .execute();
    const all = await db
      .selectFrom("pipeline_rejects")
      .select(["id", "rows"])
      .where("pipeline", "=", pipeline)
      .orderBy("seq", "desc")
      .execute();
    const surplus = all.filter(({ id }) => !replayed.includes(id)).slice(keptFiles);
    const rows = surplus.reduce((sum, file) => sum + file.rows, 0);
    await countDropped(trx, pipeline, rows);
    const dropped = [...replayed, ...surplus.map(({ id }) => id)];
    for (const ids of inChunks(dropped)) await db.deleteFrom("pipeline_rejects").where("id", "in", ids).execute();
    return dropped;
  }

  /** Keeps the copies of just these artifacts from being counted or replayed. */
  async suspend(trx: State, isSuspended: (artifact: string) => boolean): Promise<void> {
    const db = tablesOf(trx);
    for (const row of await db.selectFrom("pipeline_rejects").selectAll().execute()) {
      const suspended = row.artifact !== null && isSuspended(row.artifact) ? 1 : 0;
      if (suspended !== row.suspended)
        await db.updateTable("pipeline_rejects").set({ suspended }).where("id", "=", row.id).execute();
    }
  }

  /** Gives up a copy before it is replayed. `left` of its rows are still in the quarantine table. */
  async giveUp({ id, pipeline }: Rejects, left: number): Promise<void> {
    await this.remove([id]);
    await syncFoldersOf(this.node.system.disk, this.node.dir, [path.relative(this.node.dir, this.file(id))]);
    await this.node.db.transaction().execute(async (trx) => {
      await tablesOf(trx).deleteFrom("pipeline_rejects").where("id", "=", id).execute();
      await countDropped(trx, pipeline, left);
    });
  }

  async remove(ids: string[]): Promise<void> {
    for (const id of ids) await this.node.system.disk.remove(this.file(id));
  }
}
