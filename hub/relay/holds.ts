import type { Hold } from "../../protocol/declaration.js";
import type { BaseNode } from "../../src/platform/module.js";
import { identityTables } from "../identity/schema.js";
import { relayDb } from "./schema.js";

/** The hub above cannot wait for a spoke that it has not been told of, so the relay's own moment waits in its place. */
export async function untoldSpokes({ db }: BaseNode): Promise<Hold[]> {
  const identity = identityTables(db);
  const told = relayDb(db).selectFrom("relay_progress").select("spoke_id").where("job", "=", "forward");
  const [first, ...more] = await identity
    .selectFrom("spokes")
    .select(["id", "registered_at"])
    .where("enabled", "=", 1)
    // An Arc spoke's files are never forwarded, and a lower relay answers for its own spokes.
    .where((row) => row.or([row("last_route", "is", null), row("last_route", "!=", "arc")]))
    .where("id", "not in", identity.selectFrom("relayed").select("spoke_id"))
    .where("id", "not in", told.where("note", "is not", null))
    .orderBy("registered_at")
    .orderBy("id")
    .execute();
  if (!first) return [];
  const name = more.length > 0 ? `${first.id} and ${more.length} more` : first.id;
  return [{ reason: "relayed", name, since: Math.floor(first.registered_at) }];
}
