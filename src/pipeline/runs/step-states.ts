import fs from "node:fs";
import path from "node:path";
import { sql } from "kysely";
import { z } from "zod";
import { Fault, parseJsonOr } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";
import { inChunks, type State } from "../../platform/state/state.js";
import { unlessAbsent, writeDurably } from "../../platform/system/disk.js";
import { type Plan, type PlanStep, stateKey } from "../definition/plan.js";
import type { Commit, RunTask } from "../engine/task.js";
import type { PipelineOptions } from "../role-options.js";
import type { StepScope } from "../step.js";
import { tablesOf } from "./schema.js";

/** What outlives a run but is no artifact: marks of started pipelines, and rows to replay. */
export const keptFolder = (dir: string, name: "started" | "quarantine"): string =>
  path.join(dir, "work", "pipelines", name);

const mostCopiedBytes = 2 << 20;
const copiedState = z.array(z.object({ step: z.string(), key: z.string(), value: z.string() }));

/** One key of a step's committed state. `step` is its `stateKey`. */
export async function stepState(db: State, pipeline: string, step: string, key: string): Promise<unknown> {
  const row = await tablesOf(db)
    .selectFrom("pipeline_state")
    .select("value")
    .where((eb) => eb.and({ pipeline, step, key }))
    .executeTakeFirst();
  return row && JSON.parse(row.value);
}

/** The cursors and other state of every pipeline's steps. */
export class StepStates {
  constructor(
    private readonly node: Node,
    private readonly tableFiles: PipelineOptions["tableFiles"],
  ) {}

  scope({ name, digest }: Plan, step: PlanStep): StepScope {
    return {
      node: this.node,
      pipeline: name,
      digest,
      step: step.id,
      state: (key) => stepState(this.node.db, name, stateKey(step), key),
      tableFiles: (table, after) => this.tableFiles(this.node, table, after),
    };
  }

  /** Refuses where a source would start again from nothing without anyone having asked for that. */
  async load(plan: Plan): Promise<RunTask["state"]> {
    const rows = await tablesOf(this.node.db)
      .selectFrom("pipeline_state")
      .selectAll()
      .where("pipeline", "=", plan.name)
      .execute();
    const state = emptyState(plan);
    const orphans = new Set<string>();
    for (const { step, key, value } of rows) if (!state.get(step)?.set(key, value)) orphans.add(step);
    const reset = `\`hubward run ${plan.name} --reset\` reads its sources from their start; rows that were stored already will repeat.`;
    if (rows.length === 0 && fs.existsSync(this.#mark(plan.name))) {
      const message = `Pipeline ${plan.name} has run before, but its cursors are gone from the node's state.`;
      const remedy = `\`hubward verify --repair\` puts them back, if it has a copy. Otherwise ${reset}`;
      throw new Fault("integrity", "cursor_lost", message, remedy);
    }
    for (const step of plan.steps.filter(
      (other) => state.get(stateKey(other))?.size === 0 && other.from.length === 0,
    )) {
      const old = [...orphans].find((key) => key.startsWith(`${step.kind}/`))?.split("/")[1];
      if (old === undefined) continue;
      const message = `Step ${step.id} of pipeline ${plan.name} has no cursor, and that of step ${old} is left over.`;
      throw new Fault(
        "usage",
        "cursor_orphaned",
        message,
        `If it is the same source, give it \`id: ${old}\`. Otherwise ${reset}`,
      );
    }
    return state;
  }

  async apply(trx: State, pipeline: string, changes: Commit["state"]): Promise<void> {
    const db = tablesOf(trx);
    for (const { step, key } of changes.filter(({ value }) => value === null)) {
      await db
        .deleteFrom("pipeline_state")
        .where((eb) => eb.and({ pipeline, step, key }))
        .execute();
    }
    for (const rows of inChunks(
      changes.flatMap(({ step, key, value }) => (value === null ? [] : [{ pipeline, step, key, value }])),
    )) {
      await db
        .insertInto("pipeline_state")
        .values(rows)
        .onConflict((conflict) =>
          conflict.columns(["pipeline", "step", "key"]).doUpdateSet((eb) => ({ value: eb.ref("excluded.value") })),
        )
        .execute();
    }
  }

  async clear(trx: State, pipeline: string): Promise<void> {
    await tablesOf(trx).deleteFrom("pipeline_state").where("pipeline", "=", pipeline).execute();
  }

  /** Copies a pipeline's state out of the database, so that a lost database is noticed and can be made good. */
  async mark(pipeline: string): Promise<void> {
    const { disk } = this.node.system;
    const mark = this.#mark(pipeline);
    const own = tablesOf(this.node.db).selectFrom("pipeline_state").where("pipeline", "=", pipeline);
    const total = own.select(sql<number | null>`sum(length(value) + length(key))`.as("size"));
    const { size } = await total.executeTakeFirstOrThrow();
    if (size === null) return fs.existsSync(mark) ? disk.remove(mark) : undefined;
    // A replica's copy would go stale as soon as another ran the pipeline.
    const isCopied = size <= mostCopiedBytes && !this.node.coordination.hasPeers;
    const text = isCopied ? JSON.stringify(await own.selectAll().orderBy("step").orderBy("key").execute()) : "";
    if (text === (await unlessAbsent(fs.promises.readFile(mark, "utf8")))) return;
    for (const folder of disk.makeFolder(path.dirname(mark))) await disk.sync(folder);
    await writeDurably(disk, mark, text);
  }

  /** Puts back from its copy the state of each pipeline that has lost it, and returns their names. */
  async restore(): Promise<string[]> {
    const restored: string[] = [];
    for (const pipeline of (await unlessAbsent(fs.promises.readdir(keptFolder(this.node.dir, "started")))) ?? []) {
      const text = pipeline.startsWith(".") ? "" : await fs.promises.readFile(this.#mark(pipeline), "utf8");
      if (text === "") continue;
      const rows = parseJsonOr(copiedState, text, (problem) => {
        const message = `${this.#mark(pipeline)} is damaged: ${problem}.`;
        return new Fault("integrity", "damaged_state", message, "Empty that file, and repair again.");
      });
      await this.node.db.transaction().execute(async (trx) => {
        const own = tablesOf(trx).selectFrom("pipeline_state").select("key").where("pipeline", "=", pipeline);
        if (await own.limit(1).executeTakeFirst()) return;
        await this.apply(trx, pipeline, rows);
        restored.push(pipeline);
      });
    }
    return restored;
  }

  #mark(pipeline: string): string {
    return path.join(keptFolder(this.node.dir, "started"), pipeline);
  }
}

export const emptyState = (plan: Plan): RunTask["state"] =>
  new Map(plan.steps.filter((step) => !step.lookup).map((step) => [stateKey(step), new Map()]));
