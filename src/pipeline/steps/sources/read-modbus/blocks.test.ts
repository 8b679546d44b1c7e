import { expect, test } from "vitest";
import { blocksOf, decode } from "./blocks.js";
import { registerOf } from "./registers.js";

const register = (given) => registerOf("r", { address: 0, ...given }, {}, new Set());

test.each([
  ["ff85", { type: "int16", scale: 0.1 }, -12.3],
  ["0003", { scale: 0.1, offset: -273.15 }, -272.85],
  ["0003", { scale: 1e-7 }, 3e-7],
  ["0003", { scale: 10, offset: -40 }, -10n],
  ["02010403", { type: "uint32", byte_order: "little" }, 0x01020304n],
  ["0708050603040102", { type: "int64", word_order: "little" }, 0x0102030405060708n],
  ["cdccb841", { type: "float32", word_order: "little", byte_order: "little" }, 23.1],
  ["41b8cccd", { type: "float32", scale: 3 }, 69.3],
  ["7f7fffff", { type: "float32", scale: 0.1 }, 3.4028235e37],
  ["7fc00000", { type: "float32", scale: 2 }, Number.NaN],
  ["80000000", { type: "uint32", bit: 31 }, true],
])("the bytes %s as %o are %s", (hex, given, value) => {
  expect(decode(register(given), Buffer.from(hex, "hex"), 0)).toBe(value);
});

test("a request has at most 125 registers, cuts no value in two, and leaves out what is not listed", () => {
  const floats = Array.from({ length: 70 }, (_, at) => register({ address: at * 2, type: "float32" }));
  const blocks = blocksOf([register({ address: 141 }), ...floats]);
  expect(blocks.map(({ address, count }) => `${address}+${count}`)).toEqual(["0+124", "124+16", "141+1"]);
});
