import { formatTime } from "../../../../src/platform/text/format.js";
import { element } from "../dom.js";
import { Shelf } from "../shelf.js";

interface Past {
  sql: string;
  at: number;
}

/** The queries that one token has run in this browser, and the texts that others took the place of. */
export class QueryHistory {
  readonly #shelf: Shelf<Past>;
  readonly #list = element("ol", { className: "past" });
  readonly view: HTMLElement;

  constructor(
    owner: string,
    private readonly choose: (sql: string) => void,
  ) {
    this.#shelf = new Shelf(`hubward history ${owner}`, 50);
    const clear = element("button", { type: "button", className: "quiet" }, "Clear");
    clear.onclick = (): void => {
      if (!confirm("Forget these queries? They are kept only in this browser.")) return;
      this.#shelf.replace(() => true);
      this.#show();
    };
    const header = element("header", {}, element("h2", {}, "History"), clear);
    this.view = element("section", { className: "card", id: "history" }, header, this.#list);
    this.#show();
  }

  get latest(): string | undefined {
    return this.#shelf.read()[0]?.sql;
  }

  add(sql: string): void {
    if (!sql.trim()) return;
    this.#shelf.replace((past) => past.sql === sql, { sql, at: Date.now() });
    this.#show();
  }

  #show(): void {
    const entries = this.#shelf.read().map(({ sql, at }) => {
      const words = [element("code", {}, sql.slice(0, 300)), element("small", {}, `${formatTime(at)} UTC`)];
      const onclick = (): void => this.choose(sql);
      return element("li", {}, element("button", { type: "button", className: "quiet", onclick }, ...words));
    });
    this.#list.replaceChildren(...entries);
    this.view.hidden = entries.length === 0;
  }
}
