import path from "node:path";
import picomatch from "picomatch";
import YAML from "yaml";
import { Fault } from "../../protocol/fault.js";
import { columnsOf, typesOf } from "../table/batch.js";
import { typeOf, valuesOf } from "../table/column.js";
import { badFile } from "../table/formats/format.js";
import { readText } from "../table/formats/read.js";
import { looksLikeDate } from "../table/time.js";
import { isTemporal } from "../table/types.js";
import { type RawBatch, Typing } from "../table/typing.js";
import { Content } from "./files/content.js";
import { formatOf, liveName } from "./files/list.js";

async function firstRows(file: string): Promise<RawBatch> {
  const format = formatOf(file);
  if (format.file) {
    for await (const { rows } of (await format.file())(file, {})) if (rows) return rows;
  } else {
    const content = await Content.open(file);
    try {
      for await (const { rows } of readText(content.from(0), format.name, {}, { offset: 0, line: 0 }, () => true))
        if (rows) return rows;
    } finally {
      await content.close();
    }
  }
  throw badFile("no_rows", "It has no rows.", "Give a sample with a few rows in it.");
}

/** The first column of dates, or of Unix times under a name that says so. */
function timeColumn({ batch }: RawBatch): string | undefined {
  return [...columnsOf(batch)].find(([name, column]) => {
    const first = String(valuesOf(column).find((value) => value !== null));
    return (
      isTemporal(typeOf(column)) ||
      (looksLikeDate(first) && !/^\d+$/.test(first)) ||
      (/time|^ts$|epoch/i.test(name) && /^\d{10}/.test(first))
    );
  })?.[0];
}

/** Numbers in the sample's name are taken to vary, as dates and counters do. */
function globOf(file: string): string {
  const literal = (text: string): string => text.replace(/[*?[\]{}()!+@|\\]/g, "\\$&");
  const name = path.basename(file.endsWith(".gz") ? file : liveName(file));
  const glob = path.join(literal(path.dirname(file)), literal(name).replace(/\d[\d_T:-]*\d|\d/g, "*"));
  return picomatch.scan(glob).isGlob ? glob : file;
}

/** A pipeline that reads files like the sample, with what was found in it as comments. */
export async function draft(file: string, name: string): Promise<string> {
  const scalar = (text: string): string =>
    /^[\w/][\w/*. -]*$/.test(text) ? YAML.stringify(text, { lineWidth: 0 }).trim() : JSON.stringify(text);
  const raw = await firstRows(file).catch((error: unknown) => {
    const { kind, code, message, remedy } = Fault.from(error);
    throw new Fault(kind, code, `${file}: ${message}`, remedy);
  });
  const time = timeColumn(raw);
  const lines = ['# schedule: "*/5 * * * *"', "steps:", "  - read_files:", `      glob: ${scalar(globOf(file))}`];
  if (time !== undefined) lines.push(`      time: ${scalar(time)}`, "      # timezone: UTC");
  try {
    const types = typesOf(new Typing({ time }).apply(raw).batch).filter(
      ([column, type]) => type !== "null" && !/^(time|_nanos)$/.test(column),
    );
    if (types.length > 0)
      lines.push(
        "      # Inferred from the sample. Uncomment them to hold every file to these types.",
        "      # columns:",
      );
    lines.push(...types.map(([column, type]) => `      #   ${scalar(column)}: ${type}`));
  } catch (error) {
    const { message, remedy } = Fault.from(error);
    lines.push(`      # To settle first: ${message} ${remedy}`.replace(/\s*\n/g, " "));
  }
  return `${[...lines, "  - write:", `      table: data.${name}`].join("\n")}\n`;
}
