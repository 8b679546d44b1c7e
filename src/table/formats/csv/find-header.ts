// Finds the header among a file's first records: below its titles and notes, and above its rows.
import { plainNumber } from "../../numbers.js";
import { couldBeDate, looksLikeDate } from "../../time.js";
import { isUnit } from "../../units.js";
import { zoneInText } from "../../zone-names.js";
import type { HeaderRow } from "../format.js";
import type { CsvRecords } from "./split.js";

export interface Sample {
  records: CsvRecords;
  /** The records that hold something. */
  filled: number[];
  /** The number of fields that most of them have, and how many have it. */
  width: number;
  votes: number;
}

export const isValue = (cell: string): boolean =>
  (plainNumber(cell) ?? plainNumber(cell, ",")) !== undefined || looksLikeDate(cell);

const isDate = (cell = ""): boolean => cell.length >= 6 && /\d/.test(cell) && couldBeDate(cell);
const timeWords = /time|date|zeit|datum|fecha|hora|heure|tijd|tid|stamp/i;
const typeName = /^(u?(short|long|int\d*)|bit|bool(ean)?|float\d*|double|real|string|d?word|datetime)($|[[(:])/i;
/** A logger's own rows between the names and the values are few. */
const maxHeaderRows = 10;

export class HeaderFinder {
  readonly #cells = new Map<number, string[]>();

  constructor(private readonly sample: Sample) {}

  cells(record: number): string[] {
    const cells = this.#cells.get(record) ?? this.sample.records.cells(record).map((cell) => cell.trim());
    this.#cells.set(record, cells);
    return cells;
  }

  readonly #used = (record: number): number => this.cells(record).filter(Boolean).length;
  readonly #isNames = (record: number): boolean => !this.cells(record).some((cell) => isValue(cell) || isDate(cell));
  readonly #width = (record: number): number => this.sample.records.width(record);
  /** A lone `#` is the name of a column of row numbers. */
  readonly #isComment = (record: number): boolean => /^#(?![,;\t|])/.test(this.sample.records.text(record));

  /** Whether a record is one of the table's rows: it has a date, or mostly numbers. */
  isRow(record: number): boolean {
    const cells = this.cells(record);
    return !this.#isComment(record) && (cells.some(isDate) || cells.filter(isValue).length * 2 > this.#used(record));
  }

  isUnits(record: number): boolean {
    const cells = this.cells(record).filter((cell) => cell !== "" && cell !== "-");
    const units = cells.filter((cell) => isUnit(cell.replace(/^#/, "")) || /^[[(].*[\])]$/.test(cell));
    const layouts = cells.filter((cell) => /yy.*dd|dd.*yy|hh:mm/i.test(cell));
    return units.length > 0 && (units.length + layouts.length) * 2 >= cells.length && this.#isNames(record);
  }

  /** The line that has the time column's name. */
  named(timeName: string | undefined): number | undefined {
    if (timeName === undefined) return undefined;
    const plain = (name: string): string =>
      (name.length > 6 ? (zoneInText(name)?.rest ?? name) : name).replace(/^#\s*/, "").toLowerCase();
    const wanted = plain(timeName);
    const { filled, width } = this.sample;
    const hasTime = (record: number): boolean =>
      this.#isNames(record) && this.cells(record).some((cell) => plain(cell) === wanted);
    return filled.find((record) => this.#width(record) >= width - 1 && hasTime(record));
  }

  /** The first of the table's rows from a record on, and the column of its date if it has one. */
  firstRow(from = 0): { record: number; dateAt: number } | undefined {
    const records = this.sample.filled.filter((record) => record >= from && !this.#isComment(record));
    for (const [at, record] of records.entries()) {
      if (!this.isRow(record)) continue;
      const dateAt = this.cells(record).findIndex(isDate);
      const next = records.slice(at + 1, at + 3);
      const isAlike = (other: number): boolean => (dateAt < 0 ? this.isRow(other) : isDate(this.cells(other)[dateAt]));
      const above = records[at - 1];
      const fitsAbove = above !== undefined && this.#width(above) === this.#width(record) && this.#isNames(above);
      const isWide = this.#width(record) >= this.sample.width;
      const isWideHeader = (other: number): boolean => this.#used(other) > this.#width(record) && this.#isNames(other);
      if (!isWide && from === 0 && records.slice(at).some(isWideHeader)) continue;
      // A note such as `Exported,2026-03-04` has a date too, but no rows like it below.
      const isRepeat = (other: number): boolean =>
        records.slice(0, at).some((earlier) => this.cells(earlier).join() === this.cells(other).join());
      const isUnderItsName =
        fitsAbove && dateAt >= 0 && timeWords.test(this.cells(above)[dateAt] ?? "") && this.#used(above) > 1;
      const isFollowed = (other: number): boolean =>
        (isAlike(other) && this.#used(above ?? 0) > 1) || (isWide && isRepeat(other));
      const startsTable = isUnderItsName || (fitsAbove && next.slice(0, 1).every(isFollowed));
      if (startsTable || ((isWide || from > 0) && next.every(isAlike))) return { record, dateAt };
    }
    return undefined;
  }

  find(): number | undefined {
    const found = this.#likeliest();
    if (found === undefined) return undefined;
    // A header may come again with more names, or in another order. The rows above it are rows too.
    const names = new Set(this.cells(found));
    const { filled } = this.sample;
    const isEarlier = (record: number, at: number): boolean =>
      record < found &&
      this.#used(record) > 1 &&
      this.#isNames(record) &&
      this.cells(record).every((name) => names.has(name)) &&
      filled.slice(at + 1).some((row) => row < found && this.isRow(row));
    return filled.find(isEarlier) ?? found;
  }

  #likeliest(): number | undefined {
    const { filled, width } = this.sample;
    const [top = 0, second] = filled;
    if (this.cells(top)[0] === "TOA5") return second;
    const isPlain =
      this.#width(top) === width && this.#used(top) === width && this.#isNames(top) && !this.#isComment(top);
    if (isPlain && second !== undefined && isDate(this.cells(second)[0])) return top;
    const byWidth = this.#byWidth();
    const first = this.firstRow();
    if (byWidth === undefined || !first) return byWidth;
    const isSound =
      this.#isNames(byWidth) && !this.#isComment(byWidth) && this.#width(byWidth) === this.#width(first.record);
    // A row of words among the first rows, such as `ERR,ERR`, is no header.
    const between = filled.filter((record) => record > byWidth && record < first.record);
    const hasRowBelow = between.slice(0, 1).some((record) => isDate(this.cells(record)[first.dateAt]));
    const namesTime = (record: number): boolean => timeWords.test(this.cells(record)[first.dateAt] ?? "");
    if (isSound && (hasRowBelow || namesTime(byWidth)) && byWidth < first.record && !between.some(namesTime))
      return byWidth;
    const later = this.#laterHeader(first, isSound);
    if (later !== undefined) return later;
    return isSound && (first.dateAt < 0 || byWidth > first.record)
      ? byWidth
      : (this.#above(first.record, first.dateAt, byWidth) ?? byWidth);
  }

  /** What each line is from the names down to the first row. */
  rowsFrom(header: number): HeaderRow[] {
    const { filled } = this.sample;
    if (header > 0 && this.cells(header - 1)[0] === "TOA5") return ["names", "units", "other"];
    const below = filled.filter((record) => record > header).slice(0, maxHeaderRows + 1);
    const count = below.findIndex((record) => !this.#isNames(record));
    const first = count > 0 ? this.firstRow(header + 1) : undefined;
    const rows: HeaderRow[] = ["names"];
    // Words where a date belongs are no row. In a table with no dates, only units are known to be none.
    for (const record of first ? below.slice(0, count) : []) {
      const hasNumberBelow = (cell: string, at: number): boolean =>
        isUnit(cell) && isValue(this.cells(first?.record ?? 0)[at] ?? "");
      const isUnits = this.isUnits(record) && (first?.dateAt !== -1 || this.cells(record).some(hasNumberBelow));
      if (!isUnits && !this.#isComment(record) && first?.dateAt === -1 && !rows.includes("units")) break;
      while (rows.length < record - header) rows.push("other");
      rows.push(isUnits && !rows.includes("units") ? "units" : "other");
    }
    return rows;
  }

  /** What looks like the first rows may be a small table of settings, above the table of readings. */
  #laterHeader(first: { record: number; dateAt: number }, isSound: boolean): number | undefined {
    const records = this.sample.filled.filter((record) => record >= first.record);
    const startsWithValue = (record: number): boolean =>
      isValue(this.cells(record)[0] ?? "") || isDate(this.cells(record)[0]);
    const at = records.findIndex((record, index) => {
      const below = records.slice(index + 1, index + 3);
      return (
        this.#isNames(record) &&
        this.#used(record) > 1 &&
        below.length === 2 &&
        below.every((row) => this.isRow(row) && startsWithValue(row))
      );
    });
    const [header, row] = [records[at], records[at + 1]];
    if (header === undefined || row === undefined || at > 40) return undefined;
    const isSettings = !isSound && !records.slice(0, at).some(startsWithValue);
    const isFirstWithTimes =
      first.dateAt < 0 && isDate(this.cells(row)[0]) && this.#width(row) > this.#width(first.record);
    return isSettings || isFirstWithTimes ? this.#above(row, 0, header) : undefined;
  }

  /** Of the lines of words just above the first row, the one most like names. */
  #above(first: number, dateAt: number, byWidth: number): number | undefined {
    const block: number[] = [];
    for (let record = first - 1; record >= (this.sample.filled[0] ?? 0) && block.length <= maxHeaderRows; record--) {
      const isGap = this.#used(record) === 0;
      if (
        isGap &&
        (block.length === 0 || this.#width(record) > 1) &&
        !block.some((other) => !this.isUnits(other) && this.#width(other) > 1 && block.length > 1)
      )
        continue;
      if (this.#isNames(record) && !isGap) block.unshift(record);
      // Names may have numbers among them, such as depths or channels.
      else if (record === byWidth && !this.isRow(record) && block.every((other) => this.isUnits(other))) return record;
      else if (block.length > 0 || record === byWidth) break;
    }
    const width = this.#width(first);
    const score = (record: number): number => {
      const cells = this.cells(record).filter((cell) => /[\p{L}\d#]/u.test(cell));
      const isTimed = timeWords.test(this.cells(record)[dateAt] ?? "") && !this.isUnits(record);
      const fits = this.#width(record) === width || this.#used(record) === width;
      const isUnderNames = block.includes(record - 1) && this.#used(record - 1) >= width - 1;
      const distinct = Math.min(new Set(cells).size, width) / width;
      return (
        distinct +
        Number(isTimed) +
        Number(fits) * 2 -
        Number(this.isUnits(record)) * (isUnderNames ? 3 : 0.8) -
        Number(cells.filter((cell) => typeName.test(cell)).length * 2 > cells.length) -
        Number(this.#isComment(record)) * 1.6
      );
    };
    const candidates = block.filter((record) => this.#used(record) > 1 || this.#width(record) === width);
    return candidates.reduce<number | undefined>(
      (best, record) => (best === undefined || score(record) > score(best) ? record : best),
      undefined,
    );
  }

  /** Passes over titles, comments and notes: lines that are narrower than the table, or mostly empty. */
  #byWidth(): number | undefined {
    const { filled, width, votes } = this.sample;
    const [used, isNames, isComment] = [this.#used, this.#isNames, this.#isComment];
    const widest = Math.min(width, Math.max(...filled.map(used)));
    const isFull = (record: number): boolean => used(record) * 2 > widest && used(record) >= Math.min(2, widest);
    const wide = filled.filter((record) => this.#width(record) >= widest && isFull(record));
    const [first] = wide;
    if (first === undefined || (votes < 2 && votes * 2 <= filled.length)) return filled[0];
    // A header with a name too few, or an unnamed first column as pandas writes, still comes before the values.
    const before = filled.findLast((record) => record < first);
    if (
      !isNames(first) &&
      before !== undefined &&
      isNames(before) &&
      (used(before) > 1 || this.cells(before)[0] === "")
    )
      return before;
    // A note such as `Exported,2026-03-04` can be as wide as the table. The names then follow it, above rows of values.
    const at = wide.findIndex((record) => isNames(record) && used(record) >= widest && !isComment(record));
    const below = wide.slice(at + 1);
    if (at <= 0 || below.length === 0 || below.some(isNames)) return first;
    const followsGap = (wide[at] as number) - (wide[at - 1] as number) > 1;
    const hasValuesAbove = isNames(first) && !isComment(first) && wide.slice(0, at).some((record) => !isNames(record));
    return !hasValuesAbove && (followsGap || !isNames(first) || isComment(first)) ? wide[at] : first;
  }
}
