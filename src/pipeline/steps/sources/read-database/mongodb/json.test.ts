import fc from "fast-check";
import { BSON, Decimal128, Double, Long } from "mongodb";
import { expect, test } from "vitest";
import { columnsOf } from "../../../../../table/batch.js";
import { valuesOf } from "../../../../../table/column.js";
import { elementsOf } from "./bson.js";
import { Documents } from "./documents.js";
import { identityOf, objectJson } from "./json.js";

const bytesOf = (document) => Buffer.from(BSON.serialize(document));
const decimal = (text) => Decimal128.fromString(text);

test("the driver reads a document's JSON back as the same bytes", () => {
  const digits = fc.bigInt(1n - 10n ** 34n, 10n ** 34n - 1n);
  const value = fc.oneof(
    ...[fc.string({ unit: "binary" }), fc.integer(), fc.boolean(), fc.constant(null), fc.date({ noInvalidDate: true })],
    fc.double().filter((number) => !Number.isInteger(number)),
    fc.tuple(digits, fc.integer({ min: -60, max: 60 })).map(([number, power]) => decimal(`${number}E${power}`)),
    fc.uint8Array(),
    fc.uint8Array({ minLength: 12, maxLength: 12 }).map((bytes) => new BSON.ObjectId(bytes)),
    fc.constantFrom(new BSON.MinKey(), new BSON.MaxKey(), new BSON.Code("f()"), /a/m, decimal("-Infinity")),
  );
  fc.assert(
    fc.property(value, fc.array(value), (a, list) => {
      const bytes = bytesOf({ a, b: { list } });
      const again = bytesOf(BSON.EJSON.parse(objectJson(elementsOf(bytes)), { relaxed: false }));
      expect(objectJson(elementsOf(again))).toBe(objectJson(elementsOf(bytes)));
      if (!Number.isNaN(a) && !list.some(Number.isNaN)) expect(again).toEqual(bytes);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("numbers have one identity exactly when they are equal", () => {
  const groups = [
    [100, new Double(100), Long.fromInt(100), decimal("1E+2"), decimal("100.00")],
    [0, new Double(-0), decimal("0.0")],
    [0.5, decimal("0.50")],
    [new Double(2 ** 60), Long.fromBigInt(2n ** 60n)],
    ...[Long.fromBigInt(2n ** 60n + 1n), 0.1, decimal("0.1"), "100", -100].map((one) => [one]),
  ];
  const identities = groups.map((group) => new Set(elementsOf(bytesOf({ ...group })).map(identityOf)));
  expect(identities.map(({ size }) => size)).toEqual(groups.map(() => 1));
  expect(new Set(identities.flatMap((set) => [...set])).size).toBe(groups.length);
});

test("a string that is not UTF-8 and a repeated name keep their bytes, and harm no other document", () => {
  const bad = bytesOf({ s: "?", o: { s: "?" }, n: 1, m: 2 }).map((byte) => ({ 63: 255, 109: 110 })[byte] ?? byte);
  const documents = new Documents({}, new Map());
  for (const bytes of [bad, bytesOf({ s: "a" }), bytesOf({ s: "b" })]) documents.add(elementsOf(Buffer.from(bytes)));
  const columns = Object.fromEntries([...columnsOf(documents.take())].map(([name, one]) => [name, valuesOf(one)]));
  expect(columns).toMatchObject({
    s: [null, "a", "b"],
    s__blob: [Buffer.of(255), null, null],
    o: ['{"s":{"$bson":"DgAAAAJ2AAIAAAD/AAA="}}', null, null],
    n: [1n, null, null],
    _more_fields: ['{"n":2}', null, null],
  });
});
