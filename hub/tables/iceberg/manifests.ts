import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import zlib from "node:zlib";
import avro from "avsc";
import type { Statistics } from "../../../src/sql/merge/statistics.js";
import type { IcebergField } from "../../../src/sql/merge/stored.js";
import { partitionSpec } from "../../../src/sql/merge/stored.js";

// Iceberg's two Avro files, in format version 2. Names, types and field IDs are the specification's.

export interface Schema {
  type: "struct";
  "schema-id": number;
  fields: IcebergField[];
}

export interface DataFile {
  uri: string;
  spoke: string;
  rows: number;
  size: number;
  statistics: Statistics;
  /** The snapshot that added it, and that one's sequence number. */
  snapshot: number;
  since: number;
}

/** What a manifest list says of one manifest. */
export interface Manifest {
  location: string;
  size: number;
  snapshot: number;
  since: number;
  oldest: number;
  added: { files: number; rows: number };
  existing: { files: number; rows: number };
  spokes: [first: string, last: string];
}

/** Raised when manifests gain something, so that those already published are written again. */
export const manifestRevision = 2;

const field = (id: number, name: string, type: unknown): object => ({ name, type, "field-id": id });
const optional = (id: number, name: string, type: unknown): object => ({
  ...field(id, name, ["null", type]),
  default: null,
});
const record = (name: string, ...fields: object[]): object => ({ type: "record", name, fields });

/** Avro's own maps take only text for keys. */
function byField(id: number, name: string, keyId: number, type: string): object {
  const items = record(`k${keyId}_v${keyId + 1}`, field(keyId, "key", "int"), field(keyId + 1, "value", type));
  return optional(id, name, { type: "array", logicalType: "map", items });
}

const entrySchema = record(
  "manifest_entry",
  field(0, "status", "int"),
  optional(1, "snapshot_id", "long"),
  optional(3, "sequence_number", "long"),
  optional(4, "file_sequence_number", "long"),
  field(
    2,
    "data_file",
    record(
      "r2",
      field(134, "content", "int"),
      field(100, "file_path", "string"),
      field(101, "file_format", "string"),
      field(102, "partition", record("r102", optional(1000, "_spoke", "string"))),
      field(103, "record_count", "long"),
      field(104, "file_size_in_bytes", "long"),
      byField(108, "column_sizes", 117, "long"),
      byField(109, "value_counts", 119, "long"),
      byField(110, "null_value_counts", 121, "long"),
      byField(137, "nan_value_counts", 138, "long"),
      byField(125, "lower_bounds", 126, "bytes"),
      byField(128, "upper_bounds", 129, "bytes"),
    ),
  ),
);

const listSchema = record(
  "manifest_file",
  field(500, "manifest_path", "string"),
  field(501, "manifest_length", "long"),
  field(502, "partition_spec_id", "int"),
  field(517, "content", "int"),
  field(515, "sequence_number", "long"),
  field(516, "min_sequence_number", "long"),
  field(503, "added_snapshot_id", "long"),
  field(504, "added_files_count", "int"),
  field(505, "existing_files_count", "int"),
  field(506, "deleted_files_count", "int"),
  field(512, "added_rows_count", "long"),
  field(513, "existing_rows_count", "long"),
  field(514, "deleted_rows_count", "long"),
  optional(507, "partitions", {
    type: "array",
    "element-id": 508,
    items: record(
      "r508",
      field(509, "contains_null", "boolean"),
      optional(510, "lower_bound", "bytes"),
      optional(511, "upper_bound", "bytes"),
    ),
  }),
);

function encode(schema: object, header: Record<string, string | number>, records: object[]): Promise<Buffer> {
  const metadata = Object.fromEntries(
    Object.entries({ ...header, "format-version": 2 }).map(([key, value]) => [key, Buffer.from(String(value))]),
  );
  const options = { metadata, writeHeader: true, codec: "deflate", codecs: { deflate: deflateInline } };
  return buffer(Readable.from(records).compose(new avro.streams.BlockEncoder(schema as avro.Schema, options)));
}

/** Blocks are small, and not worth a trip to the thread pool. */
function deflateInline(block: Buffer, done: (error: null, deflated: Buffer) => void): void {
  done(null, zlib.deflateRawSync(block));
}

export function encodeManifest(schema: Schema, snapshot: number, files: DataFile[]): Promise<Buffer> {
  const header = {
    ...{ schema: JSON.stringify(schema), "schema-id": schema["schema-id"], content: "data" },
    ...{ "partition-spec": JSON.stringify(partitionSpec.fields), "partition-spec-id": 0 },
  };
  const entries = files.map((file) => {
    const each = (pick: (column: Statistics[number]) => unknown): object[] =>
      Object.entries(file.statistics).flatMap(([id, column]) =>
        pick(column) === undefined ? [] : { key: Number(id), value: pick(column) },
      );
    const bytes = (text?: string): Buffer | undefined => (text === undefined ? undefined : Buffer.from(text, "base64"));
    return {
      ...{ status: file.snapshot === snapshot ? 1 : 0, snapshot_id: file.snapshot },
      ...{ sequence_number: file.since, file_sequence_number: file.since },
      data_file: {
        ...{ content: 0, file_path: file.uri, file_format: "PARQUET", partition: { _spoke: file.spoke } },
        ...{ record_count: file.rows, file_size_in_bytes: file.size },
        // The sizes are optional, but pyiceberg cannot list entries that have no map of them.
        column_sizes: [],
        value_counts: each(() => file.rows),
        null_value_counts: each(({ nulls }) => nulls),
        nan_value_counts: each(({ nans }) => nans),
        lower_bounds: each(({ lower }) => bytes(lower)),
        upper_bounds: each(({ upper }) => bytes(upper)),
      },
    };
  });
  return encode(entrySchema, header, entries);
}

export function encodeList(
  header: Record<string, string | number>,
  manifests: Manifest[],
  uriOf: (location: string) => string,
): Promise<Buffer> {
  const records = manifests.map(({ location, size, snapshot, since, oldest, added, existing, spokes }) => ({
    ...{ manifest_path: uriOf(location), manifest_length: size, partition_spec_id: 0, content: 0 },
    ...{ sequence_number: since, min_sequence_number: oldest, added_snapshot_id: snapshot },
    ...{ added_files_count: added.files, existing_files_count: existing.files, deleted_files_count: 0 },
    ...{ added_rows_count: added.rows, existing_rows_count: existing.rows, deleted_rows_count: 0 },
    partitions: [{ contains_null: false, lower_bound: Buffer.from(spokes[0]), upper_bound: Buffer.from(spokes[1]) }],
  }));
  return encode(listSchema, header, records);
}
