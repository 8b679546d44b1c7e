import type { Position } from "../../table/formats/format.js";
import type { StepState } from "../step.js";
import { Content, digest, type Fingerprint, headBytes } from "./content.js";
import type { Listed } from "./list.js";

/** How far one file has been read. It follows the content, so it survives renames, copies and reused inodes. */
export interface Cursor extends Position, Fingerprint {
  key: string;
  path: string;
  /** The file's stamp when all of it had been dealt with. */
  done?: string;
  /** Parquet's position. */
  rows?: number;
  /** Bytes that were there but not yet read. */
  unread?: number;
}

/** Cursors of files that are gone are kept in case they come back, up to this many. */
const maxGone = 10_000;
const prefix = "file ";

export class Cursors {
  readonly #all = new Map<string, Cursor>();
  /** By length of head, then by its digest, so that a new file is compared with few cursors. */
  readonly #byHead = new Map<number, Map<string, Cursor[]>>();
  readonly #done = new Map<string, Cursor>();
  readonly #claimed = new Set<string>();
  readonly #present: Map<string, Listed>;
  #last = 0;

  constructor(
    private readonly state: StepState,
    files: Listed[],
    private readonly encoding?: string,
  ) {
    this.#present = new Map(files.map((file) => [file.path, file]));
    for (const key of state.keys().filter((other) => other.startsWith(prefix))) {
      const cursor = state.get(key) as Cursor;
      this.#all.set(key, cursor);
      this.#last = Math.max(this.#last, Number(key.slice(prefix.length)));
      if (cursor.done && this.#present.get(cursor.path)?.stamp === cursor.done) {
        this.#done.set(cursor.path, cursor);
        this.#claimed.add(key);
        continue;
      }
      const length = Math.min(headBytes, cursor.offset);
      const heads = this.#byHead.get(length) ?? new Map<string, Cursor[]>();
      this.#byHead.set(length, heads);
      if (!heads.get(cursor.head)?.push(cursor)) heads.set(cursor.head, [cursor]);
    }
  }

  /** The cursor of a file that has not changed since it was finished. */
  finished(file: Listed): Cursor | undefined {
    return this.#done.get(file.path);
  }

  /** The cursor that this content continues: its own, or that of a file which has moved here. */
  async find(file: Listed, content: Content): Promise<Cursor | undefined> {
    const candidates = [...this.#byHead]
      .flatMap(([length, heads]) => heads.get(digest(content.head.subarray(0, length))) ?? [])
      .filter(({ key }) => !this.#claimed.has(key))
      .sort((a, b) => b.offset - a.offset || Number(b.path === file.path) - Number(a.path === file.path));
    for (const cursor of candidates) {
      if (!(await content.startsWith(cursor))) continue;
      if (cursor.path !== file.path && (await this.#isAtHome(cursor))) continue;
      this.#claimed.add(cursor.key);
      return cursor;
    }
    return undefined;
  }

  /** An archive's or a workbook's cursor only says that it is finished. Its members have their own. */
  finish({ path, stamp }: Listed): void {
    const earlier =
      this.#byHead
        .get(0)
        ?.get("")
        ?.find((cursor) => cursor.path === path) ?? this.#done.get(path);
    const key = earlier?.key ?? this.newKey();
    this.#claimed.add(key);
    this.save({ key, path, done: stamp, offset: 0, line: 0, head: "", tail: "" });
  }

  newKey(): string {
    this.#claimed.add(`${prefix}${++this.#last}`);
    return `${prefix}${this.#last}`;
  }

  save(cursor: Cursor): void {
    this.state.set(cursor.key, cursor);
  }

  forget({ key }: Cursor): void {
    this.state.delete(key);
  }

  /** After every file has been looked at: forgets the oldest of those that are gone, and returns any that left bytes unread. */
  sweep(skipped: ReadonlySet<string>): Cursor[] {
    // An empty listing is more likely a missing mount than the end of every file.
    if (this.#present.size === 0) return [];
    const gone = [...this.#all.values()].filter(({ key, path }) => !this.#claimed.has(key) && !skipped.has(path));
    gone.sort((a, b) => Number(a.key.slice(prefix.length)) - Number(b.key.slice(prefix.length)));
    const cut = gone.filter((cursor) => cursor.unread);
    for (const cursor of cut) this.save({ ...cursor, unread: undefined });
    for (const cursor of gone.slice(0, -maxGone)) this.forget(cursor);
    return cut;
  }

  async #isAtHome(cursor: Cursor): Promise<boolean> {
    if (!this.#present.has(cursor.path)) return false;
    const home = await Content.open(cursor.path, this.encoding).catch(() => undefined);
    return home ? home.startsWith(cursor).finally(() => home.close()) : false;
  }
}
