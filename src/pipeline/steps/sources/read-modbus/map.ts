// A register map: a CSV file with a row for each register, most often copied from a device's manual.
import fs from "node:fs";
import { Fault, messageOf, parseOr } from "../../../../../protocol/fault.js";
import { CsvRecords } from "../../../../table/formats/csv/split.js";
import { markOf, plainNumber } from "../../../../table/numbers.js";
import { type ModbusOptions, registerOptions } from "./options.js";
import { type Register, registerOf, tables, types } from "./registers.js";

const mostBytes = 1 << 20;

/** Each field's headings, with only their letters and digits. Of two that a file has, the earlier pattern wins. */
const headings = {
  name: [/^name$/, /^(tag|variable|signal|point|parameter|register)name$|^(tag|variable|signal|point|parameter)$/],
  address: [/^addr(ess)?$/, /^(modbus|register|reg|start)addr(ess)?$/, /^reg(ister)?(no|number)?$/],
  table: [/^(table|area|(register|object)type|function(code)?|fc)$/],
  type: [/^data(type|format)$/, /^type$/, /^format$/],
  bit: [/^bit(no|number|index)?$/],
  scale: [/^(scal(e|ing)(factor)?|factor|multiplier)$/, /^resolution$/],
  offset: [/^offset$/],
  word_order: [/^wordorder$/],
  byte_order: [/^byteorder$/],
  unit: [/^((eng|engineering)?units?|uom|unitofmeasure)$/],
  unit_id: [/^((unit|slave|device|server)(id|address)|slave)$/],
};
type Field = keyof typeof headings;
/** Passing over one of these would give wrong values, and makers differ on what they mean. */
const unclear =
  /^(gain|divi[sd][oe]r|decimal(s|places)|sf|exponent|endian(n?ess)?|order|(word|byte)?swap|(un)?signed|(bit)?mask)$/;

/** Other words for the values, with only their letters and digits. `int` and `long` are not here: their size varies. */
const spellings: Record<string, Record<string, RegExp>> = {
  table: {
    holding: /^(holding(registers?)?|hr|4x+|(fc|0x)?0?3)$/,
    input: /^(input(registers?)?|ir|3x+|(fc|0x)?0?4)$/,
    coil: /^(coils?|0x+|(fc|0x)?0?1)$/,
    discrete: /^(discrete(inputs?)?|di|1x+|(fc|0x)?0?2)$/,
  },
  type: {
    int16: /^([is]16|sint16|short)$/,
    uint16: /^(u16|ushort|word)$/,
    int32: /^([is]32|sint32|dint)$/,
    uint32: /^(u32|udint|dword)$/,
    int64: /^([is]64|sint64|lint)$/,
    uint64: /^(u64|ulint|lword)$/,
    float32: /^(f32|float|real)$/,
    float64: /^(f64|double|lreal)$/,
    bool: /^(boolean|bit)$/,
  },
  word_order: { big: /^(bigendian|highfirst)$/, little: /^(littleendian|lowfirst)$/ },
  byte_order: { big: /^(bigendian|highfirst)$/, little: /^(littleendian|lowfirst)$/ },
};
const choices: Record<string, readonly string[]> = { table: tables, type: types };

const bare = (text: string): string => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
/** `Address (dec)` is `address`. */
const keyOf = (heading: string): string => bare(heading.replace(/[([].*[)\]]/, ""));

interface Row {
  line: number;
  cells: string[];
}

type Refuse = (problem: string, remedy?: string) => Fault;

function columnsIn(header: string[]): Map<Field, number[]> {
  const matching = (pattern: RegExp): number[] => header.flatMap((text, at) => (pattern.test(keyOf(text)) ? at : []));
  return new Map(
    Object.entries(headings).flatMap(([field, patterns]) => {
      const found = patterns.map(matching).find((all) => all.length > 0);
      return found ? [[field as Field, found]] : [];
    }),
  );
}

