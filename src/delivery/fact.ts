import type { z } from "zod";
import type { State } from "../platform/state/state.js";
import type { DeliveryTables } from "./schema.js";

/** A small value that is kept in the state under a name. */
export class Fact<T> {
  constructor(
    private readonly name: string,
    private readonly schema: z.ZodType<T>,
  ) {}

  async read(db: State): Promise<T | undefined> {
    const facts = db.withTables<DeliveryTables>().selectFrom("facts");
    const row = await facts.select("value").where("name", "=", this.name).executeTakeFirst();
    return row && this.schema.parse(JSON.parse(row.value));
  }

  /** An unchanged value costs no write to the disk. */
  async write(db: State, content: T): Promise<void> {
    const value = JSON.stringify(content);
    await db
      .withTables<DeliveryTables>()
      .insertInto("facts")
      .values({ name: this.name, value })
      .onConflict((conflict) => conflict.column("name").doUpdateSet({ value }).where("facts.value", "!=", value))
      .execute();
  }
}
