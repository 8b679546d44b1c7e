import { hash } from "node:crypto";
import { readerOf, typeOf } from "../../../table/column.js";
import { canonical } from "../../../table/convert.js";
import type { Scope } from "../../expression/evaluate.js";
import type { StepContext } from "../../step.js";

/** Each row's values in some columns as one text. A null shows as `-`, which no value's part starts with. */
export function keyReader(scope: Scope, names: string[]): (row: number) => string {
  const parts = names.map((name) => {
    const column = scope.column(name);
    const [type, read] = [typeOf(column), readerOf(column)];
    return (row: number): string => {
      const value = read(row);
      if (value === null) return "-";
      const text = canonical(type, value);
      return `${text.length}:${text}`;
    };
  });
  return (row) => parts.reduce((key, part) => key + part(row), "");
}

const chunkKeys = 1000;
const bytesPerKey = 100;
export const defaultRemembered = 250_000;

/** The last `limit` different keys, across runs. They are stored in chunks, so that a run rewrites only the newest. */
export class RecentKeys {
  readonly #known = new Set<string>();
  readonly #chunks = new Map<number, string[]>();
  readonly #prefix: string;
  #count: number;
  #saved: number;

  constructor(
    private readonly context: StepContext,
    name: string,
    private readonly limit = defaultRemembered,
  ) {
    this.#prefix = `keys ${name} `;
    this.#count = context.state.get<number>(`${this.#prefix}count`) ?? 0;
    this.#saved = this.#count;
    for (let at = Math.max(0, this.#count - limit); at < this.#count; at++) {
      const key = this.#chunk(at)[at % chunkKeys];
      if (key !== undefined) this.#known.add(key);
    }
    context.hold(this.#known.size * bytesPerKey);
  }

  /** True if the key is new. */
  add(text: string): boolean {
    // 132 bits of a hash bound a key's size.
    const key = text.length < 22 ? text : hash("sha256", text, "base64").slice(0, 22);
    if (this.#known.has(key)) return false;
    this.#known.add(key);
    this.#chunk(this.#count).push(key);
    const expired = this.#count++ - this.limit;
    if (expired < 0) this.context.hold(bytesPerKey);
    else this.#known.delete(this.#chunk(expired)[expired % chunkKeys] ?? "");
    if (expired === 0) this.context.log("info", `From here on only the last ${this.limit} keys are remembered.`);
    if (expired % chunkKeys === chunkKeys - 1) this.#chunks.delete(Math.floor(expired / chunkKeys));
    return true;
  }

  save(): void {
    const { state } = this.context;
    if (this.#saved === this.#count) return;
    const oldest = Math.floor(Math.max(0, this.#count - this.limit) / chunkKeys);
    for (const key of state.keys())
      if (key.startsWith(this.#prefix) && Number(key.slice(this.#prefix.length)) < oldest) state.delete(key);
    for (const [index, keys] of this.#chunks)
      if ((index + 1) * chunkKeys > this.#saved) state.set(this.#prefix + index, keys);
    state.set(`${this.#prefix}count`, this.#count);
    this.#saved = this.#count;
  }

  #chunk(ordinal: number): string[] {
    const index = Math.floor(ordinal / chunkKeys);
    const keys = this.#chunks.get(index) ?? this.context.state.get<string[]>(this.#prefix + index) ?? [];
    this.#chunks.set(index, keys);
    return keys;
  }
}
