// Guessing belongs here, once, where a person sees it: a draft says every choice as an option.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { plural } from "../../platform/text/format.js";
import { columnsOf } from "../../table/batch.js";
import { readerOf, typeOf, unitOf } from "../../table/column.js";
import { textReader } from "../../table/convert.js";
import { withDefaults } from "../../table/formats/registry.js";
import { formatTime } from "../../table/time.js";
import { Typing } from "../../table/typing.js";
import { listFiles } from "../files/list.js";
import { type PlainFile, plainFilesOf } from "../files/unpack.js";
import { flagOf, type Options, some } from "./choices.js";
import { chooseGlob } from "./glob.js";
import { piecesOf, readSample } from "./sample.js";
import { isAlike, study } from "./study.js";

/** A sample as the draft would store it. */
export interface SampleView {
  columns: { name: string; type: string; unit?: string }[];
  rows: (string | null)[][];
  rows_out: number;
  rejected: number;
  reasons: string[];
  notes: string[];
  /** Its earliest and its latest time. */
  from?: string;
  to?: string;
  /** False if only the start of a large sample was read. */
  whole: boolean;
}

export interface Draft {
  text: string;
  format?: string;
  sample: SampleView;
  /** The first of the files that the glob matches, and how many there are. */
  files: string[];
  file_count: number;
}

const shownRows = 5;
const viewedCells = 5_000_000;

async function* plainFiles(file: string, options: Options, scratch: string): AsyncGenerator<PlainFile> {
  for await (const plain of plainFilesOf({ local: file, inside: [], options }, scratch)) {
    if (plain instanceof Fault) throw plain;
    yield plain;
  }
}

async function view(file: string, options: Options, scratch: string): Promise<SampleView> {
  const seen: SampleView = { columns: [], rows: [], rows_out: 0, rejected: 0, reasons: [], notes: [], whole: true };
  const typing = new Typing(withDefaults(options.format, options));
  const reject = (line: number | undefined, reason: string): void => {
    if (++seen.rejected <= 3) seen.reasons.push(line === undefined ? reason : `line ${line}: ${reason}`);
  };
  const badCells = new Map<string, number>();
  let [from, to]: (bigint | undefined)[] = [];
  for await (const plain of plainFiles(file, options, scratch)) {
    const spelling = { writtenAt: fs.statSync(plain.local).mtimeMs };
    for await (const { rows, lines, broken, notes = [] } of piecesOf(plain.local, plain.options)) {
      seen.whole = (seen.rows_out + seen.rejected) * Math.max(5, seen.columns.length) < viewedCells;
      if (!seen.whole) break;
      for (const { line, reason } of broken) reject(line, reason);
      const typed = rows && typing.apply(rows, spelling);
      seen.notes = [...new Set([...seen.notes, ...notes, ...(typed?.notes ?? [])])].slice(0, 10);
      if (!typed) continue;
      for (const [name, count] of typed.badCells) badCells.set(name, (badCells.get(name) ?? 0) + count);
      const columns = columnsOf(typed.batch);
      if (seen.rows.length === 0)
        seen.columns = [...columns].map(([name, column]) => ({ name, type: typeOf(column), unit: unitOf(column) }));
      const readers = seen.columns.map(({ name }) => columns.get(name)).map((column) => column && textReader(column));
      const time = columns.get("time");
      const timeAt =
        time && typeOf(time) === "timestamp" ? (readerOf(time) as (row: number) => bigint | null) : () => null;
      for (let row = 0; row < typed.batch.numRows; row++) {
        const reason = typed.reasons.get(row);
        if (reason !== undefined) reject(lines?.[row], reason);
        else if (++seen.rows_out <= shownRows) seen.rows.push(readers.map((read) => read?.(row) ?? null));
        const at = reason === undefined ? timeAt(row) : null;
        if (at !== null && (from === undefined || at < from)) from = at;
        if (at !== null && (to === undefined || at > to)) to = at;
      }
    }
    if (!seen.whole) break;
  }
  if (seen.rows_out === 0) {
    const message = `None of its rows can be stored: ${seen.reasons[0]}.`;
    throw new Fault(
      "bad_data",
      "no_rows",
      message,
      "Say how to read it, with options such as `time` and `time_format`.",
    );
  }
  for (const [name, count] of [...badCells].slice(0, 10))
    seen.notes.push(`${name} has ${plural(count, "bad cell")}, stored as null with the text in _bad_cells.`);
  const yearOf = (micros: bigint): number => new Date(Number(micros / 1000n)).getUTCFullYear();
  const odd = [from, to]
    .flatMap((at) => (at === undefined ? [] : yearOf(at)))
    .find((year) => year < 1980 || year > new Date().getUTCFullYear() + 1);
  if (odd !== undefined)
    seen.notes.push(`It has times in the year ${odd}. If that is wrong, check \`time\` and \`time_format\`.`);
  const [first, last] = [from, to].map((micros) => (micros === undefined ? undefined : formatTime(micros * 1000n)));
  return { ...seen, from: first, to: last };
}

async function make(file: string, name: string, given: Options, scratch: string): Promise<Draft> {
  const { choices, names } = await study(file, given, scratch);
  const { options } = choices;
  const sample = await view(file, options, scratch);
  const hasSameColumns = async (other: string): Promise<boolean> => {
    for await (const plain of plainFiles(other, options, scratch)) {
      const { texts, broken } = await readSample(plain.local, plain.options, 1);
      // A file that has only its header so far says nothing, and a format of lines has the columns of each line.
      return texts.size === 0 ? broken.length === 0 : options.format === "nmea" || isAlike([...texts.keys()], names);
    }
    return true;
  };
  const glob = given.glob ?? (await chooseGlob(file, (other) => hasSameColumns(other).catch(() => false)));
  const files = (await listFiles(glob, path.dirname(file), true)).map((listed) => listed.path);
  const matches = `It matches ${plural(files.length, "file")} now: ${some(files.map((other) => path.basename(other)))}.`;
  choices.set("glob", glob, glob.includes("+([0-9])") ? `+([0-9]) stands for any number. ${matches}` : matches);
  const reading = choices.toYaml().map((line) => `      ${line}`);
  const lines = [
    '# schedule: "*/5 * * * *"',
    "steps:",
    "  - read_files:",
    ...reading,
    "  - write:",
    `      table: data.${name}`,
  ];
  return {
    text: `${lines.join("\n")}\n`,
    format: options.format,
    sample,
    files: files.slice(0, 100),
    file_count: files.length,
  };
}

/** A pipeline that reads files like the sample. `given` are the options that the user has settled. */
export async function draft(file: string, name: string, given: Options = {}): Promise<Draft> {
  const scratch = await fs.promises.mkdtemp(path.join(os.tmpdir(), "hubward-draft-"));
  try {
    return await make(file, name, given, scratch);
  } catch (error) {
    // The readers' remedies name options, which are flags here.
    const { kind, code, message, remedy, details } = Fault.from(error);
    const flags = remedy.replace(/`([a-z_]+)`|\b(time_format|timezone)(?= to|,|\.)/g, (_, quoted, bare) =>
      flagOf(quoted ?? bare),
    );
    throw new Fault(kind, code, `${file}: ${message}`, details.question ? remedy : flags, { details });
  } finally {
    await fs.promises.rm(scratch, { recursive: true, force: true });
  }
}
