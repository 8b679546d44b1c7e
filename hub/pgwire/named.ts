import { sqlError } from "./wire/errors.js";

const mostBytes = 8 << 20;

/** What a client keeps on the hub by name, within bounds. The one with no name gives way to the next. */
export class Named<T> {
  readonly #items = new Map<string, { item: T; bytes: number }>();
  #bytes = 0;

  constructor(
    private readonly noun: string,
    private readonly most: number,
    private readonly sqlstates: { missing: string; taken: string },
    private readonly close: (item: T) => void = () => {},
  ) {}

  get(name: string): T {
    const found = this.#items.get(name);
    if (found) return found.item;
    throw sqlError(this.sqlstates.missing, `There is no ${this.noun} "${name}".`);
  }

  all(): T[] {
    return [...this.#items.values()].map(({ item }) => item);
  }

  add(name: string, item: T, size: number): void {
    if (name === "") this.remove(name);
    if (this.#items.has(name)) throw sqlError(this.sqlstates.taken, `The ${this.noun} "${name}" exists already.`);
    const bytes = size + name.length;
    if (this.#items.size >= this.most || this.#bytes + bytes > mostBytes)
      throw sqlError("54000", `A connection keeps at most ${this.most} ${this.noun}s, of 8 MiB in all.`, "Close some.");
    this.#items.set(name, { item, bytes });
    this.#bytes += bytes;
  }

  /** Without a name, all of them. */
  remove(name?: string): void {
    if (name === undefined) this.removeWhere(() => true);
    const found = name === undefined ? undefined : this.#items.get(name);
    if (!found) return;
    this.#items.delete(name as string);
    this.#bytes -= found.bytes;
    this.close(found.item);
  }

  removeWhere(isMeant: (item: T) => boolean): void {
    for (const [name, { item }] of this.#items) if (isMeant(item)) this.remove(name);
  }
}
