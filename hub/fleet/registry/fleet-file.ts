import fs from "node:fs";
import { Fault, messageOf, parseOr } from "../../../protocol/fault.js";
import { plainText, spokeId } from "../../../protocol/names.js";
import { columnsOf } from "../../../src/table/batch.js";
import { valuesOf } from "../../../src/table/column.js";
import { readText } from "../../../src/table/formats/read.js";
import { type Labels, labels as labelsSchema } from "../../identity/registry.js";

export interface FleetRow {
  spoke_id: string;
  name?: string;
  labels: Labels;
}

const maxFileBytes = 8 << 20;
const idColumn = /^(spoke_?)?id$|^spoke$/;

/** `Home Port` and `home_port` are the same label. */
const keyOf = (heading: string): string =>
  heading
    .trim()
    .toLowerCase()
    .replace(/\s+/g, "_")
    .replace(/^spoke-/, "spoke_");

function rowOf(cells: Map<string, string>, idKey: string, refuse: (problem: string) => Fault): FleetRow {
  const spoke_id = parseOr(spokeId, cells.get(idKey) ?? "", (problem) => refuse(`the ID ${problem}`));
  if (/^(totals?|sum):?$/i.test(spoke_id)) throw refuse("this looks like a row of totals, not a spoke");
  const name = parseOr(plainText(128).optional(), cells.get("name"), (problem) => refuse(`the name ${problem}`));
  const pairs = [...cells].filter(([key]) => key !== idKey && key !== "name" && key !== "labels");
  for (const pair of cells.get("labels")?.split(/\s*[;,]\s*|\s+(?=[^\s=]+=)/) ?? []) {
    const at = pair.indexOf("=");
    if (at > 0) pairs.push([pair.slice(0, at).trim(), pair.slice(at + 1).trim()]);
    else if (pair !== "") throw refuse(`the label ${pair} is not KEY=VALUE`);
  }
  return {
    spoke_id,
    name,
    labels: parseOr(labelsSchema, Object.fromEntries(pairs), (problem) => refuse(`label ${problem}`)),
  };
}

export async function readFleetFile(file: string): Promise<FleetRow[]> {
  let bytes: Buffer;
  try {
    if (fs.statSync(file).size > maxFileBytes) throw new Error("it is larger than 8 MiB");
    bytes = fs.readFileSync(file);
  } catch (error) {
    throw new Fault(
      "usage",
      "bad_fleet_file",
      `${file} cannot be read: ${messageOf(error)}.`,
      "Name a CSV file of spokes.",
    );
  }
  return parseFleetFile(file, bytes);
}

/** Reads a list of spokes: an `id` column, perhaps `name` and `labels`, and a label for each other column. */
export async function parseFleetFile(file: string, bytes: Buffer): Promise<FleetRow[]> {
  const refuse = (problem: string, remedy = "Correct the file. Nothing has been changed."): Fault =>
    new Fault("bad_data", "bad_fleet_file", `${file}: ${problem}.`, remedy);
  // Every cell is text, so only the ID column tells the header from a title above it.
  const lines = bytes.toString().split(/\r\n?|\n/);
  const skip = lines.findIndex((line) =>
    line.split(/[,;\t|]/).some((cell) => idColumn.test(keyOf(cell.replaceAll('"', "")))),
  );
  if (skip < 0)
    throw refuse("no line names an `id` column", "Save it as UTF-8 CSV, with a header such as id,name,region.");

  const rows = new Map<string, FleetRow>();
  for await (const piece of readText([bytes], "csv", { skip }, { offset: 0, line: 0 }, () => true)) {
    const [broken] = piece.broken;
    if (broken) throw refuse(`line ${broken.line}: ${broken.reason}`);
    const columns = [...(piece.rows ? columnsOf(piece.rows.batch) : [])].map(([name, column]) => ({
      key: keyOf(name),
      values: valuesOf(column),
    }));
    const idKeys = columns.map(({ key }) => key).filter((key) => idColumn.test(key));
    if (idKeys.length > 1) throw refuse(`both ${idKeys.join(" and ")} could be the ID column`);
    for (const [index, line] of Array.from(piece.lines ?? []).entries()) {
      const cells = columns.map(({ key, values }): [string, string] => [
        key,
        String(values[index] ?? "")
          .trim()
          .normalize(),
      ]);
      const row = rowOf(new Map(cells.filter(([, text]) => text !== "")), idKeys[0] ?? "", (problem) =>
        refuse(`line ${line}: ${problem}`),
      );
      if (rows.has(row.spoke_id)) throw refuse(`line ${line}: ${row.spoke_id} is listed twice`);
      rows.set(row.spoke_id, row);
    }
  }
  if (rows.size === 0) throw refuse("it lists no spokes");
  return [...rows.values()];
}
