// Where a table's header and rows are, and how its fields are set apart.

import { Fault } from "../../../protocol/fault.js";
import { plural } from "../../platform/text/format.js";
import { HeaderFinder } from "../../table/formats/csv/find-header.js";
import { type Header, readHeader } from "../../table/formats/csv/header.js";
import { CsvRecords } from "../../table/formats/csv/split.js";
import type { HeaderRow } from "../../table/formats/format.js";
import { withDefaults } from "../../table/formats/registry.js";
import type { Choices } from "./choices.js";
import { type Head, readSample } from "./sample.js";

function headerOf({ bytes, isWhole }: Head, choices: Choices): Header | undefined {
  const { format, delimiter = format === "tsv" ? "\t" : undefined } = choices.options;
  const read = (): Header | undefined =>
    readHeader(bytes, isWhole, withDefaults(format, { ...choices.options, delimiter }));
  try {
    return read();
  } catch (error) {
    const { code, details } = Fault.from(error);
    if (code !== "no_header") throw error;
    const names = Array.from({ length: Number(details.columns) }, (_, index) => `column_${index + 1}`);
    choices.set("header", names, "The file has no header. Give the columns better names here, and below.");
    if (details.skip) choices.set("skip", Number(details.skip), "The lines above the first row.");
    return read();
  }
}

/** The line above the names may hold their units, or be part of them, as `Pump 1,,Pump 2,` is above `flow,head,flow,head`. */
function rowAbove({ bytes }: Head, { layout, rows, skip, passed }: Header): HeaderRow[] {
  const line = bytes.toString("utf8", 0, 65_536).split(/\r\n?|\n/)[skip - 1] ?? "";
  const records = new CsvRecords(Buffer.from(line), { delimiter: layout.delimiter }, true);
  if (!passed.includes(line) || records.count === 0 || records.width(0) < layout.names.length - 1) return [];
  const finder = new HeaderFinder({ records, filled: [0], width: records.width(0), votes: 1 });
  if (finder.isUnits(0)) return rows.includes("units") || records.width(0) < layout.names.length ? [] : ["units"];
  const repeats = layout.names.some((name) => layout.names.includes(`${name}_2`));
  return repeats && !finder.isRow(0) && new Set(finder.cells(0).filter(Boolean)).size > 1 ? ["names"] : [];
}

/** A line that a power cut ended is short too, so only a habit counts. */
async function chooseRaggedRows(file: string, choices: Choices): Promise<void> {
  const { broken, rows, pieces } = await readSample(file, choices.options);
  const ragged = broken.flatMap(({ line = 0, reason }) => {
    const [, count, width] = /has (\d+) fields?, and the header has (\d+)/.exec(reason) ?? [];
    return count ? { line, count: Number(count), more: Number(count) - Number(width) } : [];
  });
  const short = ragged.filter(({ count, more }) => more < 0 && count > 1);
  const long = ragged.filter(({ more }) => more > 0);
  const isHabit = (some: unknown[]): boolean => some.length > 1 || (some.length === 1 && rows <= 1);
  // In aligned columns the missing field could be any of them.
  if (isHabit(short) && choices.options.delimiter !== "spaces")
    choices.set(
      "short_rows",
      true,
      `${plural(short.length, "row leaves", "rows leave")} out the last fields, which become null.`,
    );
  // A delimiter inside a value makes a row long too, but here and there, or from the first row on.
  const lastFitting = Array.from(pieces.findLast((piece) => piece.rows)?.lines ?? []).at(-1) ?? Infinity;
  const [first] = long;
  if (first && isHabit(long) && first.line > lastFitting && choices.options.delimiter !== "spaces")
    choices.set(
      "long_rows",
      true,
      `From line ${first.line} on, rows have more fields than the header. They are kept as column_N.`,
    );
}

/** Returns the lines around the header, which may name the time zone. */
export async function chooseLayout(file: string, head: Head, choices: Choices): Promise<string[]> {
  const lines = head.bytes.toString("utf8", 0, 65_536).split(/\r\n?|\n/);
  let header = headerOf(head, choices);
  if (!header) return [];
  // `#1` or `#N/A` at the start of a row is a value.
  const isComment = (line: string, at: number): boolean =>
    (at < (header?.lines ?? 0) ? /^#(?![,;\t|])/ : /^#[ #]/).test(line);
  if (lines.some(isComment)) {
    choices.set("comment", "#", "A line that starts with this is no row.");
    header = headerOf(head, choices) ?? header;
  }
  const { layout, rows, skip, passed } = header;
  if (choices.options.delimiter === undefined && choices.options.format !== "toa5" && layout.names.length > 1)
    choices.set("delimiter", layout.delimiter, "It splits the lines most evenly.");
  if (!choices.options.header) {
    const above = choices.given.skip === undefined && !choices.given.header_rows ? rowAbove(head, header) : [];
    const top = skip - above.length;
    if (top > 0) choices.set("skip", top, `The lines above the header, which starts on line ${top + 1}.`);
    // Database shells rule a line under the names.
    const below: HeaderRow[] = /^[\s+|-]*--[\s+|-]*$/.test(lines[header.lines]?.slice(0, 500) ?? "") ? ["other"] : [];
    choices.set(
      "header_rows",
      [...above, ...rows, ...below],
      "What each line of the header holds: names, units or other.",
    );
  }
  await chooseRaggedRows(file, choices);
  return passed;
}
