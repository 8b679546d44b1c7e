// Numbers straight from bytes. Making a string of each would cost more than all the rest of a parse.

const powersOfTen = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

/** Digits with no sign, or NaN. The result is exact up to `Number.MAX_SAFE_INTEGER`. */
export function digitsAt(bytes: Uint8Array, start: number, end: number): number {
  let value = start < end ? 0 : Number.NaN;
  // Nine digits at a time stay in integer arithmetic.
  for (let at = start; at < end; ) {
    const length = Math.min(9, end - at);
    let part = 0;
    for (const stop = at + length; at < stop; at++) {
      const digit = (bytes[at] as number) - 48;
      if (digit < 0 || digit > 9) return Number.NaN;
      part = (part * 10 + digit) | 0;
    }
    value = value * (powersOfTen[length] as number) + part;
  }
  return value;
}

/**
 * A plain number of up to 15 digits, or NaN for anything else. With `scale` it is the number times 10^scale, which
 * must be whole and have at most 15 digits too.
 */
export function shortNumberAt(bytes: Uint8Array, start: number, end: number, scale?: number): number {
  const first = bytes[start] === 45 ? start + 1 : start;
  let value = 0;
  let point = -1;
  for (let at = first; at < end; at++) {
    const digit = (bytes[at] as number) - 48;
    if (digit >= 0 && digit <= 9) value = value * 10 + digit;
    else if (digit === -2 && point < 0 && at < end - 1) point = at;
    else return Number.NaN;
  }
  const places = point < 0 ? 0 : end - point - 1;
  const digits = end - first - (point < 0 ? 0 : 1);
  if (digits < 1 || digits > 15) return Number.NaN;
  if (first > start) value = -value;
  // One division of two exact doubles rounds correctly.
  if (scale === undefined) return value / (powersOfTen[places] as number);
  return places > scale || digits + scale - places > 15 ? Number.NaN : value * (powersOfTen[scale - places] as number);
}
