import { fetchPage } from "../../../../src/platform/web/browser/live.js";
import { bucketsFor, type ChartOptions, drawChart } from "../chart/draw.js";
import { notice, Waiting } from "./waiting.js";

export const partHeader = { "hubward-part": "result" };

/** What the hub said of a query, or else what can be told of an answer that is not the hub's own. */
export function resultIn(page: Document): Node[] {
  const result = page.getElementById("result");
  if (result) return [...result.childNodes];
  const [title, hint] = ["h2", "p"].map((tag) => page.querySelector(`.empty ${tag}`)?.textContent);
  const message = title ?? `The hub did not answer${page.title && `: ${page.title}`}.`;
  return [notice("bad", message, hint ?? "Try again. A proxy before the hub may limit how long a query takes.")];
}

export const fetchResult = (url: string, init: RequestInit = {}): Promise<Node[]> =>
  fetchPage(url, init).then(
    (page) => (page ? resultIn(page) : []),
    () => [
      init.signal?.aborted
        ? notice("off", "Cancelled.", "The hub has stopped the query.")
        : notice("bad", "The hub did not answer.", "Check the connection, and try again."),
    ],
  );

/** The part of a page that shows a query's outcome. It never shows an older query's while a newer one runs. */
export class ResultRegion {
  readonly element = document.getElementById("result") as HTMLElement;
  #waiting?: Waiting;

  constructor(private readonly chart: ChartOptions) {
    this.#draw();
  }

  #draw(): void {
    const holder = document.getElementById("chart");
    if (holder) drawChart(holder, this.chart);
  }

  clear(): void {
    this.#waiting?.cancel();
    this.#waiting = undefined;
    this.element.style.minHeight = "";
    this.element.replaceChildren();
  }

  /** Stops the query before it, if that still runs. */
  async load(url: string, init: RequestInit = {}): Promise<void> {
    const region = this.element;
    const focused = region.contains(document.activeElement) ? document.activeElement?.id : undefined;
    const height = region.offsetHeight;
    this.clear();
    const waiting = new Waiting("Running…");
    this.#waiting = waiting;
    // The page keeps its length, so that it does not scroll.
    region.style.minHeight = `${height}px`;
    region.append(waiting.view);
    if (focused !== undefined) region.focus({ preventScroll: true });

    const headers = { ...partHeader, "hubward-width": `${bucketsFor(region)}` };
    const shown = await fetchResult(url, { ...init, headers, signal: waiting.signal });
    if (this.#waiting !== waiting) return;
    const hasFocus = region.contains(document.activeElement);
    this.clear();
    region.append(...shown);
    this.#draw();
    if (hasFocus) (document.getElementById(focused ?? "") ?? region).focus({ preventScroll: true });
  }
}
