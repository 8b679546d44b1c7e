/** A DuckDB type, with what is known of the values that have it. */
export interface Typed {
  type: string;
  /** `none`: only nulls. `small`: 64-bit integers that a double holds exactly. */
  values: "none" | "small" | "any";
  /**
   * For a decimal, at most how many digits its values have before the point, which may be fewer than its type allows.
   * For a date, it is set if the years may have more digits than a timestamp's.
   */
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
export const isFloat = (type: string): boolean => type === "FLOAT" || type === "DOUBLE";
const isScalar = (type: string): boolean => !/^(STRUCT|TUPLE|MAP|UNION|BLOB|VARIANT|GEOMETRY)|\]$/.test(type);
export const isZoned = (type: string): boolean => type === zoned;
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

export const isNumber = (type: string): boolean => isFloat(type) || !!digitsOf({ type, values: "any" });
export const isMoment = (type: string): boolean => isTimestamp(type) || type === "DATE";
/** Times whose every value is also a timestamp in microseconds. */
const fitsMicros = ({ type, whole }: Typed): boolean => isMoment(type) && !type.endsWith("_NS") && !whole;
const isList = (type: string): boolean => type.endsWith("[]");
const itemOf = ({ type }: Pick<Typed, "type">): Typed => ({ type: type.slice(0, -2), values: "any" });

function commonNumber(a: Typed, b: Typed): string | undefined {
  const [x, y] = [digitsOf(a), digitsOf(b)];
  if (!x || !y) return fitsDouble(a) && fitsDouble(b) ? "DOUBLE" : undefined;
  const pair = integers.filter(({ name }) => name === a.type || name === b.type);
  const integer = integers.find(({ min, max }) => pair.every((one) => min <= one.min && max >= one.max));
  if (pair.length === 2 && integer) return integer.name;
  const scale = Math.max(x.scale, y.scale);
  return Math.max(x.whole, y.whole) + scale <= 38 ? `DECIMAL(38,${scale})` : undefined;
}

function commonType(column: Typed, field: Typed): string | undefined {
  const types = [column.type, field.type];
  if (column.type === field.type) return column.type;
  if (types.every(isNumber)) return commonNumber(column, field);
  // Nanoseconds are no wider than microseconds: they end in 2262, and Iceberg has them only as text.
  if (fitsMicros(column) && fitsMicros(field)) return types.includes(zoned) ? zoned : "TIMESTAMP";
  if (types.every(isList)) {
    const item = commonType(itemOf(column), itemOf(field));
    return item && `${item}[]`;
  }
  return column.type === "VARCHAR" && isScalar(field.type) ? "VARCHAR" : undefined;
}

/** The type that holds the values of both without loss, if there is one. Only text widens to text. */
export function widen(column: Typed, field: Typed): Typed | undefined {
  if (field.values === "none") return { type: column.type, values: column.values, whole: column.whole };
  if (column.values === "none") return { type: field.type, values: field.values, whole: field.whole };
  const type = commonType(column, field);
  if (type === undefined) return undefined;
  if (type === "DATE") return { type, values: "any", whole: column.whole ?? field.whole };
  const small = integers.some(({ name }) => name === type) && fitsDouble(column) && fitsDouble(field);
  const whole = type.startsWith("DECIMAL")
    ? Math.max(...[column, field].map((one) => digitsOf(one)?.whole ?? 38))
    : null;
  return { type, values: small ? "small" : "any", whole };
}

/** Whether a type holds every value of a field exactly. */
export function holds(type: string, field: Typed): boolean {
  if (type === field.type) return true;
  if (isList(type)) return isList(field.type) && holds(itemOf({ type }).type, itemOf(field));
  if (type === "DOUBLE") return fitsDouble(field);
  if (type === "TIMESTAMP" || type === zoned) return fitsMicros(field);
  const column: Typed = { type, values: "any" };
  if (!type.startsWith("DECIMAL")) return commonType(column, field) === type;
  const [room, digits] = [digitsOf(column), digitsOf(field)];
  return !!room && !!digits && digits.whole <= room.whole && digits.scale <= room.scale;
}
