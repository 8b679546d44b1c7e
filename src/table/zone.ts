import { Misfit } from "./types.js";
import { isRegion, offsetsOf } from "./zone-names.js";

const day = 86_400;
/** Rows may be this far out of order without a step back being taken for the change of clocks. */
const disorder = 300;

/** Turns the readings of a wall clock in one time zone into UTC. Both are in seconds. */
export class Zone {
  readonly #format?: Intl.DateTimeFormat;
  /** Seconds east of UTC, for a zone whose clocks never change. */
  readonly fixed?: number;
  #near = { day: Number.NaN, before: 0, after: 0 };
  /** The last time near a change of clocks. A reader that resumes puts it back. */
  reached?: number;
  newestFirst = false;
  /** Set by a time in the hour that repeats: both moments that it could be. */
  passes?: number[];

  constructor(readonly name: string) {
    const offsets = isRegion(name) ? [] : offsetsOf(name);
    if (offsets.length === 1) this.fixed = offsets[0];
    else this.#format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" });
  }

  /** In the hour that repeats each autumn, rows are taken to be in order: a step back starts the other pass. */
  toUtc(local: number): number {
    if (Math.floor(local / day) !== this.#near.day) {
      const start = Math.floor(local / day) * day;
      this.#near = { day: start / day, before: this.offsetAt(start - day), after: this.offsetAt(start + 2 * day) };
    }
    const { before, after } = this.#near;
    if (before === after) return local - before;
    const fits = [local - before, local - after].filter((utc) => utc + this.offsetAt(utc) === local);
    if (fits.length > 1) this.passes = fits;
    const inOrder = this.newestFirst
      ? fits.findLast((candidate) => candidate <= (this.reached ?? Infinity) + disorder)
      : fits.find((candidate) => candidate >= (this.reached ?? -Infinity) - disorder);
    const utc = inOrder ?? fits.at(this.newestFirst ? -1 : 0);
    if (utc === undefined) throw new Misfit(`clocks in ${this.name} skip that time`);
    this.reached = utc;
    return utc;
  }

  offsetAt(utc: number): number {
    if (!this.#format) return this.fixed ?? 0;
    const [, sign, h = 0, m = 0, s = 0] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(this.#format.format(utc * 1000)) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(h) * 3600 + Number(m) * 60 + Number(s));
  }
}
