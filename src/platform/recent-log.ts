/** The last lines that a node logged, for whoever cannot read its journal. */
export class RecentLog {
  static readonly mostBytes = 128 << 10;
  #lines: string[] = [];
  #bytes = 0;
  /** Told of each line that is a warning or worse. */
  onTrouble?: () => void;

  add(line: string): void {
    // One long line must not push out all the others. It ends at a word, since half a secret could not be taken out.
    const kept = line.length > 4096 ? `${line.slice(0, 4095).replace(/[^\s"]{0,512}$/, "")}…\n` : line;
    this.#lines.push(kept);
    this.#bytes += Buffer.byteLength(kept);
    while (this.#bytes > RecentLog.mostBytes) this.#bytes -= Buffer.byteLength(this.#lines.shift() ?? "");
    if (/^\{"level":"(warn|error|fatal)"/.test(line)) this.onTrouble?.();
  }

  /** Puts the lines of an earlier process first. */
  restore(earlier: string): void {
    const lines = [...(earlier.match(/.*\n/g) ?? []), ...this.#lines];
    [this.#lines, this.#bytes] = [[], 0];
    for (const line of lines) this.add(line);
  }

  get text(): string {
    return this.#lines.join("");
  }
}
