// Which of a sample's columns hold its time.
import { couldBeDate, isPackedDate, isTimeOfDay } from "../../table/time.js";
import { offsetsOf } from "../../table/zone-names.js";
import { present, type Sample, share } from "./sample.js";

export interface TimeColumns {
  names: string[];
  /** Known where the columns' names say what each is. */
  format?: string;
}

const timeWords =
  /time|date|zeit|datum|fecha|hora|heure|tijd|\btid|stamp|epoch|unix|utc|^ts$|^t$|^dt$|^day$|^data$|y{2,4}mm/i;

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
        !(directive === "%H" && this.first(name).some((text) => text.length > 2)) &&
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

function spreadOverColumns(columns: Columns): TimeColumns | undefined {
  const found = columns.parts(["%Y", "%m", "%d", "%j"]);
  const date = found.has("%m") && found.has("%d") ? ["%Y", "%m", "%d"] : ["%Y", "%j"];
  if (!date.every((directive) => found.has(directive))) return undefined;
  const names = date.map((directive) => found.get(directive) as string);
  const isShort = columns.holds(names[0] as string, (text) => text.length <= 2);
  const clock = columns.names.find((name) => columns.holds(name, isTimeOfDay));
  const parts = clock
    ? [[/:.*:/.test(columns.first(clock)[0] ?? "") ? "%H:%M:%S" : "%H:%M", clock]]
    : clockParts(columns, names);
  const format = [...date, ...parts.map(([directive]) => directive)].join(" ");
  return {
    names: [...names, ...parts.map(([, name]) => name as string)],
    format: isShort ? format.replace("%Y", "%y") : format,
  };
}

function isTimeNumber(name: string, text: string): boolean {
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

const oddDate = /^(\d{1,4}[-/. ]\d\d?[-/. ]\d{1,4}|\d\d?[/.]\d\d?\.? +\d\d?:\d\d|\d{8}[-T_ ]\d{4})(?![\d.]*\.\d+$)/;

export function findTimeColumns(sample: Sample): TimeColumns | undefined {
  const columns = new Columns(sample);
  const isDate = (name: string, text: string): boolean =>
    /^[\d.,e+]+$/i.test(text) && !/\..*\./.test(text)
      ? isTimeNumber(name, text)
      : couldBeDate(text) ||
        /^\d\d\.\d\d\.\d\d$/.test(text) ||
        (oddDate.test(text) && (timeWords.test(name) || text.includes(":")));
  const dated = columns.names.filter((name) => columns.holds(name, (text) => isDate(name, text)));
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
  const rank = (name: string): number =>
    Number(/^[_@]?(time|timestamp|date.?time)$/i.test(name)) * 4 +
    Number(new Set(columns.first(name)).size > 1 && hasClock(name)) * 2;
  const [date] = dated.toSorted((a, b) => rank(b) - rank(a));
  const spread = date === undefined || !hasClock(date) ? spreadOverColumns(columns) : undefined;
  if (date === undefined || (spread && spread.names.length > 3)) return spread;
  const names = [date];
  const after = (name: string): string[] => columns.names.slice(columns.names.indexOf(name) + 1);
  if (!hasClock(date)) {
    const isClock = (name: string): boolean =>
      columns.holds(name, (text) => isTimeOfDay(text) || (timeWords.test(name) && /^\d\d?\.\d\d\.\d\d$/.test(text)));
    const clock = [...after(date), ...columns.names.toReversed()].find((name) => name !== date && isClock(name));
    names.push(...(clock === undefined ? clockParts(columns, names).map(([, name]) => name) : [clock]));
  }
  for (const next of after(names.at(-1) as string).slice(0, 2)) {
    const isZone = (text: string): boolean =>
      offsetsOf(text).length > 0 && (/^[A-Z]{3}|:/.test(text) || /zone|tz|offset/i.test(next));
    const isMillis = (text: string): boolean =>
      names.length > 1 && /^(ms|msecs?|millis(econds?)?|millitm)$/i.test(next) && /^\d{1,3}$/.test(text);
    if (!columns.holds(next, (text) => /^[AP]M$/i.test(text) || isZone(text) || isMillis(text))) break;
    names.push(next);
  }
  return { names };
}
