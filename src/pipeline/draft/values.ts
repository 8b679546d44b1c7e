// A sample's values: its decimal mark, markers for missing values, units and types.
import { columnsOf, matchName, typesOf } from "../../table/batch.js";
import { unitOf } from "../../table/column.js";
import { formatNamed, withDefaults } from "../../table/formats/registry.js";
import { type DecimalMark, markOf, plainNumber } from "../../table/numbers.js";
import { commonType, isDecimal, isExact, type Type } from "../../table/types.js";
import { Typing } from "../../table/typing.js";
import { unitInName } from "../../table/units.js";
import { isBlank, isCode, isPrintedDouble } from "../../table/value-types.js";
import { type Choices, question, some } from "./choices.js";
import { present, type Sample, share } from "./sample.js";

const markerWords =
  /^(MM|M|-?nan|missing|no ?data|no ?value|bad( input)?|invalid|undef(ined)?|nil|n\.a\.?|n\.?d\.?|k\.a\.|i\/o timeout|comm fail|pt created|calc failed|[-–—*?.#_/]+|-?1\.#(ind|qnan)0*|-?nan\(ind\)|x{2,})$/i;
/** So wide a row holds many good readings beside a bad one. */
const wideColumns = 8;

type Columns = [name: string, texts: string[]][];

function chooseDecimal(columns: Columns, choices: Choices): void {
  const numeric = columns.filter(
    ([, texts]) => share(texts, (text) => markOf(text) ?? /^[\d\s+-]+$/.test(text)) >= 0.3,
  );
  const marked = numeric.flatMap(([, texts]) => texts.slice(0, 2000)).filter(markOf);
  const [point, comma] = [".", ","].map((mark) => marked.find((text) => markOf(text) === mark));
  const [example] = marked;
  if (point && comma) choices.note("decimal", `Both ${point} and ${comma} occur, so each column's own values decide.`);
  else if (point ?? comma) choices.set("decimal", point ? "." : ",", `The decimal mark, as in ${point ?? comma}.`);
  else if (example && (marked.some((text) => text.includes(",")) || choices.options.delimiter === ";")) {
    const readings = ([".", ","] as const).map((mark) => ({ value: mark, meaning: plainNumber(example, mark) ?? "" }));
    throw question(
      "ambiguous_number",
      "decimal",
      `The mark in ${example} could be for decimals or for thousands.`,
      readings,
    );
  } else if (example) choices.set("decimal", ".", `The decimal mark, as in ${example}.`);
}

/** Rows of nines, and the ends of a logger's range, where they lie far from the column's other values. */
function sentinelsIn(numbers: number[], hasFractions: boolean): { sure: number[]; maybe: number[] } {
  const isOdd = (value: number): boolean =>
    /^-?(9{2,}(\.9+)?|3276[78]|[67]999|8{4,}|[\d.]+e\+3\d|9\.99e-29)$/.test(String(value));
  const others = numbers.filter((value) => !isOdd(value));
  const largest = others.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const isNegative = others.some((value) => value < -50);
  const odd = [...new Set(numbers.filter(isOdd))].filter(
    (value) => Math.abs(value) > largest * 1.5 || (value < 0 && !isNegative) || value === -9.99e-29,
  );
  const isSure = (value: number): boolean =>
    value <= -999 ||
    [-99.9, -99.99, -9.99e-29].includes(value) ||
    (value >= 9999 && others.length > 0 && value > largest * 5) ||
    (value >= 88_888 && hasFractions);
  return { sure: odd.filter(isSure), maybe: odd.filter((value) => !isSure(value)) };
}

function chooseMarkers(columns: Columns, mark: DecimalMark | undefined, choices: Choices): void {
  const found = new Map<string, string[]>();
  const doubtful = new Map<string, string[]>();
  const inText = new Set<string>();
  for (const [name, texts] of columns) {
    const numbers = texts.map((text) => Number(plainNumber(text, mark))).filter((value) => !Number.isNaN(value));
    const words = [
      ...new Set(
        texts.filter(
          (text) => !isBlank(text) && !/^[+-]?inf/i.test(text) && Number.isNaN(Number(plainNumber(text, mark))),
        ),
      ),
    ];
    const markers = words.filter((word) => markerWords.test(word));
    const unknown = share(
      texts,
      (text) => plainNumber(text, mark) === undefined && !isBlank(text) && !markerWords.test(text),
    );
    const isNumeric =
      numbers.length > 0
        ? unknown * texts.length <= numbers.length
        : unknown === 0 && markers.every((word) => word.length > 1);
    if (!isNumeric) {
      for (const word of markers) inText.add(word.toLowerCase());
      continue;
    }
    const { sure, maybe } = sentinelsIn(numbers, texts.some(markOf));
    if (markers.length + sure.length > 0) found.set(name, [...markers, ...sure.map(String)]);
    if (maybe.length > 0) doubtful.set(name, maybe.map(String));
  }
  // One column's 99 may be a reading. Nines in three columns are the logger's habit.
  for (const [name, values] of doubtful) {
    if (doubtful.size >= 3) found.set(name, [...(found.get(name) ?? []), ...values]);
  }
  const all = [...new Set([...found.values()].flat())];
  const isRealSomewhere = all.some(
    (marker) => inText.has(marker.toLowerCase()) || /^\d/.test(marker) || /^-\d\d(\.|$)/.test(marker),
  );
  const why = `These stand for a missing value in ${some([...found.keys()])}, and become null.`;
  const defaults = formatNamed(choices.options.format ?? "csv").defaults?.null_values;
  const list = [...new Set([...all, ...(Array.isArray(defaults) ? defaults : [])])];
  if (all.length > 0) choices.set("null_values", isRealSomewhere ? Object.fromEntries(found) : list, why);
  for (const [name, values] of doubtful.size < 3 ? doubtful : [])
    choices.note(
      "null_values",
      `${name} has ${values.join(" and ")}, far from its other values. If that means "missing", add it to \`null_values\`.`,
    );
}

function chooseUnits({ pieces }: Sample, columns: Columns, choices: Choices): void {
  const batch = pieces.find(({ rows }) => rows)?.rows?.batch;
  const own = batch ? columnsOf(batch) : undefined;
  const units = columns.flatMap(([name]) => {
    const [column, unit] = [own?.get(name), unitInName(name)];
    return unit && !(column && unitOf(column)) ? [[name, unit] as const] : [];
  });
  if (units.length > 0)
    choices.set("units", Object.fromEntries(units), "From the columns' names. DESCRIBE shows them on the hub.");
}

/** The types that a run would give, and how many cells would not fit them. */
function inferred({ pieces }: Sample, choices: Choices): { types: Map<string, Type>; misfits: number } {
  const typing = new Typing({ ...withDefaults(choices.options.format, choices.options), bad_cells: "keep" });
  const [types, spelling] = [new Map<string, Type>(), {}];
  let misfits = 0;
  for (const { rows } of pieces) {
    if (!rows) continue;
    const { batch, badCells } = typing.apply(rows, spelling);
    for (const [name, type] of typesOf(batch)) types.set(name, commonType(types.get(name) ?? "null", type) ?? "text");
    for (const count of badCells.values()) misfits += count;
  }
  return { types, misfits };
}

function chooseTypes(sample: Sample, columns: Columns, choices: Choices): void {
  const { types } = inferred(sample, choices);
  const chosen = new Map<string, Type>();
  const open: string[] = [];
  for (const [name, all] of columns) {
    const texts = all.filter((text) => !isBlank(text));
    const type = types.get(name) ?? "null";
    const numbers = texts.filter((text) => plainNumber(text, choices.options.decimal) !== undefined);
    const words = texts.filter((text) => plainNumber(text, choices.options.decimal) === undefined);
    const isReading =
      numbers.length >= words.length &&
      words.length > 0 &&
      (numbers.some((text) => /[.,]/.test(text)) ||
        (numbers.length >= words.length * 3 &&
          words.every((word) => /^\D{3,}$/.test(word) && !/^[a-f]+$/i.test(word)))) &&
      !numbers.some(isCode) &&
      !words.some((word) => /^[\d.]+$/.test(word));
    const isHex =
      words.length > 0 && texts.every((text) => /^[\da-f]+$/i.test(text)) && words.some((word) => /\d/.test(word));
    if (type === "text" && isReading) chosen.set(name, "double");
    else if (isDecimal(type) && numbers.some((text) => /e/i.test(text)) && numbers.every(isPrintedDouble))
      chosen.set(name, "double");
    else if (isHex) chosen.set(name, "text");
    else if (isExact(type)) open.push(`${name} (${type})`);
    else if (type !== "null" && texts.length > 0) chosen.set(name, type);
  }
  const given = choices.given.columns ?? {};
  const unsaid = [...chosen].filter(([name]) => !matchName(Object.keys(given), name));
  if (unsaid.length > 0) {
    choices.set(
      "columns",
      Object.fromEntries(unsaid),
      "The types that the sample's values have. Every file is held to them.",
    );
    choices.options.columns = { ...Object.fromEntries(unsaid), ...given };
  }
  if (open.length > 0)
    choices.note("columns", `Left to widen, in case a fraction or a longer number comes: ${some(open, 12)}.`);
  const { misfits } = inferred(sample, choices);
  if (misfits > 0 || columns.length >= wideColumns)
    choices.set(
      "bad_cells",
      "keep",
      "A cell that does not fit its type becomes null, and _bad_cells keeps its text. With quarantine, its whole row is set aside.",
    );
}

export function chooseValues(sample: Sample, choices: Choices): void {
  const { options } = choices;
  const untyped = new Set(sample.pieces.flatMap(({ rows }) => [...(rows?.untyped ?? [])]));
  const times = withDefaults(options.format, options).time ?? [];
  const all: Columns = [...sample.texts]
    .filter(([name]) => !matchName([times].flat(), name))
    .map(([name, texts]) => [name, present(texts)]);
  // These formats give each column its type, whatever the sample holds.
  if (options.format === "nmea" || options.format === "syslog") return;
  const columns = all.filter(([name]) => untyped.has(name));
  if (options.decimal === undefined && sample.pieces.some(({ rows }) => rows?.localized))
    chooseDecimal(columns, choices);
  chooseMarkers(
    options.format === "parquet" ? all.filter(([, texts]) => texts.includes("NaN")) : columns,
    options.decimal,
    choices,
  );
  chooseUnits(sample, all, choices);
  chooseTypes(sample, columns, choices);
}