/** The header, and the rows below it. Every cell is text, so only the headings tell the header from a title. */
function tableIn(text: string, refuse: Refuse): [Row, ...Row[]] {
  for (const delimiter of [",", ";", "\t", "|"]) {
    const records = new CsvRecords(Buffer.from(text), { delimiter, padded: true }, true, Infinity, "#");
    const rows = Array.from({ length: records.count }, (_, record) => ({
      line: (records.lines[record] as number) + 1,
      cells: records.cells(record).map((cell) => cell.trim().normalize()),
    }));
    const at = rows.findIndex(({ cells }) => (["name", "address"] as const).every((one) => columnsIn(cells).has(one)));
    const header = rows[at];
    if (!header) continue;
    if (records.openQuote)
      throw refuse(`a quote opens on line ${(records.lines[records.count] as number) + 1} and never closes`);
    const isRow = ({ cells }: Row): boolean => cells.some(Boolean) && cells.join() !== header.cells.join();
    return [header, ...rows.slice(at + 1).filter(isRow)];
  }
  throw refuse(
    "no line has the headings `name` and `address`",
    "Start it with a line such as name,address,type,scale,unit.",
  );
}

/** `mark` is the decimal mark that the file's other numbers prove. */
function valueIn(field: Field, text: string, mark: "." | "," | undefined, refuse: Refuse): unknown {
  const words = spellings[field];
  if (words) {
    const found = Object.entries(words).find(([word, others]) => word === bare(text) || others.test(bare(text)));
    if (found) return found[0];
    throw refuse(`the ${field} ${text} is not one of ${(choices[field] ?? Object.keys(words)).join(", ")}`);
  }
  if (field === "unit") return text;
  if (field === "scale" || field === "offset") {
    const own = markOf(text);
    if (own === "either" && !mark)
      throw refuse(
        `the ${field} ${text} could have a decimal mark or a thousands mark`,
        "Write it without the mark, or with more or fewer decimal places.",
      );
    const number = plainNumber(text, own === "either" ? mark : own);
    if (!Number.isFinite(Number(number))) throw refuse(`the ${field} ${text} is not a number such as 0.1`);
    return Number(number);
  }
  if (/^(\d+|0x[\da-f]+)$/i.test(text)) return Number(text);
  // A point is not taken for a thousands mark, since manuals write a bit as 40001.3.
  if (/^\d{1,3}[,'’\s]\d{3}$/.test(text)) return Number(text.replace(/\D/, ""));
  throw refuse(`the ${field} ${text} is not a whole number such as 100 or 0x64`);
}

function readText(file: string, encoding: string | undefined, refuse: Refuse): string {
  let bytes: Buffer;
  try {
    const stat = fs.statSync(file);
    if (!stat.isFile() || stat.size > mostBytes) throw new Error("it is not a file of at most 1 MiB");
    bytes = fs.readFileSync(file);
  } catch (error) {
    throw refuse(messageOf(error), "Put the map there, or correct `map`.");
  }
  const marked = { fffe: "utf-16le", feff: "utf-16be", efbb: "utf-8" }[bytes.toString("hex", 0, 2)];
  try {
    return new TextDecoder(marked ?? encoding, { fatal: true }).decode(bytes);
  } catch {
    throw refuse(
      `it is not ${encoding ?? "UTF-8"} text`,
      "Save it as CSV UTF-8, or set `encoding`, such as windows-1252.",
    );
  }
}

/** Refuses a map whose numbers seem to mean something else than they would be taken for. */
function checkMeaning(given: Record<string, unknown>[], { addresses }: ModbusOptions, refuse: Refuse): void {
  const modicon = given.find(({ address }) => /^[34]0\d{3,4}$/.test(String(address)));
  if (modicon && !addresses)
    throw refuse(
      `the address ${modicon.address} may be a Modicon number, where 40001 is holding register 0`,
      "Set `addresses` to modicon, from_0 or from_1.",
    );
  const shifts = new Set(given.map(({ address, offset }) => (Number(address) - Number(offset)) % 10_000));
  if (shifts.size === 1 && (shifts.has(0) || shifts.has(1)) && given.some(({ offset }) => offset))
    throw refuse("its offsets are addresses, and would be added to the readings", "Give that column another heading.");
  const units = given.flatMap(({ unit }) => unit ?? []);
  if (units.length === given.length && units.every((unit) => /^\d+$/.test(String(unit))))
    throw refuse(
      "its units are numbers, and `unit` is for units of measure",
      "For devices' numbers, use the heading unit_id.",
    );
}

/** `taken` has the columns that are in use already. */
export function readMap(file: string, options: ModbusOptions, taken: Set<string>): Register[] {
  const refuse: Refuse = (problem, remedy = "Correct the file.") =>
    new Fault("bad_data", "bad_register_map", `${options.map}: ${problem}.`, remedy);
  const [{ cells: header }, ...below] = tableIn(readText(file, options.encoding, refuse), refuse);
  const odd = header.find((heading) => unclear.test(keyOf(heading)));
  if (odd)
    throw refuse(
      `the column ${odd} has no one meaning`,
      "Say it in the columns scale, type, bit or word_order, and take that one out.",
    );
  const columns = new Map<Field, number>();
  for (const [field, [first = 0, second]] of columnsIn(header)) {
    if (second !== undefined)
      throw refuse(
        `both ${header[first]} and ${header[second]} could be the ${field}`,
        "Give one of them another heading.",
      );
    columns.set(field, first);
  }
  const cellOf = ({ cells }: Row, field: Field): string =>
    (cells[columns.get(field) ?? -1] ?? "").replace(/^([-–—]|n\/a)$/i, "");
  const isHex = /hex/i.test(header[columns.get("address") ?? -1] ?? "");
  // A section's title or a note has only one cell, and that is no address.
  const rows = below.filter((row) => row.cells.filter(Boolean).length > 1 || /^\d+$|^0x/.test(row.cells.join("")));
  if (rows.length === 0) throw refuse("it lists no registers");
  const marks = rows.flatMap((row) => [markOf(cellOf(row, "scale")), markOf(cellOf(row, "offset"))]);
  const proven = ([".", ","] as const).filter((one) => marks.includes(one));
  const onLine =
    ({ line }: Row): Refuse =>
    (problem, remedy) =>
      refuse(`line ${line}: ${problem}`, remedy);
  const schema = registerOptions();
  const given = rows.map((row) => {
    if (row.cells.slice(header.findLastIndex(Boolean) + 1).some(Boolean))
      throw onLine(row)("it has more fields than the header", "Put quotes around a field that has a comma.");
    for (const field of ["name", "address"] as const) if (!cellOf(row, field)) throw onLine(row)(`it has no ${field}`);
    const isSum = row === rows.at(-1) && /^(totals?|sum):?$/i.test(cellOf(row, "name")) && !cellOf(row, "type");
    if (isSum) throw onLine(row)("this looks like a row of totals", "Take it out, or give the register a type.");
    const values = [...columns.keys()].flatMap((field) => {
      const cell = cellOf(row, field);
      const text = field === "address" && isHex ? cell.replace(/^(?:0x)?([\da-f]+)h?$/i, "0x$1") : cell;
      if (field === "name" || text === "") return [];
      return [[field, valueIn(field, text, proven.length === 1 ? proven[0] : undefined, onLine(row))]];
    });
    return parseOr(schema, Object.fromEntries(values), onLine(row));
  });
  checkMeaning(given, options, refuse);
  return rows.map((row, at) => {
    const name = cellOf(row, "name").replace(/\s+/g, " ");
    const register = registerOf(name, given[at] as (typeof given)[number], options, taken);
    if (typeof register === "string") throw onLine(row)(`${name} ${register}`);
    return register;
  });
}
