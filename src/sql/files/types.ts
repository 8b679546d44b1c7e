/** A DuckDB type, with what is known of the values that have it. */
export interface Typed {
  type: string;
  /** `none`: only nulls. `small`: 64-bit integers that a double holds exactly. */
  values: "none" | "small" | "any";
  /** For a decimal, at most how many digits its values have before the point, which may be fewer than its type allows. */
  whole?: number | null;
}

const integers = [8n, 16n, 32n, 64n].flatMap((bits, index) => {
  const name = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT"][index] as string;
  return [
    { name, min: -(2n ** (bits - 1n)), max: 2n ** (bits - 1n) - 1n },
    { name: `U${name}`, min: 0n, max: 2n ** bits - 1n },
  ];
});

const zoned = "TIMESTAMP WITH TIME ZONE";
const isFloat = (type: string): boolean => type === "FLOAT" || type === "DOUBLE";
const isScalar = (type: string): boolean => !/^(STRUCT|MAP|UNION|BLOB|VARIANT|GEOMETRY)|\]$/.test(type);
export const isTimestamp = (type: string): boolean => /^TIMESTAMP[A-Z_ ]*$/.test(type);

/** The digits before and after the point of an integer or decimal type. */
function digitsOf({ type, values, whole }: Typed): { whole: number; scale: number } | undefined {
  const integer = integers.find(({ name }) => name === type);
  if (integer) return { whole: Math.min(String(integer.max).length, values === "small" ? 16 : 20), scale: 0 };
  const [, width, scale] = /^DECIMAL\((\d+),(\d+)\)$/.exec(type) ?? [];
  return width === undefined
    ? undefined
    : { whole: Math.min(Number(width) - Number(scale), whole ?? 38), scale: Number(scale) };
}

function fitsDouble(typed: Typed): boolean {
  const digits = digitsOf(typed);
  return digits ? typed.values === "small" || digits.whole + digits.scale <= 15 : isFloat(typed.type);
}

function commonNumber(a: Typed, b: Typed): string {
  const [x, y] = [digitsOf(a), digitsOf(b)];
  if (!x || !y) return fitsDouble(a) && fitsDouble(b) ? "DOUBLE" : "VARCHAR";
  const pair = integers.filter(({ name }) => name === a.type || name === b.type);
  const integer = integers.find(({ min, max }) => pair.every((one) => min <= one.min && max >= one.max));
  if (pair.length === 2 && integer) return integer.name;
  const scale = Math.max(x.scale, y.scale);
  return Math.max(x.whole, y.whole) + scale <= 38 ? `DECIMAL(38,${scale})` : "VARCHAR";
}

function commonType(column: Typed, field: Typed): string | undefined {
  const types = [column.type, field.type];
  if (column.type === field.type) return column.type;
  if ([column, field].every((one) => isFloat(one.type) || digitsOf(one))) return commonNumber(column, field);
  if (types.every((type) => isTimestamp(type) || type === "DATE")) {
    if (types.some((type) => type.endsWith("_NS"))) return "TIMESTAMP_NS";
    return types.includes(zoned) ? zoned : "TIMESTAMP";
  }
  if (types.every((type) => type.endsWith("[]"))) {
    const itemOf = ({ type }: Typed): Typed => ({ type: type.slice(0, -2), values: "any" });
    const item = commonType(itemOf(column), itemOf(field));
    return item && `${item}[]`;
  }
  return column.type === "VARCHAR" && isScalar(field.type) ? "VARCHAR" : undefined;
}

/**
 * The type that holds the values of both without loss, or `undefined` for a clash. Text that arrives in a column of
 * numbers is a clash: turning the column into text would break every query that does arithmetic on it.
 */
export function widen(column: Typed, field: Typed): Typed | undefined {
  if (field.values === "none") return { type: column.type, values: column.values, whole: column.whole };
  if (column.values === "none") return { type: field.type, values: field.values, whole: field.whole };
  const type = commonType(column, field);
  if (type === undefined) return undefined;
  const small = integers.some(({ name }) => name === type) && fitsDouble(column) && fitsDouble(field);
  const whole = type.startsWith("DECIMAL")
    ? Math.max(...[column, field].map((one) => digitsOf(one)?.whole ?? 38))
    : null;
  return { type, values: small ? "small" : "any", whole };
}
