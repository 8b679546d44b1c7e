// Where a value is in a device, and how it is written there.

export const tables = ["holding", "input", "coil", "discrete"] as const;
export const types = ["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64", "bool"] as const;
export type Table = (typeof tables)[number];

interface Layout {
  table?: Table;
  word_order?: "big" | "little";
  byte_order?: "big" | "little";
}

interface Given extends Layout {
  address: number;
  type?: (typeof types)[number];
  bit?: number;
  scale?: number;
  offset?: number;
  unit?: string;
  unit_id?: number;
}

export interface Defaults extends Layout {
  addresses?: "from_0" | "from_1" | "modicon";
}

/** A stretch of one table: registers, or bits. `address` is as it goes on the wire. */
export interface Span {
  table: Table;
  address: number;
  count: number;
}

export type Register = Given & Span & Required<Pick<Given, "type">> & { name: string };

export const hasBits = (table: Table): boolean => table === "coil" || table === "discrete";

const modiconTables: Record<number, Table> = { 0: "coil", 1: "discrete", 3: "input", 4: "holding" };

/** `30001` and `300001` are both the first input register. */
function placeOf({ address, table }: Given, defaults: Defaults): Omit<Span, "count"> | string {
  if (defaults.addresses !== "modicon")
    return {
      table: table ?? defaults.table ?? "holding",
      address: address - (defaults.addresses === "from_1" ? 1 : 0),
    };
  const size = address > 99_999 ? 100_000 : 10_000;
  const named = modiconTables[Math.floor(address / size)];
  if (!named) return `has the address ${address}, but Modicon numbers start with 0, 1, 3 or 4`;
  if (table && table !== named) return `is in the table ${table}, but ${address} is in ${named}`;
  return { table: named, address: (address % size) - 1 };
}

/** A register with all that it left out, or what is wrong with it. `taken` gathers the columns in use. */
export function registerOf(name: string, given: Given, defaults: Defaults, taken: Set<string>): Register | string {
  const place = placeOf(given, defaults);
  if (typeof place === "string") return place;
  const { bit, type = hasBits(place.table) ? "bool" : "uint16", unit_id } = given;
  const count = Number(/\d+/.exec(type) ?? 16) / 16;
  const column = name.toLowerCase();
  if (/^(time|unit_id|_.*)$/.test(column)) return "needs another name: time, unit_id and those with _ first are taken";
  const clashes = unit_id === undefined ? [column] : [`${column}\n${unit_id}`, `${column}\nall`];
  if (clashes.some((key) => taken.has(key))) return "has the name of another register";
  taken.add(column).add(`${column}\n${unit_id ?? "all"}`);
  if (place.address < 0) return `has the address ${given.address}, but \`addresses\` says that they start at 1`;
  if (place.address + count > 65_536) return "is past the last address, 65535. For 400001, set `addresses: modicon`";
  if (hasBits(place.table) && (type !== "bool" || bit !== undefined))
    return `is in the table ${place.table}, which has only single bits, of type bool`;
  if (bit !== undefined && (bit >= count * 16 || type.startsWith("float"))) return `has no bit ${bit}, as a ${type}`;
  if ((type === "bool" || bit !== undefined) && ((given.scale ?? 1) !== 1 || given.offset))
    return "is true or false, so it takes no scale or offset";
  if (given.scale === 0) return "has a scale of 0, which would hide every reading";
  const { word_order = defaults.word_order, byte_order = defaults.byte_order } = given;
  return { ...given, ...place, name, type, count, word_order, byte_order };
}
