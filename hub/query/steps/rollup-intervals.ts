import fs from "node:fs";
import path from "node:path";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Fault } from "../../../protocol/fault.js";
import { intersect, type Range } from "../../../protocol/ranges.js";
import type { OutputFile } from "../../../src/platform/module.js";
import { hashFile } from "../../../src/platform/system/hash-file.js";
import { inSpans, type Span } from "../../../src/sql/files/views.js";
import { fold, identifier, literal } from "../../../src/sql/quote.js";
import { footerOf, timeRangeOf } from "../../../src/table/writers/footer.js";
import { changedSpans, lastChange } from "../../tables/catalog/changes.js";
import { hasExpiredRows } from "../../tables/catalog/contents.js";
import { filesUnder, type PartitionFile, partitionMark } from "../../tables/catalog/partitions.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { tableNamed } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { type Cursor, digestOf, few, origin, type RollupOptions, storedName } from "../derived/intervals.js";
import { type Query, runQuery } from "../run.js";
import { refuseView } from "../views/saved.js";

interface Partition {
  folder: string;
  /** The intervals to compute. */
  spans: Span[];
  /** The artifact whose other intervals are carried over. */
  carried?: { artifact: string; span: Span };
}

export interface RollupWork {
  after: number;
  cursor: Cursor;
  partitions: Partition[];
}

export type RollupQuestion = { cursor: Cursor | undefined } | { partition: Partition; folder: string };

const dayMs = 86_400_000;

const quoted = (table: string): string => table.split(".").map(identifier).join(".");

async function* bytesOf(engine: Engine, query: Query, onRows?: (rows: number) => void): AsyncGenerator<Uint8Array> {
  const answer = await runQuery(engine, query);
  try {
    for (let piece = await answer.next(); ; piece = await answer.next()) {
      yield piece.bytes;
      if (piece.last) return onRows?.(piece.rows);
    }
  } finally {
    answer.cancel();
  }
}

async function rowsOf<Row>(engine: Engine, query: Omit<Query, "format">): Promise<Row[]> {
  async function* object(): AsyncGenerator<Uint8Array> {
    yield* bytesOf(engine, { ...query, format: "json" });
    yield Buffer.from("]}");
  }
  return ((await json(object())) as { data: Row[] }).data;
}

const prefixOf = (table: string): string => `${table.replace(".", "/")}/${partitionMark}`;

/** A partition is the fewest whole intervals that cover a day. */
const widthOf = ({ every }: RollupOptions): number => Math.ceil(dayMs / every) * every;

/** Unset for a folder that was written with another `every`. */
function numberOf(folder: string, options: RollupOptions): number | undefined {
  const number = Number.parseInt(folder.slice(prefixOf(options.table).length), 10);
  return folder.endsWith(`x${widthOf(options)}`) ? number : undefined;
}

/** It cannot be read, and nobody has given it up. */
const isDamaged = ({ problem, retracted_at }: PartitionFile): boolean => problem !== null && retracted_at === null;

/** Whether a file is damaged, and the source still has all the rows that it was computed from. */
async function isRepairable({ db }: Engine, options: RollupOptions, file: PartitionFile): Promise<boolean> {
  const number = numberOf(path.dirname(file.path), options);
  if (number === undefined || !isDamaged(file)) return false;
  const from = origin + number * widthOf(options);
  return !(await hasExpiredRows(db, options.source, { from, to: from + widthOf(options) }));
}

function notComputable(artifact: string, source: string): Fault {
  const message = `${artifact} is damaged, and cannot be computed again, since rows of ${source} from its time have expired.`;
  return new Fault(
    "integrity",
    "damaged_rollup",
    message,
    "Put the file back from a backup, or give it up with `hubward retract`.",
  );
}

export async function isRolledUp(engine: Engine, options: RollupOptions, state: unknown): Promise<boolean> {
  await refuseView(engine.db, options.source);
  await engine.catalog.catchUp(onlyTables(options.source));
  const source = await tableNamed(engine.db, options.source);
  if (!source) return true;
  for (const file of await filesUnder(engine.db, engine.node.id, prefixOf(options.table)))
    if (await isRepairable(engine, options, file)) return false;
  const cursor = state as Cursor | undefined;
  return cursor?.digest === digestOf(options) && cursor.change === (await lastChange(engine.db, source.id));
}

