// Which of a sample's columns hold its time.
import { couldBeDate, isPackedDate, isTimeOfDay } from "../../table/time.js";
import { offsetsOf, zoneInText } from "../../table/zone-names.js";
import { question } from "./choices.js";
import { present, type Sample, share } from "./sample.js";
import { formatsOf, stretch } from "./time-formats.js";

export interface TimeColumns {
  names: string[];
  /** Known where the columns' names say what each is. */
  format?: string;
}

const timeWords =
  /time|date|zeit|datum|fecha|hora|heure|tijd|\btid|stamp|epoch|unix|utc|^ts$|^t$|^dt$|^day$|^data$|y{2,4}mm/i;

const clockWords =
  /time|zeit|uhr|hour|stunde|heure|^hora|^ora|tijd|uur|^tid|^kl(o|ock\w*|okke\w*)?\.?$|kello|aika|godzina|czas|[čc]as$|saat|врем|час|時|时|시간|^(utc|gmt|hhmm(ss)?)$/i;
/** Lengths of time, and the times of a day's events. */
const otherWords =
  /sun(rise|set)|(^|[^a-z])(max|peak|gust)|duration|elapsed|dauer|dur[ée]e|duraci|(^|[^a-z])(run|up|on).?time|laufzeit|hours/i;
const endWords = /(^|[^a-z])(to|end|ende|until|stop|bis|fin|till?)($|[^a-z])/i;
export const zoneWords = /(time|zeit).?zone|^tz$|(utc|gmt|tz).?of/i;

const partNames: [directive: string, name: RegExp, most: number][] = [
  ["%Y", /^(yy|yyyy|yr|year|jahr|année|annee|año|ano|anno|jaar|år)$/, 2200],
  ["%j", /^(doy|jday|julian.?day|day.?of.?year|yday|ddd)$/, 366],
  ["%m", /^(mm|mo|mon|month|monat|mois|mes|mese|maand)$/, 12],
  ["%d", /^(dd|dy|da|day|tag|jour|día|dia|giorno|dag)$/, 31],
  ["%H", /^(hh|hr|h|hour|stunde|heure|hora|ora|uur)$/, 24],
  ["%H%M", /^(hhmm|hrmn|hr.?min|hour.?min(ute)?|time|hour|zeit|uhrzeit)$/, 2400],
  ["%H%M%S", /^(hhmmss|time|zeit|uhrzeit)$/, 240_000],
  ["%M", /^(mm|mn|mi|min|minute|minuto|minuut)$/, 59],
  ["%S", /^(ss|sec|second|sekunde|seconde|segundo)$/, 60.999],
];

class Columns {
  readonly names: string[];

  constructor(private readonly sample: Sample) {
    this.names = [...sample.texts.keys()];
  }

  first(name: string): string[] {
    return present(this.sample.texts.get(name)?.slice(0, 300));
  }

  /** Most, so that a footer or a bad row does not hide a column. */
  holds(name: string, test: (text: string) => unknown): boolean {
    return share(this.first(name), test) > 0.5;
  }

