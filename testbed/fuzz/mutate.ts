import type { Dice } from "../sim/dice.js";

/** What tends to break parsers. */
const tokens = [
  ..."{}[](),:=\"'\\\n\r\0 ",
  "null",
  "-1",
  "1e999",
  "9007199254740993",
  "\ud800",
  "__proto__",
  "../",
  "[".repeat(3000),
  "(".repeat(3000),
  "9".repeat(400),
];

/** Changes the next digit or, failing that, one low bit. Syntax mostly stays whole, so the checks behind it are reached. */
function withOtherValue(dice: Dice, bytes: Buffer, from: number): Buffer {
  const at = bytes.findIndex((byte, index) => index >= from && byte >= 0x30 && byte <= 0x39);
  const changed = Buffer.from(bytes);
  if (at >= 0) changed[at] = 0x30 + dice.between(0, 9);
  else changed[from] = (bytes[from] ?? 0) ^ 1;
  return changed;
}

/** A few edits at random places: flips, cuts, repeats, tokens and extreme lengths. Or else one other value. */
export function mutate(dice: Dice, original: Buffer): Buffer {
  if (dice.chance(0.2)) return withOtherValue(dice, original, dice.between(0, original.length - 1));
  let bytes = original;
  for (let left = dice.magnitude(6); left > 0; left--) {
    const at = dice.between(0, bytes.length);
    const end = Math.min(bytes.length, at + dice.magnitude(Math.max(1, bytes.length)));
    const splice = (inserted: Buffer, removed: number): Buffer =>
      Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + removed)]);
    bytes = dice.pick([
      () => splice(Buffer.of((bytes[at] ?? 0) ^ (1 << dice.between(0, 7))), 1),
      () => splice(dice.bytes(1), 1),
      () => splice(Buffer.alloc(0), end - at),
      () => splice(bytes.subarray(at, end), 0),
      () => splice(Buffer.from(dice.pick(tokens) ?? ""), dice.between(0, 3)),
      () => splice(Buffer.alloc(4, dice.pick([0, 0x7f, 0xff])), 4),
    ])();
  }
  return bytes;
}
