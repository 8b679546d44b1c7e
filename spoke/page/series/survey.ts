// Finds the sensors and columns that have dropped out of a table's files while others go on.
import { type Batch, columnsOf } from "../../../src/table/batch.js";
import { type Reader, readerOf, typeOf } from "../../../src/table/column.js";
import { readParquet } from "../../../src/table/parquet.js";
import { pausesMissed } from "../facts.js";
import { mostSensors, nameOf, namingColumns, type Sample } from "./naming.js";

/** Files that were made together. */
export interface Arrival {
  at: number;
  files: string[];
}

/** Arrivals with none left out between them, the oldest first. */
export type Spell = Arrival[];

export interface QuietSeries {
  /** Such as `pump 7`. Empty in a table of one sensor. */
  sensor: string;
  /** Set if the sensor goes on with other columns. */
  column?: string;
  lastAt: number;
  /** If false, it may have gone on after `lastAt`, in files that were not read. */
  isExact: boolean;
}

export interface Survey {
  /** Those that have come often enough to be missed. */
  sensors: number;
  quiet: QuietSeries[];
}

/** Pauses are counted in arrivals, so that an outage of the whole table counts against no sensor. */
interface Sightings {
  spell: Spell;
  arrival: Arrival;
  turn: number;
  pauses: number[];
}

/** Of one arrival, which is held in memory. */
const mostCells = 2_000_000;
/** Of text, and of whole numbers. A name comes before the readings. */
const sampleColumns = 12;
const sampleRows = { ofSpell: 10_000, ofArrival: 5000 };
/** Stands for a sensor's rows, among its columns. */
const anyColumn = "";

async function batchesOf({ files }: Arrival): Promise<Batch[] | undefined> {
  const batches: Batch[] = [];
  let cells = 0;
  for (const file of files) {
    for await (const batch of readParquet(file)) {
      cells += batch.numRows * batch.numCols;
      if (cells > mostCells) return undefined;
      batches.push(batch);
    }
  }
  return batches;
}

/** An arrival that cannot be read whole is left out, since it shows of no sensor that it is absent. */
async function* readable(spell: Spell): AsyncGenerator<[Arrival, Batch[]]> {
  for (const arrival of spell) {
    const batches = await batchesOf(arrival).catch(() => undefined);
    if (batches) yield [arrival, batches];
  }
}

function readersOf(batch: Batch, type: RegExp): Map<string, Reader> {
  const own = [...columnsOf(batch)].filter(([name, column]) => !name.startsWith("_") && type.test(typeOf(column)));
  return new Map(own.map(([name, column]) => [name, readerOf(column)]));
}

/** The first rows in time, since a file may hold one sensor after another. */
function sampleOf(batches: Batch[]): Sample[] {
  const rows = batches.flatMap((batch) => {
    const micros = readersOf(batch, /^timestamp$/).get("time");
    const readers = [/^text$/, /^integer$/].flatMap((type) => [...readersOf(batch, type)].slice(0, sampleColumns));
    const length = micros ? batch.numRows : 0;
    return Array.from({ length }, (_, row) => ({ time: Number(micros?.(row)) / 1000, row, readers }));
  });
  return rows
    .sort((a, b) => a.time - b.time)
    .slice(0, sampleRows.ofArrival)
    .map(({ time, row, readers }) => ({ time, values: new Map(readers.map(([name, read]) => [name, read(row)])) }));
}

async function findNaming(spells: Spell[]): Promise<string[]> {
  const rows: Sample[] = [];
  for (const spell of spells) {
    const enough = rows.length + sampleRows.ofSpell;
    for await (const [, batches] of readable(spell)) if (rows.push(...sampleOf(batches)) >= enough) break;
  }
  return namingColumns(rows.sort((a, b) => a.time - b.time));
}

const isNumber = (value: unknown): boolean => value !== null && !Number.isNaN(value);

/** By sensor, the columns in which it has a number. */
function readingsIn(batches: Batch[], naming: string[]): Map<string, Set<string>> {
  const found = new Map<string, Set<string>>();
  for (const batch of batches) {
    const names = readersOf(batch, /^(text|integer)$/);
    const numbers = [...readersOf(batch, /^(double|integer|decimal)/)].filter(([name]) => !naming.includes(name));
    for (let row = 0; row < batch.numRows; row++) {
      const sensor = nameOf(naming, (column) => names.get(column)?.(row));
      const columns = found.get(sensor) ?? new Set([anyColumn]);
      if (found.size < mostSensors) found.set(sensor, columns);
      for (const [column, read] of numbers) if (!columns.has(column) && isNumber(read(row))) columns.add(column);
    }
  }
  return found;
}

/** `spells` has the newest last, and that one goes up to now. */
export async function survey(spells: Spell[]): Promise<Survey> {
  const naming = await findNaming(spells);
  const seen = new Map<string, Map<string, Sightings>>();
  let turns = 0;
  for (const spell of spells) {
    turns = 0;
    for await (const [arrival, batches] of readable(spell)) {
      turns++;
      for (const [sensor, columns] of readingsIn(batches, naming)) {
        const own = seen.get(sensor) ?? new Map<string, Sightings>();
        if (seen.size < mostSensors) seen.set(sensor, own);
        for (const column of columns) {
          const last = own.get(column);
          const pauses = last?.pauses ?? [];
          if (last?.spell === spell) pauses.push(turns - last.turn);
          own.set(column, { spell, arrival, turn: turns, pauses });
        }
      }
    }
  }

  const isRecent = ({ spell }: Sightings): boolean => spell === spells.at(-1);
  const hasPace = ({ pauses }: Sightings): boolean => pauses.length >= 3;
  function isQuiet(one: Sightings): boolean {
    const longPause = one.pauses.toSorted((a, b) => a - b)[Math.floor(one.pauses.length * 0.9)] ?? 0;
    return hasPace(one) && turns - (isRecent(one) ? one.turn : 0) >= pausesMissed * longPause;
  }
  const result: Survey = { sensors: 0, quiet: [] };
  for (const [sensor, columns] of seen) {
    const whole = columns.get(anyColumn) as Sightings;
    if (hasPace(whole)) result.sensors++;
    for (const [column, one] of isQuiet(whole) ? [[anyColumn, whole] as const] : columns) {
      if (isQuiet(one))
        result.quiet.push({ sensor, column: column || undefined, lastAt: one.arrival.at, isExact: isRecent(one) });
    }
  }
  return result;
}
