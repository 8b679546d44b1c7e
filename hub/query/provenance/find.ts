import { sql } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import type { RunRecord } from "../../../protocol/ledger.js";
import { allowsArtifact, type Scope } from "../../../src/platform/auth/scope.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import { type ArtifactRow, selectArtifacts } from "./catalog-rows.js";

/** The copies on a path that is given as `<spoke>/<path>`. The one that is held comes first. */
export async function copiesNamed(db: CatalogDb, name: string): Promise<ArtifactRow[]> {
  const [spoke = "", ...path] = name.split("/");
  const copies = await selectArtifacts(db)
    .where("artifacts.spoke_id", "=", spoke)
    .where("artifacts.path", "=", path.join("/"))
    .orderBy("artifacts.id")
    .execute();
  return copies.sort((a, b) => Number(b.state === "held") - Number(a.state === "held"));
}

/** An artifact by its `_artifact` value, or else by its path alone or the start of its hash, if that is unique. */
export async function findArtifact(db: CatalogDb, name: string, scope: Scope = {}): Promise<ArtifactRow> {
  const isVisible = (row: ArtifactRow): boolean => allowsArtifact(scope, row);
  const [named] = (await copiesNamed(db, name.replace(/^data\//, "")))
    .concat(await copiesNamed(db, name))
    .filter(isVisible);
  if (named) return named;
  const query = /^[0-9a-f]{8,64}$/i.test(name)
    ? selectArtifacts(db).where("artifacts.sha256", "like", `${name.toLowerCase()}%`)
    : selectArtifacts(db)
        .where("artifacts.spoke_id", "in", db.selectFrom("holdings").select("spoke_id"))
        .where("artifacts.path", "=", name)
        .where("artifacts.state", "=", "held");
  const [found, ...others] = (await query.limit(1000).execute()).filter(isVisible);
  if (!found) {
    const remedy = "Give a row's _artifact, which is <spoke>/<path>. The table hubward.artifacts lists them.";
    throw new Fault("not_found", "unknown_artifact", `The hub has no artifact ${name}.`, remedy);
  }
  if (others.length === 0) return found;
  const message = `${name} could be ${[found, ...others.slice(0, 4)].map(artifactName).join(" or ")}.`;
  throw new Fault("usage", "ambiguous_artifact", message, "Give it as <spoke>/<path>.");
}

export interface LedgerRun {
  spoke_id: string;
  epoch: string;
  seq: number;
  run: RunRecord;
}

/** A run's ledger entry. `near` is an artifact of the run: the entry is close by, and is wanted from that epoch. */
export async function findRun(
  db: CatalogDb,
  id: string,
  near?: Omit<LedgerRun, "run">,
): Promise<LedgerRun | undefined> {
  const entries = db
    .selectFrom("entries")
    .select(["spoke_id", "epoch", "seq", "text"])
    .where("kind", "=", "run")
    .where(sql<boolean>`replace(text, ${JSON.stringify(id)}, '') != text`);
  const inEpoch = near && entries.where("spoke_id", "=", near.spoke_id).where("epoch", "=", near.epoch);
  const queries = near && inEpoch ? [inEpoch.where("seq", ">", near.seq).orderBy("seq").limit(1), inEpoch] : [entries];
  for (const query of queries) {
    for (const { text, ...place } of await query.execute()) {
      const { run } = JSON.parse(text);
      if (run.id === id) return { ...place, run };
    }
  }
  return undefined;
}
