import { Fault } from "../../../protocol/fault.js";
import type { State } from "../../../src/platform/state/state.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { copiesNotHeld, settleToldConflicts, toldConflicts } from "../../records/conflicts.js";
import { retypeTablesOf } from "../../tables/catalog/columns.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import type { Engine } from "../../tables/engine.js";
import { copiesNamed } from "./find.js";

/** A path that has had more than one content. */
export interface Conflict {
  artifact: string;
  spoke: string;
  path: string;
  copies: {
    sha256: string;
    /** Null for a copy that is only on its spoke. */
    size: number | null;
    state: string;
    route: string;
    received_at?: string;
    location: string | null;
  }[];
}

async function conflictAt({ db }: Engine, artifact: string): Promise<Conflict | undefined> {
  const copies = await copiesNamed(db, artifact);
  const [first] = copies;
  if (!first) return undefined;
  const told = await toldConflicts(db, first);
  if (copies.length + told.length < 2) return undefined;
  return {
    ...{ artifact, spoke: first.spoke_id, path: first.path },
    copies: [
      ...copies.map(({ sha256, size, state, route, received_at, location }) => {
        return { sha256, size, state, route, received_at: isoTime(received_at), location };
      }),
      ...told.map(({ sha256 }) => ({ sha256, size: null, state: "on_spoke", route: "arc", location: null })),
    ],
  };
}

interface ConflictRequest {
  /** With those that are settled. */
  all: boolean;
  spoke?: string;
  path?: string;
  offset?: number;
  limit?: number;
}

export async function listConflicts(
  engine: Engine,
  { all, spoke, path, offset = 0, limit = Number.POSITIVE_INFINITY }: ConflictRequest,
): Promise<{ conflicts: Conflict[]; total: number }> {
  const copies = await copiesNotHeld(engine.db);
  const found = [...copies.filter(({ state }) => all || state === "conflict"), ...(await toldConflicts(engine.db))];
  const wanted = found.filter((one) => one.spoke_id === (spoke ?? one.spoke_id) && one.path === (path ?? one.path));
  const names = [...new Set(wanted.map(artifactName))].sort();
  const conflicts: Conflict[] = [];
  for (const name of names.slice(offset, offset + limit)) {
    const conflict = await conflictAt(engine, name);
    if (conflict) conflicts.push(conflict);
  }
  return { conflicts, total: names.length };
}

/** `keep` is the start of a copy's hash, `held` for the copy in the tables, or `latest` for the last to arrive. */
export async function resolveConflict(engine: Engine, artifact: string, keep: string): Promise<Conflict> {
  const conflict = await conflictAt(engine, artifact);
  const remedy = "`hubward conflicts list` shows each conflict and its copies.";
  if (!conflict) throw new Fault("not_found", "unknown_conflict", `${artifact} has no conflict.`, remedy);
  const copies = (await copiesNamed(engine.db, artifact)).sort((a, b) => a.id - b.id);
  const absent = conflict.copies.filter(({ state }) => state === "on_spoke");
  if (absent.some(({ sha256 }) => keep === "latest" || sha256.startsWith(keep.toLowerCase()))) {
    const message = `That copy of ${artifact} is only on its spoke, which does not send a file that is in conflict.`;
    throw new Fault("usage", "unknown_copy", message, "Send it under another path, then keep `held` here.");
  }
  const [chosen, ...others] = copies.filter(({ sha256, state }, at) =>
    keep === "latest" ? at === copies.length - 1 : state === keep || sha256.startsWith(keep.toLowerCase()),
  );
  if (!chosen || others.length > 0) {
    throw new Fault("usage", "unknown_copy", `${keep} does not name exactly one copy of ${artifact}.`, remedy);
  }
  await settleToldConflicts(engine.db, conflict.spoke, conflict.path);
  if (copies.length === 1) return { ...conflict, copies: conflict.copies.filter((copy) => !absent.includes(copy)) };
  // No query is planned between the old copy leaving the tables and the new one joining them.
  const { catalog, node } = engine;
  const ids = copies.map(({ id }) => id);
  async function noteChanges(trx: State): Promise<void> {
    await retypeTablesOf(trx as CatalogDb, ids);
    await catalog.noteChanges(trx as CatalogDb, ids);
  }
  await catalog.current(() =>
    node.committer.resolveConflict(conflict.spoke, conflict.path, chosen.sha256, noteChanges),
  );
  return (await conflictAt(engine, artifact)) as Conflict;
}
