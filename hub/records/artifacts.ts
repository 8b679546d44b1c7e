import type { Selectable } from "kysely";
import { tableOf } from "../../protocol/names.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { Coordination } from "../../src/platform/state/coordination.js";
import { inChunks, insertRows } from "../../src/platform/state/state.js";
import type { Db } from "./db.js";
import { addHoldings } from "./holdings.js";
import { entryPages } from "./ledger/entries.js";
import type { EpochName } from "./ledger/epochs.js";
import type { StateOf } from "./ledger/record.js";
import { reviewGaps } from "./ledger/record.js";
import type { RecordTables } from "./schema.js";
import { recordTables } from "./schema.js";
import { isOnPaths, pathKey, storedForm, storedLocation } from "./stored-form.js";

export type Artifact = Selectable<RecordTables["artifacts"]>;

/** A file that the store has just made durable. */
export interface PlacedArtifact extends Pick<Artifact, "path" | "sha256" | "size" | "state"> {
  location: string;
  epoch?: string;
  seq?: number;
  /** It takes the place of a damaged copy. */
  mends?: true;
}

/** Records a spoke's new files, and closes the gaps that they fill. */
export async function recordArtifacts(
  trx: Db,
  { spoke, route, now }: { spoke: string; route: string; now: number },
  files: PlacedArtifact[],
  stateOf: StateOf,
): Promise<void> {
  const rows = files
    .filter(({ mends }) => !mends)
    .map(({ path, sha256, size, state, location, epoch = null, seq = null }) => ({
      spoke_id: spoke,
      path,
      sha256,
      size,
      table_name: tableOf(path),
      state,
      location,
      route,
      received_at: now,
      epoch,
      seq,
    }));
  const stored = rows.map((row) => storedForm(recordTables(trx), row));
  await insertRows(recordTables(trx), "artifacts", stored);
  for (const { path, sha256, location } of files.filter(({ mends }) => mends)) {
    const damaged = recordTables(trx)
      .updateTable("artifacts")
      .where((row) => row.and({ spoke_id: spoke, path, path_key: pathKey(path), sha256 }));
    await damaged.set({ ...storedLocation(recordTables(trx), location), damage: null }).execute();
  }
  await addHoldings(trx, spoke, files);
  await reviewGaps(
    trx,
    spoke,
    files.map(({ path }) => path),
    stateOf,
  );
}

export async function hasArtifacts(db: Db): Promise<boolean> {
  return !!(await recordTables(db).selectFrom("artifacts").select("id").limit(1).executeTakeFirst());
}

/** The highest ID below which no artifact is still to be committed, by any replica. */
export function lastArtifactId(coordination: Coordination): Promise<number> {
  return coordination.betweenInserts("artifacts", async (db) => {
    const highest = recordTables(db)
      .selectFrom("artifacts")
      .select(({ fn }) => fn.max<number | null>("id").as("id"));
    return (await highest.executeTakeFirstOrThrow()).id ?? 0;
  });
}

/** Notes that artifacts no longer have files of their own, and returns where those are. A redelivery stays a no-op. */
export async function releaseOriginals(trx: Db, ids: number[]): Promise<string[]> {
  const locations: string[] = [];
  for (const some of inChunks(ids)) {
    const rows = await recordTables(trx).selectFrom("artifacts").select("location").where("id", "in", some).execute();
    locations.push(...rows.flatMap(({ location }) => location ?? []));
    await recordTables(trx)
      .updateTable("artifacts")
      .set(storedLocation(recordTables(trx), null))
      .where("id", "in", some)
      .execute();
  }
  return locations;
}

export type Original = Artifact & { seq: number; location: string };

/** The files that came under these entries, in order. After a fork, a file belongs to the epoch that brought it. */
export async function* originalsUnder(db: Db, name: EpochName, seqs: Ranges): AsyncGenerator<Original> {
  const files = recordTables(db).selectFrom("artifacts").selectAll().where("spoke_id", "=", name.spoke);
  for await (const page of entryPages(db, name, ["artifact"], seqs)) {
    const paths = page.map(({ entry }) => entry.path);
    const found = await files.where(isOnPaths(paths)).execute();
    const byKey = new Map(found.map((file) => [`${file.sha256}/${file.path}`, file]));
    for (const { seq, entry } of page) {
      const file = byKey.get(`${entry.sha256}/${entry.path}`);
      if (file?.location && (file.epoch ?? name.epoch) === name.epoch) yield { ...file, seq, location: file.location };
    }
  }
}
