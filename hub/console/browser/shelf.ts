/** A short list that this browser keeps, newest first. Where storage is refused or full, it lasts as long as the page. */
export class Shelf<Item> {
  #unstored: Item[] | undefined;

  constructor(
    private readonly key: string,
    private readonly most: number,
  ) {}

  read(): Item[] {
    try {
      const items: unknown = this.#unstored ?? JSON.parse(localStorage.getItem(this.key) ?? "[]");
      return Array.isArray(items) ? items : [];
    } catch {
      return [];
    }
  }

  /** Takes out what `isOld` picks, and puts `fresh` first. */
  replace(isOld: (item: Item) => boolean, ...fresh: Item[]): void {
    const items = [...fresh, ...this.read().filter((item) => !isOld(item))].slice(0, this.most);
    try {
      localStorage.setItem(this.key, JSON.stringify(items));
      this.#unstored = undefined;
    } catch {
      this.#unstored = items;
    }
  }
}
