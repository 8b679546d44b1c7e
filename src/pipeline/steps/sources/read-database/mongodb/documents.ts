// Documents as rows: a column for each field, in the type that the field mostly has, and other values beside it.
import { isUtf8 } from "node:buffer";
import { type Batch, batchOf } from "../../../../../table/batch.js";
import { type Column, columnOf } from "../../../../../table/column.js";
import { besideName } from "../../../../../table/rows/assemble.js";
import { decimalType, isDecimal, maxDigits, type Type, type Value } from "../../../../../table/types.js";
import type { StepState } from "../../../../step.js";
import type { ReadOptions } from "../definition.js";
import { decimalOf, type Element, elementAt, integerOf } from "./bson.js";
import { dateRange, decimalText, jsonOf, objectJson } from "./json.js";

/** A decimal's value is its element's bytes, until its column has a scale. */
type Cell = { row: number; type: Type; value: NonNullable<Value> };

/** Fields with made-up names, such as one for each user, must not widen the table without end. */
const maxFields = 1000;
const moreFields = "_more_fields";
const [maxBytes, maxCells] = [4 * 2 ** 20, 500_000];
const anyDecimal = decimalType(0);
const fieldsKey = "fields";

function typed(element: Element): [Type, NonNullable<Value>] {
  const { kind, bytes } = element;
  if (kind === "int" || kind === "long") return ["integer", integerOf(element)];
  if (kind === "double") return ["double", bytes.readDoubleLE()];
  if (kind === "decimal") return [anyDecimal, bytes];
  if (kind === "bool") return ["boolean", bytes[0] === 1];
  if (kind === "objectId") return ["text", bytes.toString("hex")];
  if (kind === "string") return [isUtf8(bytes.subarray(4, -1)) ? "text" : "binary", bytes.subarray(4, -1)];
  if (kind === "binData" && bytes[4] === 0) return ["binary", bytes.subarray(5)];
  if (kind === "binData" && bytes[4] === 4 && bytes.length === 21)
    return ["text", bytes.toString("hex", 5).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")];
  const ms = kind === "date" ? bytes.readBigInt64LE() : undefined;
  if (ms !== undefined && ms >= dateRange[0] && ms <= dateRange[1]) return ["timestamp", ms * 1000n];
  return ["text", jsonOf(element)];
}

const isSafe = ({ type, value }: Cell): boolean => type === "integer" && Number.isSafeInteger(Number(value));

/** Applications write 20 as an integer and 20.5 as a double, so a column of integers widens. */
function mainType(cells: Cell[], known: Type): Type {
  const counts = new Map<Type, number>();
  for (const { type } of cells) counts.set(type, (counts.get(type) ?? 0) + 1);
  const count = (type: Type): number => counts.get(type) ?? 0;
  const numbers: Type[] = ["integer", "double", anyDecimal];
  // Text loses a draw.
  const votes = (type: Type): number =>
    (numbers.includes(type) ? numbers : [type]).reduce((sum, one) => sum + count(one), type === "text" ? -0.5 : 0);
  const [most = "null"] = [...counts.keys()].sort((a, b) => votes(b) - votes(a) || count(b) - count(a));
  const main = known === "null" ? most : known;
  if (main !== "integer") return main;
  if (count(anyDecimal) > count("double")) return anyDecimal;
  const huge = count("integer") - cells.filter(isSafe).length;
  return count("double") > 0 && count("double") >= huge ? "double" : main;
}

/** Gives decimals and integers the scale that holds the most of them. The rest become text. */
function scale(cells: Cell[]): void {
  const fitting: number[] = Array(maxDigits + 1).fill(0);
  const numbers = cells.map(({ value }) => {
    const number = typeof value === "bigint" ? { digits: value, exponent: 0 } : decimalOf(value as Buffer);
    if (typeof number === "string") return undefined;
    const width = String(number.digits).replace(/^-|^0$/g, "").length;
    const [least, most] = [Math.max(0, -number.exponent), Math.min(maxDigits, maxDigits - width - number.exponent)];
    // In a draw, the numbers with the most digits lose.
    const weight = 1000 + most - least;
    for (let places = least; places <= most; places++) fitting[places] = (fitting[places] as number) + weight;
    return { ...number, least, most };
  });
  const places = fitting.indexOf(Math.max(...fitting));
  for (const [index, cell] of cells.entries()) {
    const number = numbers[index];
    const fits = number && number.least <= places && places <= number.most;
    cell.type = fits ? decimalType(places) : "text";
    if (fits) cell.value = number.digits * 10n ** BigInt(places + number.exponent);
    else cell.value = typeof cell.value === "bigint" ? `${cell.value}` : decimalText(cell.value as Buffer);
  }
}

/** The field's own column, and then one for each other type among its values. */
function columnsOfField(cells: Cell[], main: Type, length: number): [Type, Column][] {
  if (main === "double")
    for (const cell of cells.filter(isSafe)) Object.assign(cell, { type: "double", value: Number(cell.value) });
  const exact = cells.filter(({ type }) => type === anyDecimal || (main === anyDecimal && type === "integer"));
  if (exact.length > 0) scale(exact);
  const own = main === anyDecimal ? (exact.find(({ type }) => isDecimal(type))?.type ?? main) : main;
  const columns = new Map<Type, Value[]>([[own, Array(length).fill(null)]]);
  for (const { row, type, value } of cells) {
    if (!columns.has(type)) columns.set(type, Array(length).fill(null));
    (columns.get(type) as Value[])[row] = value;
  }
  return [...columns].map(([type, values]) => [type, columnOf(type, values)]);
}

/** Gathers documents into batches. Each has every field seen so far, and a field keeps its type from run to run. */
export class Documents {
  readonly #types: Map<string, Type>;
  readonly #cells = new Map<string, Cell[]>();
  #count = 0;
  #bytes = 0;

  constructor(
    private readonly options: Pick<ReadOptions, "columns" | "time">,
    private readonly state: Pick<StepState, "get" | "set">,
  ) {
    const known = new Map(state.get<[string, Type][]>(fieldsKey));
    const names = options.columns ?? ["_id", ...known.keys(), ...(options.time === undefined ? [] : [options.time])];
    this.#types = new Map(names.map((name) => [name, known.get(name) ?? "null"]));
  }

  /** The fields that the options name, and that have had no value yet. */
  get unseen(): string[] {
    const { columns, time } = this.options;
    return [columns ?? time ?? []].flat().filter((name) => this.#types.get(name) === "null");
  }

  /** True once the batch is full. */
  add(document: Element[]): boolean {
    const { columns, time } = this.options;
    const pick = (name: string): Element[] => {
      const element = elementAt(document, name);
      return element ? [{ ...element, name }] : [];
    };
    const elements = columns?.flatMap(pick) ?? (time?.includes(".") ? [...document, ...pick(time)] : document);
    const hasRoom = this.#types.size + elements.filter(({ name }) => !this.#types.has(name)).length <= maxFields;
    const [seen, more] = [new Set<string>(), [] as Element[]];
    for (const element of elements) {
      const { name, kind, bytes } = element;
      this.#bytes += 64 + bytes.length;
      if (name === "" || name === moreFields || seen.has(name) || !(hasRoom || this.#types.has(name)))
        more.push(element);
      else this.#put(name, kind === "null" || kind === "undefined" ? undefined : typed(element));
      seen.add(name);
    }
    if (more.length > 0) this.#put(moreFields, ["text", objectJson(more)]);
    return ++this.#count * this.#types.size > maxCells || this.#bytes > maxBytes;
  }

  take(): Batch {
    const taken = new Set([...this.#types.keys()].map((name) => name.toLowerCase()));
    const spelled = new Set<string>();
    const columns = [...this.#types].flatMap(([field, known]) => {
      const cells = this.#cells.get(field) ?? [];
      const main = mainType(cells, known);
      this.#types.set(field, main);
      // SQL cannot tell `Temp` from `temp`.
      let name = field;
      for (let copy = 2; spelled.has(field.toLowerCase()) && taken.has(name.toLowerCase()); copy++)
        name = `${field}_${copy}`;
      for (const names of [spelled, taken]) names.add(name.toLowerCase());
      return columnsOfField(cells, main, this.#count).map(
        ([type, column], index) => [index === 0 ? name : besideName(name, type, taken), column] as const,
      );
    });
    if (this.#count > 0) this.state.set(fieldsKey, [...this.#types]);
    this.#cells.clear();
    [this.#count, this.#bytes] = [0, 0];
    return batchOf(columns);
  }

  #put(name: string, cell?: [Type, NonNullable<Value>]): void {
    if (!this.#types.has(name)) this.#types.set(name, "null");
    if (!this.#cells.has(name)) this.#cells.set(name, []);
    if (cell) this.#cells.get(name)?.push({ row: this.#count, type: cell[0], value: cell[1] });
  }
}
