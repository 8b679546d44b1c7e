/**
 * Where the first byte from `at` on is that equals `mark` or is less than `below`, or else `end`. It looks at four
 * bytes at a time. `below` is at most 128.
 */
export function nextMark(view: DataView, at: number, end: number, mark: number, below: number): number {
  const marks = Math.imul(mark, 0x01010101);
  const belows = Math.imul(below, 0x01010101);
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true);
    const other = word ^ marks;
    const found = (((other - 0x01010101) & ~other) | ((word - belows) & ~word)) & 0x80808080;
    if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
  }
  while (at < end && view.getUint8(at) !== mark && view.getUint8(at) >= below) at++;
  return at;
}
