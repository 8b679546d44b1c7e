import { Misfit } from "./types.js";

const day = 86_400;
/** Rows may be this far out of order without a step back being taken for the change of clocks. */
const disorder = 300;

/** Turns the readings of a wall clock in one time zone into UTC. Both are in seconds. */
export class Zone {
  readonly #format: Intl.DateTimeFormat;
  #near = { day: Number.NaN, before: 0, after: 0 };
  /** The last time near a change of clocks. A reader that resumes puts it back. */
  reached?: number;

  constructor(private readonly name: string) {
    this.#format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" });
  }

  /** In the hour that repeats each autumn, rows are taken to be in order: a step back starts the second pass. */
  toUtc(local: number): number {
    if (Math.floor(local / day) !== this.#near.day) {
      const start = Math.floor(local / day) * day;
      this.#near = { day: start / day, before: this.#offset(start - day), after: this.#offset(start + 2 * day) };
    }
    const { before, after } = this.#near;
    if (before === after) return local - before;
    const fits = [local - before, local - after].filter((utc) => utc + this.#offset(utc) === local);
    const utc = fits.find((candidate) => candidate >= (this.reached ?? -Infinity) - disorder) ?? fits[0];
    if (utc === undefined) throw new Misfit(`clocks in ${this.name} skip that time`);
    this.reached = utc;
    return utc;
  }

  #offset(utc: number): number {
    const [, sign, h = 0, m = 0, s = 0] = /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(this.#format.format(utc * 1000)) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(h) * 3600 + Number(m) * 60 + Number(s));
  }
}
