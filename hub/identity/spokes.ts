import { sql } from "kysely";
import type { Db } from "../records/db.js";
import type { Spoke } from "./registry.js";
import { identityTables } from "./schema.js";

export type ListedSpoke = Omit<Spoke, "secret_pending" | "public_key" | "hub_key" | "vitals">;

/** Every registered spoke by ID, with nothing of its keys. */
export async function listSpokes(db: Db): Promise<ListedSpoke[]> {
  const rows = await identityTables(db)
    .selectFrom("spokes")
    .select(["id", "name", "labels", "enabled", "registered_at", "last_seen_at", "heard_through"])
    .select(["last_route", "clock_skew_ms"])
    .orderBy("id")
    .execute();
  return rows.map((row) => ({ ...row, labels: JSON.parse(row.labels) }));
}

/** The time up to which all enabled spokes, or those among `spokes`, have told what they had. Null if one never has. */
export async function heardThrough(db: Db, spokes?: string[]): Promise<number | null> {
  let query = identityTables(db)
    .selectFrom("spokes")
    .select(sql<number | null>`min(coalesce(heard_through, 0))`.as("at"));
  if (spokes) query = query.where("id", "in", ["", ...spokes]);
  return (await query.where("enabled", "=", 1).executeTakeFirstOrThrow()).at || null;
}
