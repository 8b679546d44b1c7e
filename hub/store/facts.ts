import type { State } from "../../src/platform/state/state.js";
import type { StoreTables } from "./schema.js";

type FactName = StoreTables["hub_facts"]["name"];

export async function hubFact(db: State, name: FactName): Promise<string | undefined> {
  return (
    await db
      .withTables<StoreTables>()
      .selectFrom("hub_facts")
      .select("value")
      .where("name", "=", name)
      .executeTakeFirst()
  )?.value;
}

export async function setHubFact(db: State, name: FactName, value: string): Promise<void> {
  const insert = db.withTables<StoreTables>().insertInto("hub_facts").values({ name, value });
  await insert.onConflict((conflict) => conflict.column("name").doUpdateSet({ value })).execute();
}

export async function forgetHubFact(db: State, name: FactName): Promise<void> {
  await db.withTables<StoreTables>().deleteFrom("hub_facts").where("name", "=", name).execute();
}

/** Sets a fact unless it is set, and returns its value. */
export async function claimHubFact(db: State, name: FactName, value: string): Promise<string | undefined> {
  const insert = db.withTables<StoreTables>().insertInto("hub_facts").values({ name, value });
  await insert.onConflict((conflict) => conflict.doNothing()).execute();
  return hubFact(db, name);
}
