import type { Hold } from "../../protocol/declaration.js";
import type { Vitals } from "../../protocol/notices.js";
import { bearsOn } from "../../src/platform/holds.js";
import type { Db } from "../records/db.js";
import { believed } from "./holds.js";
import type { Labels, Spoke } from "./registry.js";
import { identityTables } from "./schema.js";

export type ListedSpoke = Omit<Spoke, "secret_pending" | "public_key" | "hub_key" | "vitals" | "url">;

/** Every registered spoke by ID, with nothing of its keys. `heard_through` is that of these tables, or of all. */
export async function listSpokes(db: Db, now = Number.POSITIVE_INFINITY, tables?: string[]): Promise<ListedSpoke[]> {
  const rows = await identityTables(db)
    .selectFrom("spokes")
    .select(["id", "name", "labels", "enabled", "registered_at", "last_seen_at", "heard_through", "holds"])
    .select(["last_route", "clock_skew_ms"])
    .orderBy("id")
    .execute();
  return rows.map((row) => {
    const holds: Hold[] | undefined = JSON.parse(row.holds ?? "null")?.filter((hold: Hold) => bearsOn(hold, tables));
    const heard_through = heardThrough({ heard_through: believed(row.heard_through, now), holds });
    return { ...row, labels: JSON.parse(row.labels), holds, heard_through };
  });
}

/** A spoke's moment, set back by its holds. Null if it has declared nothing yet. */
export function heardThrough({ heard_through, holds = [] }: Pick<Spoke, "heard_through" | "holds">): number | null {
  return Math.min(heard_through ?? 0, ...holds.flatMap(({ since }) => since ?? [])) || null;
}

/** The IDs of the spokes that have all of these labels. */
export async function spokesLabelled(db: Db, wanted: Record<string, string>): Promise<string[]> {
  const rows = await identityTables(db).selectFrom("spokes").select(["id", "labels"]).orderBy("id").execute();
  const pairs = Object.entries(wanted);
  return rows.flatMap(({ id, labels }) => {
    const own = JSON.parse(labels);
    return pairs.every(([key, value]) => own[key] === value) ? id : [];
  });
}

/** The enabled spokes that no relay has brought, oldest first. */
export function directSpokes(db: Db): Promise<Pick<Spoke, "id" | "last_route">[]> {
  const identity = identityTables(db);
  return identity
    .selectFrom("spokes")
    .select(["id", "last_route"])
    .where("enabled", "=", 1)
    .where("id", "not in", identity.selectFrom("relayed").select("spoke_id"))
    .orderBy("registered_at")
    .orderBy("id")
    .execute();
}

export interface SeenSpoke {
  id: string;
  publicKey: string | null;
  labels: Labels;
  isEnabled: boolean;
  lastSeenAt: number | null;
  isOnLink: boolean;
  vitals?: Vitals;
}

/** Every registered spoke by ID, with when and how it was last heard from, and what it said of itself. */
export async function spokesAsLastSeen(db: Db): Promise<SeenSpoke[]> {
  const all = identityTables(db).selectFrom("spokes").orderBy("id");
  const rows = await all
    .select(["id", "public_key", "labels", "enabled", "last_seen_at", "last_route", "vitals"])
    .execute();
  return rows.map((row) => ({
    ...{ id: row.id, labels: JSON.parse(row.labels), isEnabled: row.enabled === 1, lastSeenAt: row.last_seen_at },
    ...{ isOnLink: row.last_route === "link", vitals: JSON.parse(row.vitals ?? "null") ?? undefined },
    publicKey: row.public_key,
  }));
}
