/** Shows control characters, so that a spoke's or a file's text cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export type Cell = string | number | boolean | null | undefined;

/** Aligned columns, with numbers to the right. */
export function table(header: string[], rows: Cell[][], whenEmpty?: string): string {
  if (rows.length === 0 && whenEmpty !== undefined) return whenEmpty;
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(String(cell ?? "-"))));
  const columns = header.map((_, index) => ({
    width: lines.reduce((widest, line) => Math.max(widest, line[index]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[index] === "number"),
  }));
  const align = (line: string[]): string[] =>
    columns.map(({ width, numeric }, index) => (line[index] ?? "")[numeric ? "padStart" : "padEnd"](width));
  return lines.map((line) => align(line).join("  ").trimEnd()).join("\n");
}

export function formatBytes(bytes: number): string {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function plural(count: number, noun: string, many = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : many}`;
}

export function isoTime(ms: number | null | undefined): string | undefined {
  return ms === null || ms === undefined ? undefined : new Date(ms).toISOString();
}

export const formatCount = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

/** To the minute or second, in UTC. */
export function formatTime(time: string | number, unit: "minute" | "second" = "minute"): string {
  return new Date(time)
    .toISOString()
    .replace("T", " ")
    .slice(0, unit === "minute" ? -8 : -5);
}