  /** The columns for these directives, by their names and the range of their numbers. Each is used once. */
  parts(directives: string[], taken: string[] = []): Map<string, string> {
    const found = new Map<string, string>();
    for (const [directive, pattern, most] of partNames.filter(([one]) => directives.includes(one))) {
      if (directive.startsWith("%H") && [...found.keys()].some((other) => other.startsWith("%H"))) continue;
      const fits = (name: string): boolean =>
        pattern.test(name.toLowerCase().replace(/^#\s*|_\d$|\s*[[(].*/g, "")) &&
        !(directive === "%H" && this.first(name).some((text) => /^\d{3}/.test(text))) &&
        this.first(name).length > 0 &&
        share(this.first(name), (text) => /^\d+([.,]\d+)?$/.test(text) && Number.parseFloat(text) <= most) > 0.9;
      const name = this.names.find((one) => ![...taken, ...found.values()].includes(one) && fits(one));
      if (name !== undefined) found.set(directive, name);
    }
    return found;
  }
}

/** An hour, then a minute, then a second, as far as they go. */
function clockParts(columns: Columns, taken: string[]): [string, string][] {
  const found = columns.parts(["%H", "%H%M", "%H%M%S", "%M", "%S"], taken);
  const wanted = found.has("%H") ? ["%H", "%M", "%S"] : found.has("%H%M") ? ["%H%M", "%S"] : ["%H%M%S"];
  const missing = wanted.findIndex((directive) => !found.has(directive));
  return wanted
    .slice(0, missing < 0 ? undefined : missing)
    .map((directive) => [directive, found.get(directive) as string]);
}

/** With no header to go by: a year, and then a day of the year with hhmm, or a month, a day, an hour and a minute. */
function spreadWithoutNames(columns: Columns): TimeColumns | undefined {
  const within = (name: string | undefined, least: number, most: number): boolean =>
    /^column_\d+$/.test(name ?? "") &&
    share(columns.first(name as string), (text) => /^\d+$/.test(text) && +text >= least && +text <= most) > 0.9;
  const at = columns.names.slice(0, 4).findIndex((name) => within(name, 1980, new Date().getUTCFullYear() + 1));
  const names = at < 0 ? [] : columns.names.slice(at, at + 5);
  const [, second, third, hour, minute] = names;
  if (within(second, 1, 12) && within(third, 1, 31) && within(hour, 0, 24) && within(minute, 0, 59))
    return { names, format: "%Y %m %d %H %M" };
  const isClock = within(third, 0, 2400) && columns.first(third as string).every((text) => +text % 100 < 60);
  return within(second, 1, 366) && isClock && !within(third, 1, 31)
    ? { names: names.slice(0, 3), format: "%Y %j %H%M" }
    : undefined;
}

function spreadOverColumns(columns: Columns): TimeColumns | undefined {
  const found = columns.parts(["%Y", "%m", "%d", "%j"]);
  const date = found.has("%m") && found.has("%d") ? ["%Y", "%m", "%d"] : ["%Y", "%j"];
  if (!date.every((directive) => found.has(directive))) return spreadWithoutNames(columns);
  const names = date.map((directive) => found.get(directive) as string);
  const isShort = columns.holds(names[0] as string, (text) => text.length <= 2);
  const clock = columns.names.find((name) => columns.holds(name, isTimeOfDay));
  const [example = ""] = columns.first(clock ?? "");
  const parts = clock
    ? [[formatsOf(`2000-01-31 ${example}`)[0]?.slice("%Y-%m-%d ".length) ?? "%H:%M", clock]]
    : clockParts(columns, names);
  const directives = [...date, ...parts.map(([directive]) => directive)];
  const hasFraction = columns.first(parts.at(-1)?.[1] ?? (names.at(-1) as string)).some((text) => /[.,]/.test(text));
  const format = directives.join(" ") + (hasFraction && /^%[jdHM]$/.test(directives.at(-1) ?? "") ? "%." : "");
  return {
    names: [...names, ...parts.map(([, name]) => name as string)],
    format: isShort ? format.replace("%Y", "%y") : format,
  };
}

const isRecentPackedDate = (text: string): boolean =>
  /^20\d{8}(\d\d){0,2}$/.test(text) &&
  isPackedDate(text.slice(0, 12)) &&
  +text.slice(0, 4) <= new Date().getUTCFullYear() + 1;

function isTimeNumber(name: string, text: string): boolean {
  if (otherWords.test(name)) return false;
  // With no header to go by, a Unix time of this century in the first column.
  if (!timeWords.test(name))
    return (
      name === "column_1" && (isPackedDate(text) || couldBeDate(text) || /^1[0-9]\d{8}(\d{3})?(\.\d+)?$/.test(text))
    );
  // Under the name `time` they could be seconds, so there they must be days of the last few years.
  const age = Date.now() / 86_400_000 + 25_569 - Number.parseFloat(text);
  const isSpreadsheetDay =
    /^[345]\d{4}([.,]\d+)?$/.test(text) && (/date|datum|stamp|excel/i.test(name) || (age > -366 && age < 1500));
  return (
    /^\d{10,19}([.,]\d+)?$|^\d\.\d+e\+?\d\d?$/i.test(text) ||
    couldBeDate(text) ||
    isSpreadsheetDay ||
    (/date|datum/i.test(name) && /^\d{6}(\d\d)?$/.test(text))
  );
}

/** Whether some `time_format` reads it, or the start of its stretch. */
const isSpelledTime = (text: string): boolean => formatsOf(stretch.exec(text)?.[1] ?? text).length > 0;

const oddDate = /^(\d{1,4}[-/. ]\d\d?[-/. ]\d{1,4}|\d\d?[/.]\d\d?\.? +\d\d?:\d\d|\d{8}[-T_ ]\d{4})(?![\d.]*\.\d+$)/;

/** Numbers and words that could be a time of day, such as 13.30, 13h30, 1330, 13 or a fraction of a day. */
const looseClock = /^(([01]?\d|2[0-4])([.h-]?[0-5]\d([.m-]?[0-5]\d)?)?|0[.,]\d+)$/;

/** A time of day in any spelling, also on the first date of a spreadsheet's calendar. */
const clockOnly = /^((1899-12-3[01]|1900-01-01)[ T]|\D{0,5})\d\d?:\d\d[\d:., ]{0,13}\D{0,6}$/;

/** The columns with the time of day for a date that has none. */
function clockFor(columns: Columns, date: string): string[] {
  const at = columns.names.indexOf(date);
  const others = [...columns.names.slice(at + 1), ...columns.names.slice(0, at).reverse()];
  const usable = others.filter((name) => !otherWords.test(name));
  const clocks = usable.filter((name) =>
    columns.holds(
      name,
      (text) =>
        isTimeOfDay(text) ||
        (text.length < 20 && stretch.test(text)) ||
        (clockWords.test(name) && clockOnly.test(text)),
    ),
  );
  const clock = clocks.find((name) => endWords.test(name) === endWords.test(date)) ?? clocks[0];
  if (clock !== undefined) return [clock];
  const parts = clockParts(columns, [date]).map(([, name]) => name);
  if (parts.length > 0) return parts;
  const dates = columns.first(date);
  const repeats = new Set(dates).size < dates.length;
  const loose = usable.filter(
    (name) => share(columns.first(name), (text) => looseClock.test(text) || /^[12]?\d[.,]\d+$/.test(text)) > 0.9,
  );
  const named = loose.find(
    (name) => clockWords.test(name) && (repeats || columns.holds(name, (text) => /^\d+\D\d\d\D\d\d$|h/.test(text))),
  );
  if (named !== undefined) return [named];
  // Whatever it is called, a neighbour that counts up through each day may be its clock.
  const next = columns.names[at + 1] ?? "";
  const values = columns.first(next);
  const rises = (text: string, row: number): boolean =>
    dates[row] !== dates[row - 1] || Number(text.replace(/\D/g, "")) > Number(values[row - 1]?.replace(/\D/g, ""));
  const [day, first = ""] = [dates[0], values.find((text) => /[1-9]/.test(text))];
  if (!repeats || !loose.includes(next) || share(values, rises) < 0.9 || /^0[.,]\d$/.test(first)) return [];
  throw question(
    "ambiguous_date",
    "time",
    `Several rows have the date ${day}, and ${next} could be their time of day.`,
    [
      { value: `${date},${next}`, meaning: `${first} as a time of day` },
      { value: date, meaning: "every row at midnight" },
    ],
  );
}

export function findTimeColumns(sample: Sample): TimeColumns | undefined {
  const columns = new Columns(sample);
  const isDate = (name: string, text: string): boolean =>
    /^[\d.,e+]+$/i.test(text) && !/\..*\./.test(text)
      ? isTimeNumber(name, text) || (name === columns.names[0] && isRecentPackedDate(text))
      : couldBeDate(text) ||
        /^\d\d\.\d\d\.\d\d$/.test(text) ||
        (oddDate.test(text) && timeWords.test(name)) ||
        (text.length <= 45 &&
          /\d:\d\d/.test(text) &&
          (oddDate.test(text) || timeWords.test(name)) &&
          isSpelledTime(text));
  const all = columns.names.filter((name) => columns.holds(name, (text) => isDate(name, text)));
  // Beside a date, `09-00-00` under Time is a time of day.
  const isClock = (name: string): boolean =>
    clockWords.test(name) && columns.holds(name, (text) => looseClock.test(text) || clockOnly.test(text));
  const dated = all.every(isClock) ? all : all.filter((name) => !isClock(name));
  const hasClock = (name: string): boolean =>
    columns
      .first(name)
      .some((text) =>
        /\d:\d\d/.test(text)
          ? !/[ T]0?0:00(:00)?Z?$/.test(text)
          : /^\d{10}|e\+?\d\d?$|^\d{5}[.,]|\d[T_ -]\d{4,6}Z?$/i.test(
              text.replace(/[ -]\d{4}$/, (year) => (/^\d{8}/.test(text) ? year : "")),
            ),
      );
  // A time in UTC needs no zone, and the start of a stretch stands for it.
  const rank = (name: string): number =>
    Number(zoneInText(name)?.zones[0] === "UTC" && hasClock(name)) * 5 -
    Number(endWords.test(name)) +
    Number(/^[_@]?(time|timestamp|date.?time)$/i.test(name)) * 4 +
    Number(new Set(columns.first(name)).size > 1 && hasClock(name)) * 2;
  const [date] = dated.toSorted((a, b) => rank(b) - rank(a));
  const spread = date === undefined || !hasClock(date) ? spreadOverColumns(columns) : undefined;
  if (date === undefined || (spread && spread.names.length > 3)) return spread;
  const names = [date];
  const after = (name: string): string[] => columns.names.slice(columns.names.indexOf(name) + 1);
  if (!hasClock(date)) names.push(...clockFor(columns, date));
  for (const next of after(names.at(-1) as string).slice(0, 2)) {
    // A leaf is WET, and the wind WEST.
    const isWords = columns.holds(next, (text) => /^(WES?T|EAT)$/.test(text));
    const isZone = (text: string): boolean =>
      offsetsOf(text).length > 0 && ((/^[A-Z]{3}|:/.test(text) && !isWords) || zoneWords.test(next));
    const isMillis = (text: string): boolean =>
      names.length > 1 && /^(ms|msecs?|millis(econds?)?|millitm)$/i.test(next) && /^\d{1,3}$/.test(text);
    if (!columns.holds(next, (text) => /^[AP]M$/i.test(text) || isZone(text) || isMillis(text))) break;
    names.push(next);
  }
  const last = columns.first(names.at(-1) as string)[0] ?? "";
  const isNaive = /\d:\d\d( ?[AP]M)?$|:\d\d[.,]\d+$/i.test(last) && !/[+-]\d\d:\d\d$/.test(last);
  const zone = columns.names.find(
    (name) =>
      zoneWords.test(name) &&
      !names.includes(name) &&
      columns.holds(name, (text) => offsetsOf(text).length > 0 || zoneInText(text)?.zones[0] === text),
  );
  if (isNaive && zone !== undefined) names.push(zone);
  return { names };
}
