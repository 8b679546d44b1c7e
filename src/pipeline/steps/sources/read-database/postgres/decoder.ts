import { type Cells, type ChangeLog, placesOf } from "../changes/change-log.js";
import { doubleQuoted } from "../database.js";
import type { Field, TextPage } from "../text-page.js";
import type { Setup } from "./capture-setup.js";
import type { Seen } from "./layout.js";
import { LooseKeys } from "./loose-keys.js";
import { type Message, type Tuple, unchanged } from "./pgoutput.js";
import type { Postgres } from "./postgres.js";

const addOnce = <T>(list: T[], item: T): void => void (list.includes(item) || list.push(item));

/** Turns the messages about one table into changes of whole rows. */
export class ChangeDecoder {
  #fields: Field[] = [];
  #keyColumns: number[] = [];
  #wasJustDescribed = false;
  readonly #looseKeys?: LooseKeys;

  /** `lookup` gives another connection than `db`, which streams the changes. `seen` is added to. */
  constructor(
    private readonly db: Postgres,
    private readonly lookup: () => Promise<Postgres>,
    private readonly setup: Setup,
    private readonly log: ChangeLog,
    private readonly seen: Seen,
  ) {
    this.#looseKeys = setup.isKeyEnforced ? undefined : new LooseKeys(setup);
  }

  /** The table's columns from here on. Before its first change, a partition is described just after its root. */
  async describe({ relation, columns }: Message & { kind: "relation" }): Promise<void> {
    const { setup, seen } = this;
    const isOurs = relation === setup.relation;
    if (this.#wasJustDescribed && !isOurs && setup.partitioned) addOnce(seen.partitions, relation);
    this.#wasJustDescribed = isOurs;
    if (!isOurs) return;
    this.#fields = columns.map(({ name, oid, modifier }) => this.db.fieldOf(name, oid, modifier));
    this.#keyColumns = placesOf(this.#fields, setup.key);
    for (const { name } of columns) addOnce(seen.columns, name);
    if (this.#keyColumns.some((index) => !columns[index]?.identifies)) seen.unkeyed = true;
    await this.log.describe(this.#fields);
  }

  async change(message: Message): Promise<void> {
    const { relation } = this.setup;
    if (message.kind !== "other") this.#wasJustDescribed = false;
    if (message.kind === "truncate" && message.relations.includes(relation)) await this.log.truncate();
    if (!("relation" in message) || message.kind === "relation" || message.relation !== relation) return;
    const before = message.before?.map((value) => (value === unchanged ? null : value));
    const sent = message.after?.map((value, index) => (value === unchanged ? (before?.[index] ?? unchanged) : value));
    const after = sent?.includes(unchanged) ? await this.#complete(sent) : (sent as Cells | undefined);
    await this.log.change(message.kind, before, after);
    if (before) this.#looseKeys?.note(this.#keyOf(before), true);
    if (after) this.#looseKeys?.note(this.#keyOf(after), false);
    if (this.#looseKeys?.isFull) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.#looseKeys?.count) {
      for await (const { fields, rows } of this.#looseKeys.survivors(await this.lookup())) {
        await this.log.describe(fields);
        for (const row of rows) await this.log.change("insert", undefined, row);
      }
      await this.log.describe(this.#fields);
    }
    await this.log.flush();
  }

  #keyOf(row: Cells): Cells {
    return this.#keyColumns.map((index) => row[index] ?? null);
  }

  /** Reads the values that the server left out from the table. If they have changed since, a later change says so. */
  async #complete(tuple: Tuple): Promise<Cells> {
    const existing = this.setup.columns.map(({ name }) => name);
    const list = this.#fields.map(({ name }, index) =>
      tuple[index] === unchanged && existing.includes(name) ? doubleQuoted(name) : "NULL",
    );
    const where = this.setup.key.map((name, index) => `${doubleQuoted(name)} = $${index + 1}`).join(" AND ");
    const sql = `SELECT ${list.join(", ")} FROM ${this.setup.from} WHERE ${where} LIMIT 1`;
    const values = this.#keyColumns.map((index) => String(tuple[index]));
    let found: TextPage | undefined;
    for await (const page of (await this.lookup()).pages({ sql, values })) found = page;
    return tuple.map((value, index) =>
      value === unchanged ? ((found?.cell(0, index) as string | null) ?? null) : value,
    );
  }
}
