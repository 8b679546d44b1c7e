// A workbook's sheets as CSV, so that titles, headers, types and growth are dealt with as for any other table.
import picomatch from "picomatch";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { driver } from "../../platform/driver.js";
import { zipMembers } from "./archive.js";
import { badFile, maxColumns, type Unpacker } from "./format.js";

/** The library holds a whole workbook in memory, with room for every cell up to the last one. */
const maxXmlBytes = 64 * 2 ** 20;
const maxCells = 4_000_000;

async function checkSize(file: string): Promise<void> {
  let cells = 0;
  for await (const member of zipMembers(file, maxXmlBytes)) {
    let [rows, columns, tail] = [0, 0, ""];
    for await (const chunk of await member.chunks()) {
      if (!member.name.endsWith(".xml")) continue;
      const text = tail + chunk.toString("latin1");
      for (const [, letters = "", row] of text.matchAll(/\sr=["']([A-Z]*)(\d+)["']/g)) {
        rows = Math.max(rows, Number(row));
        columns = Math.max(
          columns,
          [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0),
        );
      }
      tail = text.slice(-32);
    }
    cells += rows * Math.max(1, columns);
    if (cells > maxCells || columns > maxColumns) {
      const message = `Its sheets reach over more than ${maxCells} cells, or ${maxColumns} columns.`;
      throw badFile("too_wide", message, "Save the sheet as CSV, which has no such limit.");
    }
  }
}

function textOf(cell: unknown): string {
  if (cell === null || cell === undefined) return "";
  if (typeof cell === "string") return `"${cell.replaceAll('"', '""')}"`;
  if (!(cell instanceof Date)) return String(cell);
  // A time is stored as a fraction of a day, and the library rounds it down.
  const ms = cell.getTime() + (cell.getUTCMilliseconds() % 10 === 9 ? 1 : 0);
  const [date = "", clock = ""] = new Date(ms)
    .toISOString()
    .replace(/(\.000)?Z/, "")
    .split("T");
  // A time of day alone is stored on the calendar's first day.
  if (date < "1900-01-01" || date === "1904-01-01") return clock;
  return clock === "00:00:00" ? date : `${date} ${clock}`;
}

export const sheetsOf: Unpacker = async function* (file, { sheet: wanted }) {
  const { default: readWorkbook } = await driver("read-excel-file", import("read-excel-file/node"));
  const all = await checkSize(file)
    .then(() => readWorkbook(file, { trim: false }))
    .catch((error: unknown) => {
      if (error instanceof Fault && error.code !== "bad_archive") throw error;
      const message = `It is not an xlsx workbook that can be read (${messageOf(error).slice(0, 200)})`;
      throw badFile("bad_workbook", message, "Save it again as xlsx, with no password.");
    });
  const filled = all.filter(({ data }) => data.some((row) => row.some((cell) => cell !== null)));
  const names = filled.map(({ sheet }) => sheet);
  const matches = (name: string): boolean =>
    wanted === undefined || name === wanted || picomatch.isMatch(name, wanted, { nocase: true });
  if (wanted === undefined ? filled.length > 1 : !all.some(({ sheet }) => matches(sheet))) {
    const message = `It has ${wanted === undefined ? "" : `no sheet ${wanted}, only `}the sheets ${names.join(", ")}.`;
    throw new Fault("bad_data", "which_sheet", message, 'Set `sheet` to one of them, or to "*" for all.', {
      details: { sheets: names },
    });
  }
  for (const { sheet, data } of filled.filter((one) => matches(one.sheet))) {
    const chunks = async (): Promise<Buffer[]> => [
      Buffer.from(data.map((row) => `${row.map(textOf).join(",")}\n`).join("")),
    ];
    yield { name: sheet, as: { format: "csv", delimiter: "," }, chunks };
  }
};
