// Older entries are kept in packs: a few hundred in a row, compressed, and without what can be worked out again.
import zlib from "node:zlib";
import { type RawBuilder, sql } from "kysely";
import { sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import type { Db } from "../db.js";
import { type RecordTables, recordTables } from "../schema.js";
import { isOnPaths } from "../stored-form.js";

export type Pack = RecordTables["entry_packs"];

export interface EntryRow {
  seq: number;
  kind: string;
  text: string;
}

/**
 * An entry's kind and text. With a third item, the text has marks for the path and the hash of an artifact, whose ID
 * is that much above the one before. Rows of `artifacts` are never deleted, and these two columns never change.
 */
type Packed = [kind: string, text: string, idStep?: number];

/** JSON text cannot hold these bare. */
const marks = { path: "\u0001", sha256: "\u0002" };

/** Four letters for a run, by which the packs that may mention it are found. */
export const runTag = (run: string): string => Buffer.from(sha256(run).slice(0, 6), "hex").toString("base64");

/** A search within text that SQLite and PostgreSQL both have. */
export const contains = (column: string, text: string): RawBuilder<boolean> =>
  sql`replace(${sql.ref(column)}, ${text}, '') != ${sql.ref(column)}`;

export async function pack(db: Db, spoke: string, rows: EntryRow[]): Promise<Pick<Pack, "kinds" | "runs" | "body">> {
  const entries = rows.map(({ kind, text }) => (kind === "artifact" || kind === "run" ? JSON.parse(text) : {}));
  const paths = entries.flatMap(({ kind, path }) => (kind === "artifact" ? [path] : []));
  const held = await recordTables(db)
    .selectFrom("artifacts")
    .select(["id", "path", "sha256"])
    .where("spoke_id", "=", spoke)
    .where(isOnPaths(paths))
    .execute();
  const ids = new Map(held.map(({ id, path, sha256 }) => [sha256 + path, id]));
  let before = 0;
  const packed = rows.map(({ kind, text }, at): Packed => {
    const { path, sha256 } = entries[at];
    const id = kind === "artifact" ? ids.get(sha256 + path) : undefined;
    if (id === undefined) return [kind, text];
    const step = id - before;
    before = id;
    return [kind, text.replace(JSON.stringify(path), marks.path).replace(sha256, marks.sha256), step];
  });
  const runs = new Set<string>(entries.flatMap(({ kind, run }) => (kind === "run" ? run.id : (run ?? []))));
  return {
    kinds: JSON.stringify([...new Set(rows.map(({ kind }) => kind))]),
    runs: [...runs].map(runTag).join(""),
    body: zlib.brotliCompressSync(JSON.stringify(packed), { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 6 } }),
  };
}

export async function unpack(db: Db, { spoke_id, first, last, body }: Pack): Promise<EntryRow[]> {
  const damaged = (cause?: unknown): Fault => {
    const message = `The hub's copy of entries ${first} to ${last} of ${spoke_id} is damaged.`;
    return new Fault("integrity", "damaged_state", message, "Restore the hub from a backup.", { cause });
  };
  let packed: Packed[];
  try {
    packed = JSON.parse(zlib.brotliDecompressSync(body).toString());
  } catch (cause) {
    throw damaged(cause);
  }
  let id = 0;
  const ids = packed.map(([, , step]) => {
    id += step ?? 0;
    return id;
  });
  const named = recordTables(db).selectFrom("artifacts").select(["id", "path", "sha256"]).where("id", "in", ids);
  const artifacts = new Map((await named.execute()).map((row) => [row.id, row]));
  return packed.map(([kind, text, step], at) => {
    if (step === undefined) return { seq: first + at, kind, text };
    const artifact = artifacts.get(ids[at] as number);
    if (!artifact) throw damaged();
    const whole = text.replace(marks.sha256, artifact.sha256).replace(marks.path, () => JSON.stringify(artifact.path));
    return { seq: first + at, kind, text: whole };
  });
}
