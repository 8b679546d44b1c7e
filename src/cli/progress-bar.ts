import type { Progress, Report } from "../platform/http/progress.js";
import { formatBytes, formatDuration, printable } from "../platform/text/format.js";

const barWidth = 20;
const clearLine = "\r\x1b[K";

/** One line on standard error with rate and time left. It draws only on a terminal. */
export class ProgressBar {
  #start?: { label: string; done: number; at: number };

  constructor(private readonly out: NodeJS.WriteStream = process.stderr) {}

  show({ label, done, total }: Progress): void {
    if (!this.out.isTTY) return;
    if (this.#start?.label !== label) this.#start = { label, done, at: performance.now() };
    const perMs = (done - this.#start.done) / Math.max(1, performance.now() - this.#start.at);
    const share = total > 0 ? Math.min(1, done / total) : 0;
    const bar = "#".repeat(Math.round(share * barWidth)).padEnd(barWidth, "-");
    const pace = perMs > 0 ? `  ${formatBytes(perMs * 1000)}/s  ${formatDuration((total - done) / perMs)} left` : "";
    const line = `${printable(label)} [${bar}] ${formatBytes(done)} of ${formatBytes(total)}${pace}`;
    this.out.write(clearLine + line.slice(0, (this.out.columns || 80) - 1));
  }

  clear(): void {
    if (this.#start) this.out.write(clearLine);
  }
}

export function withBar<T>(work: (report: Report) => Promise<T>): Promise<T> {
  const bar = new ProgressBar();
  let shownAt = 0;
  return work((progress) => {
    if (performance.now() - shownAt < 200) return;
    shownAt = performance.now();
    bar.show(progress);
  }).finally(() => bar.clear());
}
