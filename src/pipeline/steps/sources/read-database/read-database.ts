import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../../../protocol/fault.js";
import { workFolder } from "../../../../platform/folders.js";
import type { Check } from "../../../../platform/service.js";
import { plural } from "../../../../platform/text/format.js";
import { type Batch, matchName, namesOf } from "../../../../table/batch.js";
import { Typing } from "../../../../table/typing.js";
import type { Step, StepContext } from "../../../step.js";
import { CaptureRun, type ChangeSource } from "./changes/capture.js";
import type { Database } from "./database.js";
import type { ReadOptions } from "./definition.js";
import { KeysetReader } from "./keyset.js";
import { checkMongo, readMongo } from "./mongodb/mongodb.js";
import { MysqlChanges } from "./mysql/capture.js";
import { type Mysql, openMysql } from "./mysql/mysql.js";
import { PostgresChanges } from "./postgres/capture.js";
import type { CaptureOptions } from "./postgres/capture-setup.js";
import { Postgres } from "./postgres/postgres.js";
import { rereadKeys } from "./reread.js";
import { Selection } from "./selection.js";
import { openSqlite } from "./sqlite.js";
import { addressOf, engineOf } from "./url.js";

async function connect(options: ReadOptions, dir: string, scratch: string): Promise<Database> {
  const engine = engineOf(options.url);
  if (engine === "sqlite") return openSqlite(path.resolve(dir, addressOf(options.url).database), scratch);
  return engine === "mysql" ? openMysql(options) : Postgres.open(options);
}

function changesOf(db: Database, options: ReadOptions): ChangeSource | undefined {
  if (!options.changes) return undefined;
  return db instanceof Postgres
    ? new PostgresChanges(db, options as CaptureOptions)
    : new MysqlChanges(db as Mysql, options);
}

/** Its name in the ledger. */
function sourceOf({ url, table }: ReadOptions): string {
  const { server, database } = addressOf(url);
  return `${engineOf(url)}:${server && `//${server}/`}${database}${table ? `#${table}` : ""}`;
}

export function open(options: ReadOptions, context: StepContext): Step {
  const { time, time_format, timezone } = options;
  const typing = new Typing({ time, time_format, timezone });
  let db: Database | undefined;
  let changes: ChangeSource | undefined;
  const capture = new CaptureRun(context, sourceOf(options), emit);

  /** Every column has its type already, but one may still have to become `time`. */
  async function emit(batch: Batch): Promise<void> {
    const name = matchName(namesOf(batch), time ?? "time");
    const ready = name === "time" && String(batch.getChild(name)?.type).includes("UTC");
    if (batch.numRows === 0) return;
    if (ready || (name ?? time) === undefined) return context.emit(batch);
    const typed = typing.apply({ batch, untyped: new Set() });
    // A delete may have only its key, and must not be lost for want of a time.
    for (const row of options.changes ? typed.reasons.keys() : [])
      if (["delete", "truncate"].includes(batch.getChild("_op")?.get(row))) typed.reasons.delete(row);
    await context.emit(context.reject(batch, typed.reasons, typed.batch));
  }

  return {
    async read() {
      if (context.rereading && (options.changes || options.cursor === undefined)) {
        for (const read of context.rereading.reads)
          context.rereading.missing(read, "the pipeline now reads it another way");
        return;
      }
      if (engineOf(options.url) === "mongodb") return readMongo({ options, context, source: sourceOf(options), emit });
      db = await connect(options, context.run.dir, context.folder);
      if (context.rereading) return rereadKeys(db, options, context, sourceOf(options), emit);
      changes = changesOf(db, options);
      if (changes) return capture.read(changes);
      await new KeysetReader(db, await Selection.of(db, options), options, context, sourceOf(options), emit).read();
    },
    push: emit,
    committed: async () => changes?.committed?.(capture),
    async close() {
      await db?.close();
      await changes?.close?.();
    },
  };
}

export async function doctor(options: ReadOptions, dir: string, isDeployed?: boolean): Promise<Check[]> {
  const subject = sourceOf(options);
  if (engineOf(options.url) === "mongodb") return [{ subject, ...(await checkMongo(options, isDeployed)) }];
  const problems: Fault[] = [];
  const findings: string[] = [];
  const note = (error: unknown): undefined => void problems.push(Fault.from(error));
  const scratch = fs.mkdtempSync(path.join(workFolder(dir), "database-"));
  const db = await connect(options, dir, scratch).catch(note);
  try {
    const selection = db && (await Selection.of(db, options).catch(note));
    if (selection) findings.push(`${plural(selection.columns.length, "column")} can be read.`);
    const changes = db && changesOf(db, options);
    if (changes) {
      problems.push(...(await changes.problems()));
      findings.push(await changes.finding());
    }
  } catch (error) {
    note(error);
  } finally {
    await db?.close();
    fs.rmSync(scratch, { recursive: true });
  }
  if (problems.length === 0) return [{ subject, ok: true, message: findings.join(" ") }];
  const remedies = new Map(problems.map(({ message, remedy }) => [message, remedy]));
  return [...remedies].map(([message, remedy]) => ({ subject, ok: false, message, remedy }));
}
