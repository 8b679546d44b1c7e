import { formatCount } from "../../../../src/platform/text/format.js";
import { grouped, timeText } from "../../chart/axes.js";
import type { Bucket, Line } from "../../chart/shape.js";
import { element } from "../dom.js";
import { extremes } from "./plot.js";

function valuesText(buckets: Bucket[], unit: string | undefined): string {
  if (buckets.length === 0) return "no values";
  const values = [...new Set(extremes(buckets))].map(grouped).join(" to ");
  return unit ? `${values} ${unit}` : values;
}

const rowsText = (rows: number): string => `${formatCount(rows)} ${rows === 1 ? "row" : "rows"}`;

/** The bucket nearest to a time, unless the line is broken there. `reach` is how far a pointer may miss. */
function bucketAt({ runs }: Line, time: number, reach: number): Bucket | undefined {
  const distance = ([first, last]: Bucket): number => Math.max(0, first - time, time - last);
  const near = runs
    .filter((run) => time >= (run[0]?.[0] ?? 0) - reach && time <= (run.at(-1)?.[1] ?? 0) + reach)
    .flat();
  return near.reduce<Bucket | undefined>(
    (best, one) => (best && distance(best) <= distance(one) ? best : one),
    undefined,
  );
}

/** A line's entry in a legend. It tells of the whole line, or of the rows under the cursor. */
export class Entry {
  readonly button: HTMLButtonElement;
  readonly #values = element("span", { className: "values" });
  readonly #detail = element("small");

  constructor(
    readonly line: Line,
    name: string,
    private readonly unit: string | undefined,
    colour: string,
  ) {
    const label = element("span", { className: "name" }, name);
    this.button = element("button", { type: "button", title: "Hide or show" }, label, " ", this.#values, this.#detail);
    this.button.style.setProperty("--colour", colour);
    this.tell();
  }

  tell(time?: number, reach = 0): void {
    if (time === undefined) {
      const all = this.line.runs.flat();
      this.#values.textContent = valuesText(all, this.unit);
      this.#detail.textContent = rowsText(all.reduce((sum, bucket) => sum + bucket[2], 0));
      return;
    }
    const bucket = bucketAt(this.line, time, reach);
    this.#values.textContent = bucket ? valuesText([bucket], this.unit) : "no rows";
    const [first = time, , rows = 0] = bucket ?? [];
    this.#detail.textContent = `${rows > 1 ? `${rowsText(rows)} from` : "at"} ${timeText(first)}`;
  }
}
