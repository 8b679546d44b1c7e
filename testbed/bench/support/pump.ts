import fs from "node:fs";
import path from "node:path";

/** Line protocol, as what each second adds. */
export interface Readings {
  seconds: string[];
  perSecond: number;
}

const file = path.resolve("../shared/data/skab/anomaly-free.csv");

function read(): { names: string[]; rows: { time: string; values: string[] }[] } {
  const [header = [], ...rows] = fs
    .readFileSync(file, "utf8")
    .trim()
    .split(/\r?\n/)
    .map((line) => line.split(";"));
  return {
    names: header.slice(1).map((name) => name.replaceAll(" ", "_")),
    rows: rows.map(([time, ...values]) => ({ time: `${Date.parse(`${time}Z`)}000000`, values })),
  };
}

/** A real pump's eight channels, a row a second. */
export function wideRows(): Readings {
  const { names, rows } = read();
  const line = ({ time, values }: (typeof rows)[number]): string =>
    `pump ${values.map((value, index) => `${names[index]}=${value}`)} ${time}`;
  return { seconds: rows.map(line), perSecond: names.length };
}

/** Twenty interleaved series with one value a line. Each is one channel over a third of the record, so none repeats. */
export function taggedSeries(): Readings {
  const { names, rows } = read();
  const [length, perSecond] = [3000, 20];
  const line = (second: number, series: number): string => {
    const [pump, channel] = [Math.floor(series / names.length), series % names.length];
    const value = rows[pump * length + second]?.values[channel];
    return `sensors,pump=p${pump + 1},sensor=${names[channel]} value=${value} ${rows[second]?.time}`;
  };
  const linesOf = (second: number): string =>
    Array.from({ length: perSecond }, (_, series) => line(second, series)).join("\n");
  return { seconds: Array.from({ length }, (_, second) => linesOf(second)), perSecond };
}
