import { sql } from "kysely";
import type { Hold, HoldReason } from "../../protocol/declaration.js";
import { tableOf } from "../../protocol/names.js";
import type { Outbox } from "./outbox.js";
import { awaitingDelivery } from "./schema.js";
import type { Uplink } from "./uplink/uplink.js";

const reasons: Record<string, HoldReason> = { priority: "priority", budget: "budget", window: "link_window" };
/** A path up to its second slash. */
const tableFolder = sql<string>`substr(path, 1, instr(path, '/') + instr(substr(path, instr(path, '/') + 1), '/'))`;

/** Why declared artifacts wait, by table, so that the hub can say it of their gaps. */
export async function waitingTables(outbox: Outbox, uplink: Uplink): Promise<Hold[]> {
  const folders = outbox.db
    .selectFrom("outbox")
    .select(tableFolder.as("folder"))
    .distinct()
    .where("path", "like", "%.parquet");
  const holds = new Map<string, Hold & { tables: string[] }>();
  const add = (reason: HoldReason, name: string | undefined, found: { folder: string }[]): void => {
    const tables = found.flatMap(({ folder }) => tableOf(`${folder}_.parquet`) ?? []);
    const all = new Set([...(holds.get(reason)?.tables ?? []), ...tables]);
    if (all.size > 0) holds.set(reason, { reason, name, tables: [...all].sort() });
  };
  add(
    "undeliverable",
    undefined,
    await folders.where("state", "=", "failed").where("their_sha256", "is", null).execute(),
  );
  for (const [priority, hold] of (uplink.settings.enabled ? await uplink.holds() : []).entries()) {
    const reason = hold && reasons[hold.reason];
    if (reason)
      add(reason, hold.link, await folders.where(awaitingDelivery).where("priority", "=", priority).execute());
  }
  return [...holds.values()];
}
