// If one of these fails, hubs can no longer rebuild what released spokes send. Add a writer, and leave the vectors be.
import fs from "node:fs";
import { expect, test } from "vitest";
import { sha256 } from "../../protocol/crypto.js";
import { decodeSchema, schemaId } from "../../protocol/values/sheet.js";
import { decodeValues, encodeValues } from "../../protocol/values/values.js";
import { largeWriter } from "../../src/table/writers/large.js";
import { smallWriter } from "../../src/table/writers/small.js";
import { sheetOfRows, spelled } from "./sheets.js";

const read = (name) => fs.readFileSync(new URL(name, import.meta.url), "utf8");
const summary = (bytes) => bytes && `${bytes.length} ${sha256(bytes)}`;

test("the manual's vector is what the coder and both writers give", () => {
  const text = read("../../docs/values.md").split("## Vectors")[1];
  const lines = (label) => [...text.matchAll(new RegExp(`^${label} +(.*)$`, "gm"))].map(([, value]) => value);
  const schema = Buffer.from(lines("schema")[0]);
  const sheet = sheetOfRows(
    Object.fromEntries(JSON.parse(schema)),
    lines("row").map((row) => JSON.parse(row)),
  );
  expect([schemaId(schema)]).toEqual(lines("id"));
  expect([encodeValues([sheet]).toString("hex")]).toEqual(lines("values"));
  expect(spelled(decodeValues(Buffer.from(lines("values")[0], "hex"), decodeSchema(schema), 1, 100)[0])).toEqual(
    spelled(sheet),
  );
  expect([summary(largeWriter.write(sheet))]).toEqual(lines("writer1"));
  expect([summary(smallWriter.write(sheet))]).toEqual(lines("writer2"));
});

test.for(JSON.parse(read("vectors.json")))(
  "the vector for $name gives its files",
  ({ schema, values, writer1, writer2 }) => {
    const sheets = decodeValues(Buffer.from(values, "base64"), decodeSchema(Buffer.from(schema)), writer1.length, 1e7);
    expect(sheets.map((sheet) => summary(largeWriter.write(sheet)))).toEqual(writer1);
    expect(sheets.map((sheet) => summary(smallWriter.write(sheet)))).toEqual(writer2 ?? [undefined]);
  },
);
