import type { Stamp } from "../changes/change-log.js";
import { doubleQuoted, findColumn, Pager } from "../database.js";
import { type Field, TextPage } from "../text-page.js";
import type { Setup } from "./capture-setup.js";
import { type Message, type Tuple, unchanged } from "./pgoutput.js";
import type { Postgres } from "./postgres.js";

interface Output {
  emit(page: TextPage, stamps: Stamp[]): Promise<void>;
  /** Another connection than the one that streams the changes. */
  lookup(): Promise<Postgres>;
}

/** Turns the messages about one table into pages of whole rows. */
export class ChangeDecoder {
  #fields: Field[] = [];
  #keyColumns: number[] = [];
  #transaction = { position: 0n, seq: 0, micros: 0n };
  readonly #pager = new Pager<[Stamp, (Buffer | string | null)[]]>();

  constructor(
    private readonly db: Postgres,
    private readonly setup: Setup,
    private readonly output: Output,
  ) {}

  begin(position: bigint, micros: bigint): void {
    this.#transaction = { position, seq: 0, micros };
  }

  /** The table's columns from here on. */
  async describe({ relation, columns }: Message & { kind: "relation" }): Promise<void> {
    if (relation !== this.setup.relation) return;
    await this.flush();
    this.#fields = columns.map(({ name, oid, modifier }) => this.db.fieldOf(name, oid, modifier));
    const names = columns.map(({ name }) => name);
    this.#keyColumns = this.setup.key.map((name) => names.indexOf(findColumn(names, name)));
  }

  async change(message: Message): Promise<void> {
    const { relation } = this.setup;
    if (message.kind === "truncate" && message.relations.includes(relation)) await this.#add("truncate", []);
    if (!("relation" in message) || message.kind === "relation" || message.relation !== relation) return;
    const { kind, before } = message;
    const after = message.after?.map((value, index) => (value === unchanged ? (before?.[index] ?? unchanged) : value));
    const moved = before && after && this.#keyColumns.some((index) => String(before[index]) !== String(after[index]));
    if (before && (moved || !after)) await this.#add("delete", before);
    if (after)
      await this.#add(moved ? "insert" : kind, after.includes(unchanged) ? await this.#complete(after) : after);
  }

  async flush(): Promise<void> {
    const rows = this.#pager.take();
    if (rows.length === 0) return;
    await this.output.emit(
      TextPage.of(
        this.#fields,
        rows.map(([, cells]) => cells),
      ),
      rows.map(([stamp]) => stamp),
    );
  }

  async #add(op: Stamp["op"], tuple: (Tuple[number] | string)[]): Promise<void> {
    const cells = this.#fields.map((_, index) => (tuple[index] === unchanged ? null : (tuple[index] ?? null)));
    this.#transaction.seq++;
    if (this.#pager.add([{ op, ...this.#transaction }, cells], cells)) await this.flush();
  }

  /** Reads the values that the server left out from the table. If they have changed since, a later change says so. */
  async #complete(tuple: Tuple): Promise<(Buffer | string | null)[]> {
    const existing = this.setup.columns.map(({ name }) => name);
    const list = this.#fields.map(({ name }, index) =>
      tuple[index] === unchanged && existing.includes(name) ? doubleQuoted(name) : "NULL",
    );
    const where = this.setup.key.map((name, index) => `${doubleQuoted(name)} = $${index + 1}`).join(" AND ");
    const sql = `SELECT ${list.join(", ")} FROM ${this.setup.from} WHERE ${where} LIMIT 1`;
    const values = this.#keyColumns.map((index) => String(tuple[index]));
    let found: TextPage | undefined;
    for await (const page of (await this.output.lookup()).pages({ sql, values })) found = page;
    return tuple.map((value, index) =>
      value === unchanged ? ((found?.cell(0, index) as string | null) ?? null) : value,
    );
  }
}
