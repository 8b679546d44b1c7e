// Values as relaxed Extended JSON, which MongoDB's tools print and read, with every digit of every number.
import { formatScaled } from "../../../../../table/numbers.js";
import { Misfit } from "../../../../../table/types.js";
import { decimalOf, documentOf, type Element, elementsOf, integerOf, isNumber, stringOf } from "./bson.js";

/** The first and last milliseconds of the years 1 to 9999. */
export const dateRange = [-62_135_596_800_000n, 253_402_300_799_999n] as const;

export function decimalText(bytes: Buffer): string {
  const value = decimalOf(bytes);
  if (typeof value === "string") return value;
  const { digits, exponent } = value;
  return exponent <= 0 && exponent >= -40 ? formatScaled(digits, -exponent) : `${digits}E${exponent}`;
}

function doubleJson(value: number): string {
  if (!Number.isFinite(value)) return `{"$numberDouble":"${value}"}`;
  return Object.is(value, -0) ? "-0.0" : String(value).replace(/^-?\d+$/, "$&.0");
}

/** One text for numbers that MongoDB holds equal, such as 1 and 1.0, and another for any that it does not. */
function numberJson(element: Element): string {
  const { kind, bytes } = element;
  const double = kind === "double" ? bytes.readDoubleLE() : undefined;
  const text = double?.toExponential(100) ?? (kind === "decimal" ? decimalText(bytes) : `${integerOf(element)}`);
  const [, sign, whole, fraction = "", power = "0"] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.*))?$/i.exec(text) ?? [];
  if (whole === undefined) return `{"$numberDouble":"${text}"}`;
  const digits = (whole + fraction).replace(/0+$/, "");
  const exponent = Number(power) + whole.length - digits.length;
  if (digits === "") return "0";
  const value = BigInt(sign + digits);
  if (Math.abs(exponent) > 40) return `${value}e${exponent}`;
  return exponent < 0 ? formatScaled(value, -exponent) : `${value * 10n ** BigInt(exponent)}`;
}

function print(element: Element, asKey: boolean): string {
  const { kind, bytes } = element;
  if (asKey && isNumber(kind)) return numberJson(element);
  switch (kind) {
    case "object":
      return objectJson(elementsOf(bytes), asKey);
    case "array":
      return `[${elementsOf(bytes).map((item) => jsonOf(item, asKey))}]`;
    case "string":
      return JSON.stringify(stringOf(bytes));
    case "int":
    case "long":
      return `${integerOf(element)}`;
    case "double":
      return doubleJson(bytes.readDoubleLE());
    case "decimal":
      return `{"$numberDecimal":"${decimalText(bytes)}"}`;
    case "bool":
      return `${bytes[0] === 1}`;
    case "null":
      return "null";
    case "objectId":
      return `{"$oid":"${bytes.toString("hex")}"}`;
    case "date": {
      const ms = bytes.readBigInt64LE();
      const isPlain = ms >= 0n && ms <= dateRange[1];
      return `{"$date":${isPlain ? `"${new Date(Number(ms)).toISOString()}"` : `{"$numberLong":"${ms}"}`}}`;
    }
    case "binData":
      return `{"$binary":{"base64":"${bytes.toString("base64", 5)}","subType":"${bytes.toString("hex", 4, 5)}"}}`;
    case "timestamp":
      return `{"$timestamp":{"t":${bytes.readUInt32LE(4)},"i":${bytes.readUInt32LE()}}}`;
    case "regex": {
      const [pattern, options] = bytes.toString().split("\0");
      return JSON.stringify({ $regularExpression: { pattern, options } });
    }
    case "javascript":
      return JSON.stringify({ $code: stringOf(bytes) });
    case "symbol":
      return JSON.stringify({ $symbol: stringOf(bytes) });
    case "minKey":
    case "maxKey":
      return `{"$${kind}":1}`;
    case "undefined":
      return '{"$undefined":true}';
    default:
      throw new Misfit("its type is obsolete");
  }
}

/** A value that has no JSON, such as a string that is not UTF-8, is kept as the BSON of `{v: value}`. */
export function jsonOf(element: Element, asKey = false): string {
  try {
    return print(element, asKey);
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    return `{"$bson":"${documentOf(element).toString("base64")}"}`;
  }
}

export const objectJson = (elements: Element[], asKey = false): string =>
  `{${elements.map((element) => `${JSON.stringify(element.name)}:${jsonOf(element, asKey)}`)}}`;

/** The same for two values exactly when MongoDB holds them equal. */
export const identityOf = (element: Element): string => jsonOf(element, true);
