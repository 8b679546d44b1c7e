import { sql } from "kysely";
import type { Hold, HoldReason } from "../../protocol/declaration.js";
import { tableOf } from "../../protocol/names.js";
import type { Outbox } from "./outbox.js";
import { awaitingDelivery } from "./schema.js";
import type { Uplink } from "./uplink/uplink.js";

const reasons: Record<string, HoldReason> = { priority: "priority", budget: "budget", window: "link_window" };
/** A path up to its second slash. */
const tableFolder = sql<string>`substr(path, 1, instr(path, '/') + instr(substr(path, instr(path, '/') + 1), '/'))`;
/** For a Parquet file, a path that is in the same table. For any other, one that is in none. */
export const tablePath = sql<string>`case when path like '%.parquet' then ${tableFolder} || '_.parquet' else '' end`;

/** Why declared artifacts wait, by table, so that the hub can say it of their gaps. */
export async function waitingTables(outbox: Outbox, uplink: Uplink): Promise<Hold[]> {
  const folders = outbox.db.selectFrom("outbox").select(tablePath.as("example")).distinct();
  const holds = new Map<string, Hold & { tables: string[] }>();
  const add = (reason: HoldReason, name: string | undefined, found: { example: string }[]): void => {
    const tables = found.flatMap(({ example }) => tableOf(example) ?? []);
    const all = new Set([...(holds.get(reason)?.tables ?? []), ...tables]);
    if (all.size > 0) holds.set(reason, { reason, name, tables: [...all].sort() });
    if (tables.length < found.length) holds.set(`${reason} of other files`, { reason, name, tables: [] });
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
