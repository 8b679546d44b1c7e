import { expect, test } from "vitest";
import { typesOf } from "../batch.js";
import { Write } from "../rows/write.js";
import { TimeParser } from "../time.js";
import { Typing } from "../typing.js";
import { defineFormat } from "./format.js";
import { messageParser } from "./message.js";
import { readText } from "./read.js";
import { formatOfExtension, registerFormat } from "./registry.js";

registerFormat(
  defineFormat({
    name: "scale",
    extensions: ["kg"],
    line: async () => (text) => {
      if (!text.endsWith("kg")) throw new Error("it has no weight");
      return { kg: Number.parseFloat(text), count: 1n };
    },
  }),
);
const bytes = Buffer.from("12 kg\r\noverload\n13 kg\n");
const types = [
  ["kg", "double"],
  ["count", "integer"],
];

test("a format with only a line parser reads files", async () => {
  const { value } = await readText(
    [bytes],
    formatOfExtension("KG").name,
    {},
    { offset: 0, line: 0 },
    () => true,
  ).next();
  expect(typesOf(new Typing({}).apply(value.rows).batch)).toEqual(types);
  expect(value.broken).toEqual([{ line: 2, text: "overload", reason: "it has no weight" }]);
});

test("and messages, with the same types", async () => {
  const write = new Write("db", { max_tables: 1, max_columns: 9 }, 0);
  (await messageParser("scale"))(bytes, write, { table: "t", times: new TimeParser() });
  expect(write.finish()[0].columns.map(({ name, type }) => [name, type])).toEqual([["time", "timestamp"], ...types]);
  expect(write.rejections).toEqual([{ line: 2, reason: "it has no weight" }]);
});

test("a format needs a parser, and a name of its own", () => {
  expect(() => defineFormat({ name: "empty" })).toThrow("not well defined");
  expect(() => registerFormat(defineFormat({ name: "csv", line: async () => () => ({}) }))).toThrow("two formats");
});
