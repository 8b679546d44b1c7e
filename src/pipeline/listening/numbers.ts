// Instruments' binary numbers, as the decimals that they stand for.
import { LosslessNumber } from "lossless-json";
import { extentOf, fitsDouble, formatScaled, rescale, toScaled } from "../../table/numbers.js";

/** The shortest decimal that is this 32-bit float: 23.1, and not 23.100000381469727. */
export function fromFloat32(value: number): number {
  if (value === 0 || !Number.isFinite(value)) return value;
  for (let digits = 1; digits < 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === Math.fround(value)) return short;
  }
  return Number(value.toPrecision(9));
}

function decimalOf(value: number | bigint): [digits: bigint, places: number] {
  const [mantissa = "", exponent = 0] = String(value).split("e");
  const { scale } = extentOf(mantissa);
  return [toScaled(mantissa, scale), scale - Number(exponent)];
}

/** `value` × `scale` + `offset`, worked out in decimal. An integer stays one if both of the others are whole. */
export function scaled(value: number | bigint, scale = 1, offset = 0): number | bigint | LosslessNumber {
  if (scale === 1 && offset === 0) return value;
  if (typeof value === "number" && !Number.isFinite(value)) return value * scale;
  const [[a, aPlaces], [b, bPlaces], [c, cPlaces]] = [decimalOf(value), decimalOf(scale), decimalOf(offset)];
  const places = Math.max(0, aPlaces + bPlaces, cPlaces);
  const digits = rescale(a * b, aPlaces + bPlaces, places) + rescale(c, cPlaces, places);
  const text = formatScaled(digits, places);
  if (typeof value === "number") return Number(text);
  if (places === 0) return digits;
  return fitsDouble(text) ? Number(text) : new LosslessNumber(text);
}
