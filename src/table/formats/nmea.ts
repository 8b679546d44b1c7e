// NMEA 0183, a row for each sentence. The parsers on npm read an empty field as 0, which puts a receiver with no fix
// at 0°N 0°E, and give today's date to a sentence that has only a time of day.
import { couldBeDate, dateOrderOf, startOfDay, TimeParser } from "../time.js";
import type { LineContext, LineParser, Row } from "./format.js";
import { type Fields, sentences } from "./nmea-sentences.js";

const day = 86_400;

interface Sentence {
  /** What a logger or a tag block put in front. */
  prefix: string;
  talker: string;
  type: string;
  fields: Fields;
  hasChecksum: boolean;
}

interface Memory {
  /** The last fix: its second, and its time as text. */
  second?: number;
  time?: string;
  /** Set once a sentence has given its own time. */
  dated?: boolean;
  checksums?: boolean;
}

function split(line: string): Sentence {
  const [, prefix = "", body, checksum] =
    /^([^$!]*)[$!]([A-Z][A-Z\d]{2,9},[^$!*]*)(?:\*([\da-fA-F]{2}))?$/.exec(line.trimEnd()) ?? [];
  if (body === undefined) throw new Error("it is not one whole NMEA sentence");
  const sum = Buffer.from(body).reduce((all, byte) => all ^ byte, 0);
  if (checksum !== undefined && sum !== Number.parseInt(checksum, 16))
    throw new Error(
      `its checksum is ${checksum}, but its text gives ${sum.toString(16).toUpperCase().padStart(2, "0")}`,
    );
  const fields = body.split(",").map((field) => field.trim());
  const address = fields[0] as string;
  const talker = address.slice(0, address.startsWith("P") ? 1 : 2);
  return { prefix, talker, type: address.slice(talker.length), fields, hasChecksum: checksum !== undefined };
}

/** The sentence's own time of day in seconds, the digits after them, and its midnight if it has a date. */
function clockOf({ type, fields }: Sentence): { second: number; fraction: string; midnight?: number } | undefined {
  const text = fields[sentences.get(type)?.clock ?? -1];
  if (!text) return undefined;
  const [, hour, minute, second, fraction = ""] = /^([01]\d|2[0-3])([0-5]\d)([0-5]\d|60)(\.\d{1,9})?$/.exec(text) ?? [];
  if (hour === undefined) throw new Error(`${text} is not a time of day`);
  const date =
    type === "RMC" ? fields[9]?.match(/\d\d/g) : type === "ZDA" && fields[4] ? fields.slice(2, 5) : undefined;
  const [d = 0, m = 0, y = Number.NaN] = date?.map(Number) ?? [];
  // GPS began in 1980.
  const midnight = date ? startOfDay(y + (y >= 100 ? 0 : y < 80 ? 2000 : 1900), m, d) : undefined;
  if (Number.isNaN(midnight)) throw new Error(`${date?.join("")} is not a date`);
  return { second: Number(hour) * 3600 + Number(minute) * 60 + Number(second), fraction, midnight };
}

const nearest = (secondOfDay: number, near: number): number =>
  secondOfDay + Math.round((near - secondOfDay) / day) * day;
const textOf = (second: number, fraction: string): string =>
  `${new Date(second * 1000).toISOString().slice(0, 19)}${fraction}Z`;

const searched = new WeakSet<string[]>();

/** A file may start between two fixes. Its first date dates what comes before; with none, the file's age does. */
function lookAhead({ lines, writtenAt }: NonNullable<LineContext["file"]>, memory: Memory): void {
  if (searched.has(lines)) return;
  searched.add(lines);
  let first: ReturnType<typeof clockOf>;
  let near: number | undefined;
  for (const line of lines) {
    try {
      const clock = clockOf(split(line));
      first ??= clock;
      if (clock?.midnight === undefined) continue;
      near = clock.midnight + clock.second;
      break;
    } catch {
      // The line is quarantined in its turn.
    }
  }
  if (!first) return;
  memory.second = nearest(first.second, near ?? writtenAt / 1000 - day / 2 + 60);
  memory.time = textOf(memory.second, first.fraction);
}

/** The time that a logger or a tag block put in front, in any usual spelling. */
function stampIn(prefix: string): string | undefined {
  const [, tagged, first] =
    /\bc:(\d{10,13})\b|^\W?(\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-][\d:]+)?|\d{10}[\d.]*)/.exec(prefix) ?? [];
  const spelled = prefix.replace(/^\W+|\W+$/g, "").replace(/[,;\t](?=\d\d?:)/, " ");
  return tagged ?? first ?? (spelled.includes(":") && couldBeDate(spelled) ? spelled : undefined);
}

/** A second in the day of a logger's time. Of a day and a month that could be swapped, the order nearer to `near`. */
function dayOf(stamp: string, near: number): number {
  if (/^\d{10}/.test(stamp)) return Number(stamp.slice(0, 10));
  if (/^\d{4}-/.test(stamp)) return Date.parse(stamp.slice(0, 10)) / 1000 + day / 2;
  const readings = (["day_first", "month_first"] as const).flatMap((order) => {
    try {
      return Number(Object.assign(new TimeParser(), { order: dateOrderOf(stamp) ?? order }).parse(stamp) / 10n ** 9n);
    } catch {
      return [];
    }
  });
  return readings.sort((a, b) => Math.abs(a - near) - Math.abs(b - near))[0] ?? 0;
}

function timeOf(
  sentence: Sentence,
  { memory, file, arrivedAt = 0 }: LineContext & { memory: Memory },
): string | undefined {
  if (file && memory.second === undefined) lookAhead(file, memory);
  const clock = clockOf(sentence);
  const stamp = sentence.prefix ? stampIn(sentence.prefix) : undefined;
  // A live sentence with no time of its own is as old as its arrival, however old the last fix is.
  if (!clock) return stamp && (/^\d{4}/.test(stamp) || !memory.time) ? stamp : file && memory.time;
  const loggedDay = stamp && !memory.dated ? dayOf(stamp, (file?.writtenAt ?? arrivedAt) / 1000) : 0;
  const near = (memory.dated ? memory.second : loggedDay || memory.second) ?? arrivedAt / 1000;
  memory.second = clock.midnight === undefined ? nearest(clock.second, near) : clock.midnight + clock.second;
  memory.dated = true;
  memory.time = textOf(memory.second, clock.fraction);
  return memory.time;
}

export const nmeaLine: LineParser = (line, context) => {
  const sentence = split(line);
  const { talker, type, fields, hasChecksum } = sentence;
  const known = talker === "P" ? undefined : sentences.get(type);
  const memory: Memory = context.memory;
  if (hasChecksum) memory.checksums = true;
  const isCut =
    fields.length <= (known?.least ?? 0) ||
    (!hasChecksum && memory.checksums && fields.length < (known?.least ?? 0) + 2 && /\d$/.test(line.trimEnd()));
  if (isCut) throw new Error(`it is cut short: ${type} has more fields, or a checksum`);
  const values: Row = known ? known.read(fields) : { fields: fields.slice(1).join(",") };
  const time = timeOf(talker === "P" ? { ...sentence, type: "" } : sentence, context);
  return { ...(time && { time }), talker, sentence: type, ...values };
};
