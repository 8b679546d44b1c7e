/** PostgreSQL's types that values travel as: the OID, that of its array, its size, and DuckDB's type for it. */
export const scalars = {
  bool: { oid: 16, array: 1000, size: 1, duckdb: "BOOLEAN" },
  bytea: { oid: 17, array: 1001, size: -1, duckdb: "BLOB" },
  int8: { oid: 20, array: 1016, size: 8, duckdb: "BIGINT" },
  int2: { oid: 21, array: 1005, size: 2, duckdb: "SMALLINT" },
  int4: { oid: 23, array: 1007, size: 4, duckdb: "INTEGER" },
  text: { oid: 25, array: 1009, size: -1, duckdb: "VARCHAR" },
  json: { oid: 114, array: 199, size: -1, duckdb: "JSON" },
  float4: { oid: 700, array: 1021, size: 4, duckdb: "FLOAT" },
  float8: { oid: 701, array: 1022, size: 8, duckdb: "DOUBLE" },
  date: { oid: 1082, array: 1182, size: 4, duckdb: "DATE" },
  time: { oid: 1083, array: 1183, size: 8, duckdb: "TIME" },
  timestamp: { oid: 1114, array: 1115, size: 8, duckdb: "TIMESTAMP" },
  timestamptz: { oid: 1184, array: 1185, size: 8, duckdb: "TIMESTAMPTZ" },
  interval: { oid: 1186, array: 1187, size: 16, duckdb: "INTERVAL" },
  numeric: { oid: 1700, array: 1231, size: -1, duckdb: "DECIMAL" },
  uuid: { oid: 2950, array: 2951, size: 16, duckdb: "UUID" },
};
export type Scalar = keyof typeof scalars;

export interface PostgresType {
  scalar: Scalar;
  isArray: boolean;
  oid: number;
  size: number;
  /** The digits of a decimal, packed as PostgreSQL does it, or -1. */
  modifier: number;
}

/** PostgreSQL counts days and microseconds from 2000. */
export const epochDays = 10_957;
export const epochMicros = BigInt(epochDays) * 86_400_000_000n;

const byName = new Map<string, Scalar>([
  ...Object.entries(scalars).map(([scalar, { duckdb }]): [string, Scalar] => [duckdb, scalar as Scalar]),
  ["TINYINT", "int2"],
  ["UTINYINT", "int2"],
  ["USMALLINT", "int4"],
  ["UINTEGER", "int8"],
  ["UBIGINT", "numeric"],
  ["HUGEINT", "numeric"],
  ["UHUGEINT", "numeric"],
  ["BIGNUM", "numeric"],
  ["GEOMETRY", "bytea"],
  ["VARIANT", "json"],
  ["TIMESTAMP_S", "timestamp"],
  ["TIMESTAMP_MS", "timestamp"],
  ["TIMESTAMP WITH TIME ZONE", "timestamptz"],
]);

/** The type that holds every value of a DuckDB type exactly. For nanoseconds, only text does. */
export function postgresType(duckdb: string): PostgresType {
  const item = duckdb.replace(/\[\d*\]$/, "");
  const isNested = /^(STRUCT|MAP|UNION|TUPLE)\b|\]$/.test(item);
  const [, width, scale] = /^DECIMAL\((\d+), ?(\d+)\)$/.exec(item) ?? [];
  const scalar = isNested ? "json" : width ? "numeric" : (byName.get(item) ?? "text");
  const isArray = item !== duckdb && scalar !== "json";
  const { oid, array, size } = scalars[scalar];
  const modifier = width ? (Number(width) << 16) + Number(scale) + 4 : -1;
  return { scalar, isArray, oid: isArray ? array : oid, size: isArray ? -1 : size, modifier };
}
