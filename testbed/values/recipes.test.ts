import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import * as arrow from "apache-arrow";
import { afterAll, expect, test } from "vitest";
import { encodeSchema } from "../../protocol/values/sheet.js";
import { encodeValues } from "../../protocol/values/values.js";
import { realSystem } from "../../src/platform/system/system.js";
import { batchOf, columnsOf } from "../../src/table/batch.js";
import { batchOfSheet } from "../../src/table/writers/arrow.js";
import { largeWriter } from "../../src/table/writers/large.js";
import { Recipes } from "../../src/table/writers/recipes.js";
import { smallWriter } from "../../src/table/writers/small.js";
import { TableWriter } from "../../src/table/writers/table-writer.js";
import { mutate } from "../fuzz/mutate.js";
import { Dice } from "../sim/dice.js";
import { sheetOfRows } from "./sheets.js";

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "recipes-"));
const recipes = new Recipes();
afterAll(async () => {
  await recipes.close();
  fs.rmSync(folder, { recursive: true });
});

const dice = new Dice(1);
const types = { time: "timestamp", pump: "text", v: "double", n: "integer" };
const readings = (count, first = 0) =>
  sheetOfRows(
    types,
    Array.from({ length: count }, (_, at) => [
      1.7e15 + (first + at) * 1500,
      `p${at % 3}`,
      at % 7 ? dice.between(0, 99_999) / 100 : null,
      first + at,
    ]),
  );

let count = 0;
function stored(bytes) {
  const file = path.join(folder, `${count++}.parquet`);
  fs.writeFileSync(file, bytes);
  return { file, size: bytes.length };
}

function written(batches) {
  const writer = new TableWriter({ table: "plant.pumps" }, folder, realSystem);
  for (const batch of batches) writer.add(batch);
  return writer.finish();
}

async function expectRebuilt({ recipe, files }) {
  const again = await recipes.rebuild(
    recipe,
    files.map(({ size }) => size),
  );
  expect(again.map((bytes, at) => fs.readFileSync(files[at].file).equals(bytes))).toEqual(files.map(() => true));
}

test("files of one writer and schema share a recipe, which gives their bytes again", async () => {
  const small = [0, 1, 2].map((at) => stored(smallWriter.write(readings(30, at * 30))));
  const large = [0, 1].map((at) => stored(largeWriter.write(readings(30, at * 30))));
  const other = stored(smallWriter.write(sheetOfRows({ v: "double" }, [[1]])));
  const made = await recipes.make([small[0], large[0], other, small[1], large[1], small[2]]);
  expect(made.plain).toEqual([]);
  expect(made.recipes.map(({ recipe, files }) => [recipe.writer, files])).toEqual([
    [2, small],
    [1, large],
    [2, [other]],
  ]);
  for (const one of made.recipes) await expectRebuilt(one);
});

test("a large file that a pipeline wrote in many batches is rebuilt, and tells its range of time", async () => {
  const files = written(Array.from({ length: 10 }, (_, at) => batchOfSheet(readings(3333, at * 3333))));
  expect(files).toMatchObject([{ rows: 33_330, time: { min: 1.7e12, max: 1.7e12 + 49_994 } }]);
  const made = await recipes.make(files);
  expect(made.recipes).toMatchObject([{ recipe: { writer: 1 } }]);
  await expectRebuilt(made.recipes[0]);
});

test("a backlog is cut into recipes that stay within the limits", async () => {
  const bytes = smallWriter.write(readings(6000));
  const made = await recipes.make([stored(bytes), stored(smallWriter.write(readings(6000))), stored(bytes)]);
  expect(made.recipes.map(({ files }) => files.length)).toEqual([2, 1]);
});

test("each file that cannot go as values says why, and the others still do", async () => {
  const list = arrow.vectorFromArray([[1], [2, 3]], new arrow.List(new arrow.Field("item", new arrow.Float64(), true)));
  const [nested] = written([batchOf([...columnsOf(batchOfSheet(readings(2))), ["list", list.data[0]]])]);
  expect(nested.time).toEqual({ min: 1.7e12, max: 1.7e12 + 2 });
  const good = stored(smallWriter.write(readings(30)));
  const altered = Buffer.from(smallWriter.write(readings(30)));
  // The greatest value in the statistics, which the values no longer give.
  altered[altered.lastIndexOf("p2") + 1]++;
  const block = Array.from({ length: 1500 }, () => [dice.bytes(8).readBigUInt64LE() >> 2n]);
  const twice = sheetOfRows(
    { a: "double", b: "double" },
    block.map(([bits]) => [bits, bits]),
  );
  const others = [
    [stored(Buffer.from("time,v\n1,2\n")), "foreign"],
    [{ file: path.join(folder, "gone"), size: 100 }, "foreign"],
    [stored(altered), "different"],
    [nested, "unsupported"],
    [stored(smallWriter.write(twice)), "no_smaller"],
  ];
  const made = await recipes.make([...others.map(([file]) => file), good]);
  expect(made.plain.map(({ file, reason }) => [file, reason])).toEqual(others);
  expect(made.recipes.map(({ files }) => files)).toEqual([[good]]);
  expect((await recipes.make([good], [1])).plain).toEqual([{ file: good, reason: "foreign" }]);
});

test("a damaged file goes as it is, or as a recipe that gives the same damage", async () => {
  const bytes = Buffer.from(smallWriter.write(readings(20)));
  const made = await recipes.make(Array.from({ length: 200 }, () => stored(mutate(dice, bytes))));
  expect(made.plain.length + made.recipes.flatMap(({ files }) => files).length).toBe(200);
  for (const one of made.recipes) await expectRebuilt(one);
});

test.for([smallWriter, largeWriter])(
  "writer $id refuses a recipe that does not fit its declared sizes",
  async (writer) => {
    const sheet = sheetOfRows(
      { v: "integer" },
      Array.from({ length: 60_000 }, () => [7]),
    );
    const recipe = { writer: writer.id, schema: encodeSchema(sheet.fields), values: encodeValues([sheet]) };
    await expect(recipes.rebuild(recipe, [300])).rejects.toThrow("expands past its declared size");
    await expect(recipes.rebuild(recipe, [5000])).rejects.toThrow("does not come out at its declared size");
    if (writer === smallWriter) await expect(recipes.rebuild(recipe, [1e9])).rejects.toThrow("too many or too large");
  },
);

test("an unknown writer is named", async () => {
  const recipe = { writer: 9, schema: Buffer.from("[]"), values: Buffer.alloc(0) };
  await expect(recipes.rebuild(recipe, [1])).rejects.toMatchObject({ code: "unknown_writer" });
});
