// The rules that give text a type, for a column of a file as for one value of a message. No Arrow here.
import { extentOf, fitsDouble, toScaled } from "./numbers.js";
import { decimalType, isDecimal, maxDigits, scaleOf, type Type, type Value } from "./types.js";

export type TypedValue = [Type, NonNullable<Value>];

/** What people write for "no reading". In a text column these stay as they are. */
export const isBlank = (text: string): boolean => /^\s*(|-|#?n\/?a|null|none|\\N)\s*$/i.test(text);

/** What instruments and spreadsheets write for a failed reading. It is a misfit, but does not make a column text. */
export const isFault = (text: string): boolean => /^\s*(err(or)?|#[a-z/0]+[!?])\s*$/i.test(text);

export const isBoolean = (text: string): boolean => /^\s*(true|false)\s*$/i.test(text);

/** `007` and `+4912345678` are codes: as numbers they would not come back the same. */
export const isCode = (text: string): boolean => /^\s*(-?0\d+|\+\d{7,})\s*$/.test(text);

/**
 * `3E8` among whole numbers is an ID in hexadecimal, not 300000000. Programs print an exponent with a sign or a point,
 * and people write a small `e` in numbers of any length. `texts` are all of the column's values.
 */
export function areHexCodes(texts: string[]): boolean {
  const words = texts.map((text) => text.trim());
  if (!words.every((word) => /^[\da-f]+$/i.test(word))) return false;
  const exponents = words.filter(isBareExponent);
  const isOneWidth = exponents.length < words.length && words.every((word) => word.length === words[0]?.length);
  return isOneWidth || words.some((word) => /[a-df]/i.test(word) || word.includes("E"));
}

export const isBareExponent = (text: string): boolean => /^\s*\d+e\d+\s*$/i.test(text);

/** Some programs print a double with a last digit that is not the nearest one. */
export function isPrintedDouble(text: string): boolean {
  const digits = text.replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
  const size = Math.abs(Number(text));
  return fitsDouble(text) || (/[.e]/i.test(text) && digits <= 17 && size > 1e-307 && size < Infinity);
}

const isInteger = (text: string): boolean =>
  /^-?\d{1,19}$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);

/**
 * The narrowest type, no narrower than `known`, that holds every digit of these plain numbers. `short` gives the
 * digits of the column's other numbers, which all fit a double.
 */
export function numberType(known: Type, numbers: string[], short = { whole: () => 0 as number, scale: 0 }): Type {
  if (!isDecimal(known)) {
    if (known !== "double" && short.scale === 0 && numbers.every(isInteger)) return "integer";
    if (numbers.every(fitsDouble)) return "double";
  }
  let [whole, scale] = [short.whole(), Math.max(scaleOf(known), short.scale)];
  for (const extent of numbers.map(extentOf))
    [whole, scale] = [Math.max(whole, extent.whole), Math.max(scale, extent.scale)];
  if (whole + scale <= maxDigits) return decimalType(scale);
  return numbers.every(isPrintedDouble) ? "double" : "text";
}

/** A number as JSON spells it, in the narrowest type that keeps every digit. */
export function exactNumber(text: string): TypedValue {
  const type = /e[+-]?\d{5}/i.test(text) ? "text" : numberType("null", [text]);
  if (isDecimal(type)) return [type, toScaled(text, scaleOf(type))];
  return [type, type === "integer" ? BigInt(text) : type === "double" ? Number(text) : text];
}

/** A value with no column around it to show how numbers are spelled, so only JSON's spelling counts. */
export function bareValue(text: string): TypedValue {
  const word = text.trim();
  if (isBoolean(word)) return ["boolean", /^t/i.test(word)];
  return /^-?(0|[1-9]\d{0,99})(\.\d{1,100})?(e[+-]?\d{1,3})?$/i.test(word) ? exactNumber(word) : ["text", text];
}

/** The shortest decimal that means this 32-bit float, which is what was stored in it: 21.3, not 21.299999237060547. */
export function shortestSingle(value: number): number {
  for (let digits = 6; digits <= 9 && value !== 0; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}
