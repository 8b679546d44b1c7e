// What a file must keep to before DuckDB sees it. Past these limits, one small file can cost minutes or gigabytes.
import fs from "node:fs/promises";
import { Cursor, type Struct } from "../../table/writers/thrift.js";

export const fileLimits = {
  /** DuckDB's work doubles with each list inside a list. */
  listDepth: 16,
  depth: 64,
  columns: 10_000,
  rowGroups: 10_000,
  /** Columns times row groups. */
  chunks: 1_000_000,
  nameBytes: 1024,
  footerBytes: 128 << 20,
};

/** The schema and the number of row groups come first in a footer, and within the limits they fit in this. */
const headBytes = 16 << 20;
// The numbers are those of parquet.thrift.
const [schemaField, rowGroupsField, listKind, repeated] = [2, 4, 9, 2];

const over = (count: number, limit: number, what: string): string | undefined =>
  count > limit ? `it has ${count} ${what}, and the limit is ${limit}` : undefined;

function nameProblem(name: Uint8Array, isMember: boolean): string | undefined {
  if (name.includes(0)) return "a column's name has a NUL character";
  if (isMember && name.length === 0) return "a member of a struct has no name";
  return over(name.length, fileLimits.nameBytes, "bytes in a column's name");
}

/** Walks a schema's elements, which are listed depth first. Gives its number of leaves, or its problem. */
function readSchema(cursor: Cursor, length: number): number | string {
  const open: { left: number; lists: number }[] = [];
  let leaves = 0;
  for (let at = 0; at < length; at++) {
    const { 3: repetition, 4: name, 5: children = 0 }: Struct = cursor.struct();
    const parent = open.at(-1);
    const lists = parent ? parent.lists + Number(repetition === repeated) : 0;
    if (lists > fileLimits.listDepth) return `its lists or maps are nested more than ${fileLimits.listDepth} deep`;
    if (open.length > fileLimits.depth) return `its schema is nested more than ${fileLimits.depth} deep`;
    const problem = parent && name instanceof Uint8Array && nameProblem(name, open.length > 1);
    if (problem) return problem;
    if (parent) parent.left--;
    if (Number(children) > 0) open.push({ left: Number(children), lists });
    else if (++leaves > fileLimits.columns) return `it has more than ${fileLimits.columns} columns`;
    while (open.at(-1)?.left === 0) open.pop();
  }
  return leaves;
}

function footerProblem(cursor: Cursor): string | undefined {
  let leaves = 0;
  for (let [field, head] = [0, cursor.byte()]; head !== 0; head = cursor.byte()) {
    field = head >> 4 ? field + (head >> 4) : Number(cursor.signedVarint());
    if ((head & 15) !== listKind) {
      cursor.varint();
      continue;
    }
    const short = cursor.byte() >> 4;
    const length = short === 15 ? Number(cursor.varint()) : short;
    if (field === rowGroupsField)
      return (
        over(length, fileLimits.rowGroups, "row groups") ?? over(length * leaves, fileLimits.chunks, "column chunks")
      );
    const schema = field === schemaField ? readSchema(cursor, length) : undefined;
    if (typeof schema !== "number") return schema;
    leaves = schema;
  }
  return undefined;
}

/** Which limit a file is past. One that is missing or is not Parquet passes, and DuckDB says what is wrong with it. */
export async function pastLimit(file: string): Promise<string | undefined> {
  const handle = await fs.open(file).catch(() => undefined);
  if (!handle) return undefined;
  try {
    const { size } = await handle.stat();
    const tail = Buffer.alloc(8);
    await handle.read(tail, 0, 8, Math.max(0, size - 8));
    const length = tail.readUInt32LE();
    if (tail.toString("latin1", 4) !== "PAR1" || length > size - 8) return undefined;
    if (length > fileLimits.footerBytes) return over(length, fileLimits.footerBytes, "bytes of footer");
    const head = Buffer.alloc(Math.min(length, headBytes));
    await handle.read(head, 0, head.length, size - 8 - length);
    return footerProblem(new Cursor(head));
  } catch {
    return undefined;
  } finally {
    await handle.close();
  }
}