/** Which intervals have changed, by partition. */
async function findWork(engine: Engine, options: RollupOptions, old: Cursor | undefined): Promise<RollupWork> {
  const { db, node, catalog } = engine;
  const { every, table } = options;
  for (const name of [options.source, table]) await refuseView(db, name);
  await catalog.catchUp(onlyTables(options.source, table));
  const source = await tableNamed(engine.db, options.source);
  const digest = digestOf(options);
  const isSame = old?.digest === digest;
  const [after, change] = [isSame ? old.change : 0, source ? await lastChange(db, source.id) : 0];
  const work: RollupWork = { after, cursor: { digest, change }, partitions: [] };
  if (!source) return work;

  const width = widthOf(options);
  const perPartition = width / every;
  const spanOf = ([first, last]: Range): Span => ({ from: origin + first * every, to: origin + (last + 1) * every });
  const changed = await changedSpans(db, source.id, [after, change], (time) => Math.floor((time - origin) / every));
  const prefix = prefixOf(table);
  const files = await filesUnder(db, node.id, prefix);
  const existing = new Map(files.map((file) => [path.dirname(file.path), file]));
  const filled = await rowsOf<[number]>(engine, {
    sql: `SELECT DISTINCT floor((epoch_ms(time) - ${origin}) / ${width})::BIGINT FROM ${quoted(options.source)}`,
    within: { table: source.id, spans: few(changed).map(spanOf) },
  });
  // A partition whose rows have all been retracted has none in the source, and must be emptied.
  const written = [...existing.keys()].flatMap((folder) => numberOf(folder, options) ?? []);
  const numbers = new Set([...filled.flat(), ...written]);
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const whole: Range = [number * perPartition, (number + 1) * perPartition - 1];
    const folder = `${prefix}${number}x${width}`;
    const file = existing.get(folder);
    existing.delete(folder);
    const artifact = `${node.id}/${file?.path}`;
    let spans = (isSame ? few(intersect(changed, [whole])) : [whole]).map(spanOf);
    const carried = isSame && file && !file.problem ? { artifact, span: spanOf(whole) } : undefined;
    if (isSame && file?.problem) {
      const mayRepair = await isRepairable(engine, options, file);
      if (spans.length > 0 && isDamaged(file) && !mayRepair) throw notComputable(artifact, options.source);
      if (spans.length > 0 || mayRepair) spans = [spanOf(whole)];
    }
    if (spans.length > 0) work.partitions.push({ folder, spans, carried });
  }
  // What is left was written with another `every`.
  if (!isSame) for (const folder of existing.keys()) work.partitions.push({ folder, spans: [] });
  return work;
}

/** Writes a partition's next file: the changed intervals from the source, and the others from its last file. */
async function compute(
  engine: Engine,
  options: RollupOptions,
  partition: Partition,
  folder: string,
  onReads: Query["onReads"],
): Promise<OutputFile> {
  const { spans, carried } = partition;
  const within = { table: (await tableNamed(engine.db, options.source))?.id ?? 0, spans };
  const query = `(\n${options.query.replace(/[\s;]+$/, "")}\n)`;
  const columns = await rowsOf<[name: string, type: string]>(engine, { sql: `DESCRIBE FROM ${query}`, within });
  if (!columns.some(([name, type]) => fold(name) === "time" && type.startsWith("TIMESTAMP"))) {
    const remedy = "Select time_bucket(INTERVAL …, time) AS time, with the interval in `every`.";
    throw new Fault("usage", "bad_rollup", "A rollup's query must give a timestamp column named time.", remedy);
  }
  const stored = (name: string): string => identifier(storedName(name));
  const outside = literal(
    "A row's time is outside the interval that it was computed from. `every` must be a multiple of the query's bucket.",
  );
  const selects = [
    `SELECT ${columns.map(([name]) => `${identifier(name)} AS ${stored(name)}`)} FROM ${query}
    WHERE CASE WHEN time IS NULL THEN false WHEN ${inSpans(spans)} THEN true ELSE error(${outside}) END`,
  ];
  if (carried) {
    selects.push(`SELECT ${columns.map(([name, type]) => `CAST(${stored(name)} AS ${type})`)} FROM ${quoted(options.table)}
    WHERE ${inSpans([carried.span])} AND _artifact = ${literal(carried.artifact)} AND NOT ${inSpans(spans)}`);
  }
  const name = `${engine.node.system.random(12).toString("hex")}.parquet`;
  const file = path.join(folder, name);
  let rows = 0;
  const sql = `FROM (${selects.join(" UNION ALL ")}) ORDER BY time`;
  const bytes = bytesOf(engine, { sql, within, onReads, format: "parquet" }, (count) => {
    rows = count;
  });
  await pipeline(bytes, fs.createWriteStream(file));
  // A query leaves out a file that it cannot read, and the new one would lack its rows.
  if (carried && (await filesUnder(engine.db, engine.node.id, `${partition.folder}/`)).some(isDamaged))
    throw new Fault(
      "unavailable",
      "unreadable_file",
      `${carried.artifact} cannot be read.`,
      "The next run computes it again.",
    );
  const hashed = await hashFile(file);
  const footer = footerOf({ file, size: hashed.size });
  return { file, path: `${partition.folder}/${name}`, rows, time: footer && timeRangeOf(footer), ...hashed };
}

export function answerRollup(
  engine: Engine,
  options: RollupOptions,
  question: RollupQuestion,
  onReads: Query["onReads"],
): Promise<RollupWork | OutputFile> {
  return "partition" in question
    ? compute(engine, options, question.partition, question.folder, onReads)
    : findWork(engine, options, question.cursor);
}
