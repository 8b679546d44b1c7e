// Where the server does not enforce the key, two rows can have it for a moment, as in `UPDATE SET id = id + 1`.
// The delete of one then says nothing of the other, so the table is asked.
import { Fault } from "../../../../../../protocol/fault.js";
import { type Cells, keyOf, placesOf } from "../changes/change-log.js";
import { doubleQuoted } from "../database.js";
import type { Field } from "../text-page.js";
import type { Setup } from "./capture-setup.js";
import type { Postgres } from "./postgres.js";

const keysPerLookup = 20_000;

function sharedKey({ table, key }: Setup): Fault {
  const message = `Two rows of ${table} have the same ${key.join(", ")}, so their changes cannot be told apart.`;
  return new Fault("bad_data", "bad_key", message, "Remove one, or set `key` to columns that tell every row apart.");
}

export async function requireDistinctKeys(db: Postgres, setup: Setup): Promise<void> {
  const sql = `SELECT FROM ${setup.from} GROUP BY ${setup.key.map(doubleQuoted)} HAVING count(*) > 1 LIMIT 1`;
  if ((await db.rows(sql)).length > 0) throw sharedKey(setup);
}

export class LooseKeys {
  /** For each key that was changed, whether its last change was a delete. */
  readonly #changed = new Map<string, boolean>();

  constructor(private readonly setup: Setup) {}

  get count(): number {
    return this.#changed.size;
  }

  get isFull(): boolean {
    return this.count >= keysPerLookup;
  }

  note(key: Cells, isDeleted: boolean): void {
    this.#changed.set(JSON.stringify(key.map((cell) => cell?.toString() ?? null)), isDeleted);
  }

  /** The rows that have a deleted key all the same. If they have changed since, a later change says so. */
  async *survivors(db: Postgres): AsyncGenerator<{ fields: Field[]; rows: Cells[] }> {
    const { columns, from, key } = this.setup;
    const keys = [...this.#changed.keys()].map((text) => JSON.parse(text) as (string | null)[]);
    const typed = key.map((name, at) => `(k->>${at})::${columns.find((column) => column.name === name)?.type}`);
    const conditions = [
      `(${key.map(doubleQuoted)}) IN (SELECT ${typed} FROM json_array_elements($1::json) k)`,
      ...key.filter((_, at) => keys.some((cells) => cells[at] === null)).map((name) => `${doubleQuoted(name)} IS NULL`),
    ];
    const sql = `SELECT ${columns.map(({ name }) => doubleQuoted(name))} FROM ${from} WHERE ${conditions.join(" OR ")}`;
    const found = new Set<string>();
    for await (const page of db.pages({ sql, values: [JSON.stringify(keys)] })) {
      const [places, rows] = [placesOf(page.fields, key), [] as Cells[]];
      for (let row = 0; row < page.count; row++) {
        const text = keyOf(page, row, places);
        if (found.has(text)) throw sharedKey(this.setup);
        if (this.#changed.has(text)) found.add(text);
        if (this.#changed.get(text)) rows.push(page.fields.map((_, column) => page.cell(row, column) as string | null));
      }
      yield { fields: page.fields, rows };
    }
    this.#changed.clear();
  }
}
