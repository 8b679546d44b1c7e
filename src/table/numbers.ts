import { Misfit, maxDigits } from "./types.js";

export type DecimalMark = "." | ",";

const plain = /^(-?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,4}))?$/i;
const special = /^(nan|-?inf(inity)?)$/i;
const grouped = {
  ".": /^-?[1-9]\d{0,2}(?:[,'’ \u00a0\u202f]\d{3})+(?:\.\d*)?$/,
  ",": /^-?[1-9]\d{0,2}(?:[.'’ \u00a0\u202f]\d{3})+(?:,\d*)?$/,
};

/** A number as people type it (`+1 234,5`) in its plain form (`1234.5`), if it is one. */
export function plainNumber(typed: string, mark: DecimalMark = "."): string | undefined {
  let text = typed.trim().replace(/^−/, "-").replace(/^\+/, "");
  if (/^\d+[.,]\d+-$/.test(text)) text = `-${text.slice(0, -1)}`;
  if (grouped[mark].test(text)) text = text.replace(mark === "." ? /[^\d.-]/g : /[^\d,-]/g, "");
  if (mark === ",") text = text.includes(".") ? "" : text.replace(",", ".");
  return (plain.test(text) && /^-?\.?\d/.test(text)) || special.test(text) ? text : undefined;
}

/** The decimal mark that a value proves, or `either` for one such as `1,234`. */
export function markOf(text: string): DecimalMark | "either" | undefined {
  if (!/[.,]/.test(text)) return undefined;
  const [point, comma] = [plainNumber(text, "."), plainNumber(text, ",")];
  if (point !== undefined) return comma === undefined ? "." : "either";
  return comma === undefined ? undefined : ",";
}

/** `digits` × 10^-`scale`, with no zeros in front. */
function split(text: string): { sign: string; digits: string; scale: number } | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] = plain.exec(text) ?? [];
  if (sign === undefined) return undefined;
  return { sign, digits: (whole + fraction).replace(/^0+/, ""), scale: fraction.length - Number(exponent) };
}

export function toDouble(text: string): number {
  return /inf/i.test(text) ? (text.startsWith("-") ? -Infinity : Infinity) : Number(text);
}

/** Whether a double gives back every digit of a plain number. */
export function fitsDouble(text: string): boolean {
  const parts = split(text);
  if (!parts) return true;
  const digits = parts.digits.replace(/0+$/, "");
  if (digits === "") return true;
  const value = Math.abs(Number(text));
  if (parts.scale === 0 && !/[.e]/i.test(text)) return value <= Number.MAX_SAFE_INTEGER;
  if (value === 0 || value === Infinity || digits.length > 100) return false;
  const printed = [value.toExponential(), value.toExponential(digits.length - 1)];
  return printed.some((form) => form.replace(/\.|e.*/g, "") === digits);
}

/** How many digits a plain number has on each side of the point. */
export function extentOf(text: string): { whole: number; scale: number } {
  const parts = split(text);
  if (!parts) return { whole: Infinity, scale: 0 };
  return { whole: Math.max(0, parts.digits.length - parts.scale), scale: Math.max(0, parts.scale) };
}

/** Changes an unscaled decimal's scale, rounding halves away from zero as SQL does. */
export function rescale(value: bigint, from: number, to: number): bigint {
  if (to >= from) return to === from ? value : value * 10n ** BigInt(to - from);
  const unit = 10n ** BigInt(from - to);
  return (value + (value < 0n ? -unit : unit) / 2n) / unit;
}

/** A plain number as an unscaled decimal. Digits beyond `scale` are a misfit unless `round` is set. */
export function toScaled(text: string, scale: number, round = false): bigint {
  const parts = split(text);
  if (!parts || parts.digits.length - parts.scale > maxDigits) throw new Misfit(`${text} is out of range`);
  const exact = BigInt(parts.sign + (parts.digits || "0"));
  const value = rescale(exact, parts.scale, scale);
  if (round || parts.scale <= scale || rescale(value, scale, parts.scale) === exact) return value;
  throw new Misfit(scale === 0 ? `${text} is not a whole number` : `${text} has more than ${scale} decimal places`);
}

export function formatScaled(value: bigint, scale: number): string {
  if (scale === 0) return String(value);
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
