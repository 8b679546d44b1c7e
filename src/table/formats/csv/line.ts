import type { LineParser } from "../format.js";
import { CsvRecords } from "./split.js";

/** One line of CSV by itself, as an instrument sends it. `header` names its fields. */
export const csvLine: LineParser = (text, { options: { header = [], delimiter = "," } }) => {
  const records = new CsvRecords(Buffer.from(text), { delimiter }, true);
  if (records.openQuote || records.misquoted.size > 0) throw new Error("its quotes do not match");
  const fields = records.cells(0).map((field) => field.trim());
  if (fields.length !== header.length)
    throw new Error(`it has ${fields.length} fields, and the header ${header.length}`);
  // An instrument may name its columns each time that it starts.
  if (fields.every((field, at) => field.toLowerCase() === header[at]?.toLowerCase())) return undefined;
  return Object.fromEntries(header.map((name, at) => [name, fields[at] || null]));
};
