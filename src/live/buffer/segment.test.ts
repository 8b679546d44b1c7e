import { expect, test } from "vitest";
import { encodeEntry, readSegment, recordOf } from "./segment.js";

const name = "000000000001-0123456789abcdef.wal";
const records = ["a", "b", "c"].map((id) =>
  Buffer.concat(recordOf(name, [encodeEntry({ tables: [], key: { id, digest: "" } })])),
);
const whole = Buffer.concat([...records, ...recordOf(name, [])]);
const read = (bytes) => {
  const { entries, damagedBytes } = readSegment(name, bytes);
  return [entries.map(({ key }) => key.id).join(""), damagedBytes];
};

test("a cut or a zero-filled tail at any byte keeps the records before it, and is no damage", () => {
  for (let end = 0; end <= whole.length; end++) {
    const kept = "abc".slice(0, Math.floor(end / records[0].length));
    expect(read(whole.subarray(0, end))).toEqual([kept, 0]);
    const [ids, damaged] = read(Buffer.from(whole).fill(0, end));
    expect([ids.startsWith(kept), damaged]).toEqual([true, 0]);
  }
});

test("a byte that rots costs only its record, and is noticed", () => {
  for (let at = 0; at < records[0].length * 3; at++) {
    const bytes = Buffer.from(whole);
    bytes[at] ^= 0x10;
    expect(read(bytes)).toEqual(["abc".replace("abc"[Math.floor(at / records[0].length)], ""), records[0].length]);
  }
});
