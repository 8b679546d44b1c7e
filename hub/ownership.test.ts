import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const hub = path.dirname(fileURLToPath(import.meta.url));
const sources = fs
  .readdirSync(hub, { recursive: true, encoding: "utf8" })
  .filter((file) => /(?<!\.test)\.tsx?$/.test(file))
  .map((file) => ({ file, folder: file.split(path.sep)[0], text: fs.readFileSync(path.join(hub, file), "utf8") }));

const namesIn = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1] ?? match[2]);
const created = /(?:createTable|inEpoch)\("(\w+)"/g;
// Kysely's builders, and SQL that is written out.
const used =
  /(?:From|Into|Join|Table|(?<!events)\.on)\(\s*"(\w+)|(?:sql(?:<[^`]*>)?`[^`]*?|"SELECT [^"]*?)\b(?:from|join|into|update) (\w+)/gi;

test("only the folder that creates a table of the state names it in a statement", () => {
  const owners = new Map(sources.flatMap(({ folder, text }) => namesIn(text, created).map((name) => [name, folder])));
  for (const table of ["artifacts", "epochs", "entries", "gaps"]) expect(owners.get(table)).toBe("records");

  const uses = sources.flatMap(({ text, ...source }) => namesIn(text, used).map((table) => ({ ...source, table })));
  expect(uses.filter(({ table }) => table === "artifacts").length).toBeGreaterThan(10);
  const foreign = uses.filter(({ table, folder }) => owners.has(table) && owners.get(table) !== folder);
  expect(foreign.map(({ file, table }) => `${file}: ${table}`)).toEqual([]);
});
