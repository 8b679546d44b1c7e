// A captured table's columns. The snapshot and the binary log must give each value the same type and text.
import { maxDigits } from "../../../../../table/types.js";
import type { Field } from "../text-page.js";
import { quote } from "./connect.js";

export interface Column {
  name: string;
  /** As `information_schema` prints it: `decimal(6,2) unsigned`. */
  type: string;
  charset: string | null;
  /** It is computed when read, and is not captured. */
  isVirtual?: boolean;
}

/** For each of Hubward's types, the server's types and their numbers in the binary log. */
const kinds: [Field["type"], RegExp, number[]][] = [
  ["integer", /^((tiny|small|medium|big)?int|year)$/, [1, 2, 3, 8, 9, 13]],
  ["numeric", /^decimal$/, [246]],
  ["double", /^(float|double)$/, [4, 5]],
  ["timestamp", /^(datetime|timestamp)$/, [7, 12, 17, 18]],
  ["date", /^date$/, [10]],
  ["binary", /^(bit|(var)?binary|(tiny|medium|long)?blob)$/, [15, 16, 140, 141, 252, 254]],
  ["text", /^((var)?char|(tiny|medium|long)?text|uuid|inet[46])$/, [15, 140, 141, 252, 254]],
  ["text", /^(enum|set|time|json)$/, [11, 19, 245, 247, 248]],
  ["text", /^(geom\w+|(multi)?(point|linestring|polygon))$/, [255]],
];

export const baseOf = ({ type }: Column): string => /^\w*/.exec(type)?.[0] ?? "";

const kindOf = (column: Column): (typeof kinds)[number] | undefined =>
  kinds.find(([, names]) => names.test(baseOf(column)));

export const isReadable = (column: Column): boolean =>
  kindOf(column) !== undefined && !column.type.endsWith("/* mariadb-5.3 */");

export const fitsCode = (column: Column, code: number): boolean => kindOf(column)?.[2].includes(code) ?? false;

export const isUnsigned = ({ type }: Column): boolean => / unsigned( zerofill)?$/.test(type);

/** The catalog prints a character of over three bytes as a question mark. */
export const hasUnclearLabels = ({ type, charset }: Column): boolean =>
  /^(enum|set)\(.*\?/s.test(type) && /^(utf8mb4|utf16|utf32|gb18030)/.test(charset ?? "");

const escapes: Record<string, string> = { "''": "'", "\\0": "\0", "\\n": "\n", "\\r": "\r", "\\\\": "\\" };

/** Of an ENUM or a SET. */
export const labelsOf = ({ type }: Column): string[] =>
  [...type.matchAll(/'((?:[^']|'')*)'/g)].map(([, label = ""]) =>
    label.replace(/''|\\./g, (pair) => escapes[pair] ?? pair),
  );

export function fieldOf(column: Column): Field {
  const [{ name }, base, type = "text"] = [column, baseOf(column), kindOf(column)?.[0]];
  if (base === "bigint" && isUnsigned(column)) return { name, type: "decimal(20,0)" };
  const [precision = 0, scale = 0] = column.type.match(/\d+/g)?.map(Number) ?? [];
  if (type === "numeric" && precision <= maxDigits) return { name, type: `decimal(${precision},${scale})` };
  return { name, type, local: base === "datetime", single: base === "float" };
}

/** What a snapshot selects, so that a time has all its digits and a decimal no ZEROFILL, as in the log. */
export function selectionOf(column: Column): string {
  const [name, base] = [quote(column.name), baseOf(column)];
  if (["time", "datetime", "timestamp"].includes(base)) return `CAST(${name} AS CHAR)`;
  return base === "decimal" ? `CAST(${name} AS ${column.type.replace(/ .*/, "")})` : name;
}
