import { button, element } from "../dom.js";

export function notice(tone: string, message: string, remedy = ""): HTMLElement {
  const words = element("div", {}, element("strong", {}, message), element("p", {}, remedy.replaceAll("`", "")));
  return element("div", { className: `notice ${tone}`, role: "alert" }, words);
}

/** A request that takes time. Cancel closes its connection, and the hub then stops the query. */
export class Waiting {
  readonly #stop = new AbortController();
  readonly #timer: number;
  readonly signal = this.#stop.signal;
  readonly view: HTMLElement;
  /** Said after the seconds. */
  progress = "";

  constructor(doing: string) {
    const [startedAt, clock] = [performance.now(), element("span", { className: "muted", ariaHidden: "true" })];
    const words = element("div", {}, element("strong", {}, doing), " ", clock);
    const cancel = button("Cancel", () => this.cancel());
    this.view = element("div", { className: "notice info waiting", role: "status" }, words, cancel);
    this.#timer = setInterval(() => {
      clock.textContent = `${Math.round((performance.now() - startedAt) / 1000)} s ${this.progress}`;
    }, 1000);
    // A page that the browser keeps for Back would keep its query running.
    addEventListener("pagehide", () => this.cancel(), { signal: this.signal });
  }

  /** Call it also when the request has ended. */
  cancel(): void {
    clearInterval(this.#timer);
    this.#stop.abort();
  }
}
