import { expect, test } from "vitest";
import { valueIn } from "./payload.js";

test.each([
  [23, "feff2c01", "[-2,300]"],
  [29, "ffffffffffffffff", "[18446744073709551615]"],
  [30, "cdcc4441", "[12.3]"],
  [32, "03000000a0", "[true,false,true]"],
  [33, "6100006200", '["a","","b"]'],
  [34, "e803000000000000", '["1970-01-01T00:00:01.000Z"]'],
])("an array of type %i is unpacked", (type, packed, text) => {
  expect(valueIn({ bytesValue: Buffer.from(packed, "hex") }, type)).toBe(text);
});

test("a negative integer is the same whether or not its sender fills all 32 bits, and needs a type", () => {
  expect([0xfb, 0xfffffffb].map((intValue) => valueIn({ intValue }, 1))).toEqual([-5n, -5n]);
  expect(() => valueIn({ intValue: 1 }, undefined)).toThrow("type");
});
