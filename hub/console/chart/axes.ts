// Where an axis has its marks, and what they say. The browser runs this.

export interface Tick {
  at: number;
  label: string;
  /** A second line, such as the date under a time of day. */
  under?: string;
}

/** Puts commas into a number's text, and keeps all its digits. */
export const grouped = (text: string): string =>
  text.replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** The least step of 1, 2 or 5 times a power of ten that is no less than `rough`. */
function roundStep(rough: number): [digit: number, power: number] {
  const power = Math.floor(Math.log10(rough));
  const digit = [1, 2, 5].find((one) => Number(`${one}e${power}`) >= rough);
  return digit ? [digit, power] : [1, power + 1];
}

/** About `count` round numbers, from no more than `least` to no less than `greatest`. Each label is exactly its number. */
function valueTicks(least: number, greatest: number, count: number): Tick[] {
  const size = Math.max(Math.abs(least), Math.abs(greatest));
  // A double tells only some 15 digits apart. Dividing first keeps the widest span finite.
  const rough = least === greatest ? size / 100 || 1 : Math.max(greatest / count - least / count, size / 1e14);
  const [digit, power] = roundStep(Math.max(rough, 1e-300));
  const step = Number(`${digit}e${power}`);
  const numberAt = (index: number): number => Number(`${index * digit}e${power}`);
  let [first, last] = [Math.ceil(least / step), Math.floor(greatest / step)];
  while (numberAt(first) > least) first--;
  while (numberAt(last) < greatest) last++;
  if (first >= last) [first, last] = [first - 1, first + 1];
  const isPlain = size < 1e15 && (size >= 1e-6 || size === 0);
  const decimals = Math.max(0, -power);
  return Array.from({ length: last - first + 1 }, (_, index) => {
    const at = Math.max(-Number.MAX_VALUE, Math.min(Number.MAX_VALUE, numberAt(first + index)));
    return { at, label: isPlain ? grouped(at.toFixed(decimals)) : at === 0 ? "0" : at.toExponential() };
  });
}

/** `a - b`, also where they differ only in digits that a double does not have. */
export function minus(a: string, b: string): number {
  const [x, y] = [a, b].map((text) => /^(-?\d+)(?:\.(\d+))?$/.exec(text));
  if (!x || !y) return Number(a) - Number(b);
  const decimals = Math.max(x[2]?.length ?? 0, y[2]?.length ?? 0);
  const scaled = ([, whole, fraction = ""]: string[]): bigint => BigInt(whole + fraction.padEnd(decimals, "0"));
  return Number(`${scaled(x) - scaled(y)}e-${decimals}`);
}

export interface ValueAxis {
  ticks: Tick[];
  /** Where a value lies, in the measure of the ticks' `at`. */
  at(value: string): number;
}

/** Long numbers that lie close together, such as a 64-bit counter's, are measured from a round one near them. */
export function valueAxis(least: string, greatest: string, count: number): ValueAxis {
  // The label of a longer one would leave a phone no room for the plot.
  const [whole] = /^-?\d{15,21}(?=\.\d+$|$)/.exec(least) ?? [];
  const span = Math.ceil(minus(greatest, least));
  if (!whole || span === 0 || span > Math.abs(Number(whole)) / 1e12)
    return { ticks: valueTicks(Number(least), Number(greatest), count), at: Number };
  const base = BigInt(whole) - (BigInt(whole) % 10n ** BigInt(`${span}0`.length));
  const at = (value: string): number => minus(value, `${base}`);
  const [low, high] = [Math.floor(at(least)), Math.ceil(at(greatest))];
  const ticks = valueTicks(low, high, Math.min(count, high - low));
  return { ticks: ticks.map((tick) => ({ ...tick, label: grouped(`${base + BigInt(tick.at)}`) })), at };
}

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
const steps = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[second, minute].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * hour),
  ...[1, 2, 4, 7, 14].map((count) => count * day),
];
const monthSteps = [1, 2, 3, 6, ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000].map((years) => years * 12)];

/** In UTC, as `2026-03-01 12:00:05.25`, with no more digits than it has. */
export const timeText = (ms: number): string =>
  new Date(ms)
    .toISOString()
    .replace("T", " ")
    .replace(/\.?0*Z$/, "");

function monthTicks(from: number, to: number, rough: number): Tick[] {
  const months = monthSteps.find((one) => one * 30.4 * day >= rough) ?? 60_000;
  const ticks: Tick[] = [];
  for (let month = Math.floor((new Date(from).getUTCFullYear() * 12) / months) * months; ; month += months) {
    const at = new Date(0).setUTCFullYear(0, month);
    if (!(at <= to)) return ticks;
    if (at >= from) ticks.push({ at, label: timeText(at).slice(0, months < 12 ? 7 : 4) });
  }
}

/** At most about `count` round times in UTC. Dates are written with the year first, which no country misreads. */
export function timeTicks(from: number, to: number, count: number): Tick[] {
  const rough = (to - from) / count;
  const step = steps.find((one) => one >= rough);
  if (!step) return monthTicks(from, to, rough);
  const ticks: Tick[] = [];
  let lastDate = "";
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) {
    const [date = "", clock = ""] = new Date(at).toISOString().split("T");
    const label = step >= day ? date : clock.slice(0, step >= minute ? 5 : step >= second ? 8 : 12);
    ticks.push({ at, label, under: step < day && date !== lastDate ? date : undefined });
    lastDate = date;
  }
  return ticks;
}
