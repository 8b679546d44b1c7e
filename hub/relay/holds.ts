import type { Hold } from "../../protocol/declaration.js";
import type { BaseNode } from "../../src/platform/module.js";
import { directSpokes } from "../identity/spokes.js";
import { relayDb } from "./schema.js";

/** The hub above cannot wait for a spoke that it has not been told of, so the relay's own moment waits in its place. */
export async function untoldSpokes({ db }: BaseNode): Promise<Hold[]> {
  const forwarded = relayDb(db).selectFrom("relay_progress").select("spoke_id").where("job", "=", "forward");
  const told = new Set((await forwarded.where("note", "is not", null).execute()).map(({ spoke_id }) => spoke_id));
  // An Arc spoke's files are never forwarded, and a lower relay answers for its own spokes.
  const [first, ...more] = (await directSpokes(db)).filter(
    ({ id, last_route }) => last_route !== "arc" && !told.has(id),
  );
  if (!first) return [];
  const name = more.length > 0 ? `${first.id} and ${more.length} more` : first.id;
  // A device may have rows from before it was registered, as one that has left another hub does.
  return [{ reason: "relayed", name, since: 0 }];
}
