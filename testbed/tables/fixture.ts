import { fileURLToPath } from "node:url";
import avro from "avsc";
import type { HubNode } from "../../hub/receive/node.js";
import { identifier, literal } from "../../src/sql/quote.js";
import { duckdb } from "../harness/sql.js";

/** A Parquet file with a short name in its footer replaced by one that DuckDB would not write. */
export function renamed(file: Buffer, from: string, to: string): Buffer {
  const start = file.length - 8 - file.readUInt32LE(file.length - 8);
  const counted = (name: string): string => String.fromCharCode(name.length) + name;
  const footer = Buffer.from(
    file.toString("latin1", start, file.length - 8).replaceAll(counted(from), counted(to)),
    "latin1",
  );
  const length = Buffer.alloc(4);
  length.writeUInt32LE(footer.length);
  return Buffer.concat([file.subarray(0, start), footer, length, file.subarray(-4)]);
}

// biome-ignore lint/suspicious/noExplicitAny: tests look into Iceberg's files freely
type Json = any;

function recordsOf(uri: string): Promise<Json[]> {
  const records: Json[] = [];
  return new Promise((resolve, reject) => {
    const decoder = avro.createFileDecoder(fileURLToPath(uri));
    decoder.on("data", (record) => records.push(record)).on("error", reject);
    decoder.on("end", () => resolve(records));
  });
}

const sqlTypes: Record<string, string> = { long: "BIGINT", binary: "BLOB" };

/** Queries `rows`: the current snapshot's files, read by field ID as Iceberg's readers do. Nested columns are left out. */
export async function icebergRows(node: HubNode, table: string, sql: string): Promise<Json[][]> {
  const route = `/iceberg/v1/namespaces/${table.replace("/", "/tables/")}`;
  const { metadata }: Json = await (await node.api.app.request(route, {}, { local: true })).json();
  const manifests = await recordsOf(metadata.snapshots.at(-1)["manifest-list"]);
  const entries = (await Promise.all(manifests.map(({ manifest_path }) => recordsOf(manifest_path)))).flat();
  const files = entries.map(({ data_file }) => literal(fileURLToPath(data_file.file_path)));
  const { fields } = metadata.schemas.find((schema: Json) => schema["schema-id"] === metadata["current-schema-id"]);
  const plain: Json[] = fields.filter(({ type }: Json) => typeof type === "string");
  const schema = plain.map(
    ({ id, type }) => `${id}: {name: 'f${id}', type: '${sqlTypes[type] ?? type}', default_value: NULL}`,
  );
  const rows = `SELECT ${plain.map(({ id, name }) => `f${id} AS ${identifier(name)}`)} FROM read_parquet([${files}], schema = MAP {${schema}})`;
  return (await (await duckdb()).runAndReadAll(`WITH rows AS (${rows}) ${sql}`)).getRowsJson();
}
