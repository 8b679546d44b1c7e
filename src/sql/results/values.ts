import {
  type DuckDBListValue,
  type DuckDBMapValue,
  type DuckDBStructValue,
  type DuckDBType,
  type DuckDBUnionValue,
  type DuckDBValue,
  type DuckDBVariantValue,
  DuckDBTypeId as Id,
} from "@duckdb/node-api";

/** Writes a value that is not null. */
export type ValueWriter = (value: DuckDBValue) => string;

const numbers = new Set([
  ...[Id.TINYINT, Id.SMALLINT, Id.INTEGER, Id.BIGINT, Id.HUGEINT, Id.BIGNUM, Id.DECIMAL, Id.FLOAT, Id.DOUBLE],
  ...[Id.UTINYINT, Id.USMALLINT, Id.UINTEGER, Id.UBIGINT, Id.UHUGEINT],
]);
export const isNumber = (type: DuckDBType): boolean => numbers.has(type.typeId);

/** For each timestamp type, the field of its values and the digits that it has after the second. */
export const timestamps: Partial<Record<Id, [field: string, digits: number]>> = {
  [Id.TIMESTAMP_S]: ["seconds", 0],
  [Id.TIMESTAMP_MS]: ["millis", 3],
  [Id.TIMESTAMP]: ["micros", 6],
  [Id.TIMESTAMP_TZ]: ["micros", 6],
  [Id.TIMESTAMP_NS]: ["nanos", 9],
  [Id.TIMESTAMP_TZ_NS]: ["nanos", 9],
};

/** RFC 3339 in UTC, with as many digits as the time has. `minute` is its text up to the seconds. */
export function timeText(minute: string, ticks: number, digits: number): string {
  const fraction = ticks % 10 ** digits;
  const seconds = (ticks - fraction) / 10 ** digits;
  const rest = fraction === 0 ? "" : `.${String(fraction).padStart(digits, "0").replace(/0+$/, "")}`;
  return `${minute}${seconds < 10 ? "0" : ""}${seconds}${rest}Z`;
}

function timestampWriter(field: string, digits: number): ValueWriter {
  const perMinute = 60n * 10n ** BigInt(digits);
  let [minute, prefix] = [0n, "1970-01-01T00:00:"];
  return (value) => {
    const ticks: bigint = Reflect.get(value as object, field);
    const within = ((ticks % perMinute) + perMinute) % perMinute;
    if (ticks - within !== minute) {
      const date = new Date(Number((ticks - within) / perMinute) * 60_000);
      if (Number.isNaN(date.getTime()) || !Reflect.get(value as object, "isFinite")) return String(value);
      [minute, prefix] = [ticks - within, date.toISOString().slice(0, -7)];
    }
    return timeText(prefix, Number(within), digits);
  };
}

export const writeDouble: ValueWriter = (value) => (Object.is(value, -0) ? "-0" : String(value));

/** The fewest digits that read back as the same 32-bit float. */
const writeFloat: ValueWriter = (value) => {
  for (let digits = 6; digits <= 9 && value !== 0; digits++) {
    const short = Number((value as number).toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return writeDouble(value);
};

/** Lists, structs and maps are written as JSON, and bytes as base64. */
export function textWriter(type: DuckDBType): ValueWriter {
  const timestamp = timestamps[type.typeId];
  if (timestamp) return timestampWriter(...timestamp);
  if (type.typeId === Id.FLOAT) return writeFloat;
  if (type.typeId === Id.DOUBLE) return writeDouble;
  if (type.typeId === Id.BLOB || type.typeId === Id.GEOMETRY) {
    return (value) => Buffer.from((value as { bytes: Uint8Array }).bytes).toString("base64");
  }
  return nestedWriter(type) ?? String;
}

function nestedWriter(type: DuckDBType): ValueWriter | undefined {
  switch (type.typeId) {
    case Id.LIST:
    case Id.ARRAY: {
      const item = jsonWriter(type.valueType);
      return (value) => `[${(value as DuckDBListValue).items.map(item)}]`;
    }
    case Id.STRUCT: {
      const writers = type.entryTypes.map(jsonWriter);
      return (value) => {
        if ("items" in (value as object))
          return `[${(value as DuckDBListValue).items.map((v, at) => writers[at]?.(v))}]`;
        const { entries } = value as DuckDBStructValue;
        return `{${type.entryNames.map((name, at) => `${JSON.stringify(name)}:${writers[at]?.(entries[name] ?? null)}`)}}`;
      };
    }
    case Id.MAP: {
      const [name, item] = [textWriter(type.keyType), jsonWriter(type.valueType)];
      return (map) =>
        `{${(map as DuckDBMapValue).entries.map(({ key, value }) => `${JSON.stringify(name(key))}:${item(value)}`)}}`;
    }
    case Id.UNION:
      return (union) => {
        const { tag, value } = union as DuckDBUnionValue;
        return jsonWriter(type.memberTypeForTag(tag))(value);
      };
    case Id.VARIANT:
      return (variant) => {
        const { value, type: inner } = variant as DuckDBVariantValue;
        return inner ? jsonWriter(inner)(value) : JSON.stringify(value === null ? null : String(value));
      };
    default:
      return undefined;
  }
}

const nested = new Set([Id.LIST, Id.ARRAY, Id.STRUCT, Id.MAP, Id.UNION, Id.VARIANT]);

/** Makes JSON of a value's text. Numbers keep all their digits; those that JSON lacks, such as NaN, become strings. */
export function asJson(type: DuckDBType): (text: string) => string {
  if (type.typeId === Id.FLOAT || type.typeId === Id.DOUBLE) {
    return (text) => (text === "NaN" || text.endsWith("y") ? `"${text}"` : text);
  }
  if (isNumber(type) || nested.has(type.typeId) || type.typeId === Id.BOOLEAN) return (text) => text;
  return type.typeId in timestamps ? (text) => `"${text}"` : (text) => JSON.stringify(text);
}

/** Also writes null. */
function jsonWriter(type: DuckDBType): ValueWriter {
  const [write, finish] = [textWriter(type), asJson(type)];
  return (value) => (value === null ? "null" : finish(write(value)));
}
