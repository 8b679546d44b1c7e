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
export function valueTicks(least: number, greatest: number, count: number): Tick[] {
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
