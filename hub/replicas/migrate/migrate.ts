import fs from "node:fs";
import { pino } from "pino";
import { Fault } from "../../../protocol/fault.js";
import { settingsSchema } from "../../../src/node/modules.js";
import { schemasOf } from "../../../src/node/open.js";
import { loadRole } from "../../../src/node/roles.js";
import type { Report } from "../../../src/platform/http/progress.js";
import type { NodeSettings } from "../../../src/platform/settings/node.js";
import { Secrets } from "../../../src/platform/settings/secrets.js";
import { loadSettings } from "../../../src/platform/settings/settings.js";
import { lockOut } from "../../../src/platform/state/lock.js";
import type { State } from "../../../src/platform/state/state.js";
import { openState, stateFile } from "../../../src/platform/state/state.js";
import { moveDurably } from "../../../src/platform/system/disk.js";
import type { System } from "../../../src/platform/system/system.js";
import { requireKeys } from "../../identity/keys.js";
import { hasArtifacts } from "../../records/artifacts.js";
import { hasUpstream } from "../../relay/upstream.js";
import { hubFact, setHubFact } from "../../store/facts.js";
import { LocalStore } from "../../store/local-store.js";
import { folderName, openBucketStore } from "../../store/open.js";
import type { Places } from "../../store/settings.js";
import type { CatalogTables } from "../../tables/catalog/schema.js";
import { migratedFile, openSharedState } from "../open.js";
import { copyFiles } from "./files.js";
import { copyState } from "./state.js";

export interface Moved {
  /** Set for each part that this run moved. */
  files?: { files: number; sent: number };
  state_rows?: number;
}

/**
 * Moves a stopped hub to the places that its settings name. It deletes nothing, and the hub counts as moved only after
 * the last check, so a run that is cut short can simply be repeated.
 */
export async function migrateHub(dir: string, system: System, report: Report): Promise<Moved> {
  const role = await loadRole("hub");
  const settings = loadSettings(dir, settingsSchema(role), system.env) as NodeSettings & Places;
  const { state, storage } = settings;
  if (!state.url && !storage.url) {
    const remedy = "Set state.url, storage.url or both first; see docs/tasks/scaling.md.";
    throw new Fault("usage", "nowhere_to_go", "The hub's settings name no other place.", remedy);
  }
  if (state.url && hasUpstream({ dir })) {
    const message = "This hub forwards to another, which a hub whose state is in PostgreSQL cannot do.";
    throw new Fault("usage", "shared_relay", message, "Unset state.url. Its files alone can move.");
  }
  const unlock = lockOut(dir);
  const place = { dir, system, secrets: new Secrets(dir, system), log: pino({ level: "silent" }) };
  const opened: State[] = [];
  try {
    const schemas = schemasOf(role);
    const embedded = fs.existsSync(stateFile(dir)) ? await openState(dir, schemas) : undefined;
    if (embedded) opened.push(embedded);
    if (state.url) opened.push((await openSharedState(schemas, { ...state, url: state.url }, place.secrets)).db);
    const [db, shared] = opened;
    if (!db) throw new Fault("usage", "migrated", "The hub's state is not in its directory.", "Set state.url again.");

    await requireKeys(db);

    const result: Moved = {};
    const recorded = await hubFact(db, "store");
    const isElsewhere = recorded !== undefined && recorded !== storage.url && recorded !== (await folderName(place));
    if (isElsewhere && (await hasArtifacts(db))) {
      throw new Fault(
        "usage",
        "wrong_storage",
        `The hub's files are in ${recorded}.`,
        "Only files in this directory can be moved.",
      );
    }
    if (storage.url && recorded !== storage.url) {
      // Opening the local store puts back what a crash had torn.
      await (await LocalStore.open(place)).close();
      const { bucket } = await openBucketStore({ ...place, db }, { ...storage, url: storage.url });
      result.files = await copyFiles(db.withTables<CatalogTables>(), dir, bucket, report);
      if (!shared) await setHubFact(db, "store", storage.url);
    }
    if (!shared) return result;

    result.state_rows = await copyState(db, shared, storage.url ?? (await folderName(place)), report);
    // Closing folds SQLite's log into its file.
    await opened.shift()?.destroy();
    await moveDurably(system.disk, stateFile(dir), migratedFile(dir));
    return result;
  } finally {
    for (const db of opened) await db.destroy();
    unlock();
  }
}
