// What steps such as `window` and `dedupe` carry from run to run. A rerun must start from what they remembered then.
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { sql } from "kysely";
import { sha256 } from "../../protocol/crypto.js";
import { isAboutColumns } from "../../src/pipeline/engine/step-state.js";
import type { Commit, RunTask } from "../../src/pipeline/engine/task.js";
import type { State } from "../../src/platform/state/state.js";
import { rerunTables } from "./schema.js";

export type States = RunTask["state"];
/** By step. One that remembers nothing is left out. */
export type Hashes = Record<string, string>;

/** A small memory is kept before every part, and a larger one at about 4 MB a day. */
const saving = { smallBytes: 4096, msPerByte: 20, mostBytes: 32 << 20 };

function textOf(state: Map<string, string> | undefined): string | undefined {
  const entries = [...(state ?? [])].filter(([key]) => !isAboutColumns(key));
  return entries.length > 0 ? JSON.stringify(entries.sort(([a], [b]) => (a < b ? -1 : 1))) : undefined;
}

const hashOf = (text: string): string => sha256(text).slice(0, 20);

export function hashesOf(states: States, steps: string[]): Hashes {
  const texts = steps.map((step) => [step, textOf(states.get(step))] as const);
  return Object.fromEntries(texts.flatMap(([step, text]) => (text ? [[step, hashOf(text)]] : [])));
}

export function applyChanges(states: States, changes: Commit["state"]): void {
  for (const { step, key, value } of changes) {
    const state = states.get(step) ?? new Map();
    states.set(step, state);
    // The newest come last.
    state.delete(key);
    if (value !== null) state.set(key, value);
  }
}

/** Keeps those of the memories that are due to be kept, and returns the hashes of all. */
export async function keepMemories(
  trx: State,
  { pipeline, at, isFirst }: { pipeline: string; at: number; isFirst: boolean },
  states: States,
): Promise<Hashes> {
  const db = rerunTables(trx);
  const own = db.selectFrom("step_memories").where("pipeline", "=", pipeline);
  const hashes: Hashes = {};
  for (const [step, state] of states) {
    const text = textOf(state);
    if (!text) continue;
    const hash = hashOf(text);
    hashes[step] = hash;
    const isLarge = text.length > saving.smallBytes;
    if (isLarge && !isFirst) {
      const waitMs = text.length * saving.msPerByte;
      const recent = own
        .select("at")
        .where("step", "=", step)
        .where("at", ">", at - waitMs)
        .where("at", "<=", at);
      if (await recent.limit(1).executeTakeFirst()) continue;
    }
    await db
      .insertInto("step_memories")
      .values({ pipeline, hash, step, at, is_first: Number(isFirst), content: deflateRawSync(text) })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    if (isLarge) await pruneMemories(trx, pipeline);
  }
  return hashes;
}

/** Those with which a version began go last, since a rerun most often starts there. */
export async function pruneMemories(trx: State, pipeline: string): Promise<void> {
  await sql`delete from step_memories where rowid in (select id from (
    select rowid as id, sum(length(content) + 100) over (order by is_first desc, rowid desc) as total
    from step_memories where pipeline = ${pipeline}) where total > ${saving.mostBytes})`.execute(trx);
}

export async function keptHashes(db: State, pipeline: string): Promise<Set<string>> {
  const all = rerunTables(db).selectFrom("step_memories").select("hash").where("pipeline", "=", pipeline);
  return new Set((await all.execute()).map(({ hash }) => hash));
}

export async function recall(db: State, pipeline: string, hash: string): Promise<[string, string][]> {
  const { content } = await rerunTables(db)
    .selectFrom("step_memories")
    .select("content")
    .where((row) => row.and({ pipeline, hash }))
    .executeTakeFirstOrThrow();
  return JSON.parse(inflateRawSync(content).toString());
}
