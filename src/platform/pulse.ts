/** Arrivals closer together than this are one burst. */
const burstMs = 1000;
const burstsKept = 10;

/** When something last arrived, and how often it usually does. Times are Unix milliseconds. */
export class Pulse {
  lastAt?: number;
  readonly #bursts: number[] = [];

  note(now: number): void {
    this.lastAt = now;
    if (Math.abs(now - (this.#bursts.at(-1) ?? Number.NEGATIVE_INFINITY)) < burstMs) return;
    if (this.#bursts.push(now) > burstsKept) this.#bursts.shift();
  }

  /** The median of the recent pauses, which one outage does not move. Unset until there have been two. */
  get usualMs(): number | undefined {
    const pauses = this.#bursts.slice(1).map((at, before) => at - (this.#bursts[before] ?? at));
    return pauses.length < 2 ? undefined : pauses.sort((a, b) => a - b)[pauses.length >> 1];
  }
}
