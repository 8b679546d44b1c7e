// The bytes and records that outlast the rows of a table: other files, staged uploads, orphans, damage and conflicts.
import { isParcelPath } from "../../../protocol/parcel.js";
import { uploadId } from "../../../protocol/receipt.js";
import type { Artifact } from "../../records/artifacts.js";
import { settleConflict } from "../../records/conflicts.js";
import { clearDamage } from "../../records/damage.js";
import { gapPages } from "../../records/gaps.js";
import { isOnPaths } from "../../records/stored-form.js";
import { artifactView } from "../../records/views.js";
import { discardOriginals } from "../catalog/removal.js";
import type { CatalogDb } from "../catalog/schema.js";
import { groupBy } from "../compaction/tiers.js";
import type { Engine } from "../engine.js";
import { mark } from "./records.js";

/** A spoke's artifacts that are in no table. A relay's parcels are left out, since they hold other spokes' data. */
export async function otherFilesOf(db: CatalogDb, spoke: string): Promise<number[]> {
  const own = db.selectFrom(artifactView).select(["id", "path"]).where("spoke_id", "=", spoke);
  const files = await own.where("table_name", "is", null).where("location", "is not", null).execute();
  return files.filter(({ path }) => !isParcelPath(path)).map(({ id }) => id);
}

export async function eraseOtherFiles(trx: CatalogDb, erasure: number, artifacts: number[]): Promise<void> {
  await discardOriginals(trx, artifacts);
  const parts = artifacts.map((id) => ({ id, erased: 0 }));
  await mark(trx, erasure, "done", parts);
}

// The return type is Kysely's builder, so it is left to inference.
function selectDone(db: CatalogDb, erasure: number) {
  return db
    .selectFrom("erased_artifacts as mark")
    .innerJoin(artifactView, "artifact.id", "mark.artifact_id")
    .selectAll("artifact")
    .where("mark.erasure_id", "=", erasure)
    .where("mark.state", "=", "done");
}

/** A path has no conflict left once the copies that came later have no rows. */
async function settleEmptied(trx: CatalogDb, spoke: string, paths: string[]): Promise<void> {
  for (const path of paths) {
    const copies = await trx
      .selectFrom(artifactView)
      .leftJoin("catalog_artifacts", "artifact_id", "id")
      .select(["state", "sha256", "location", "file_id"])
      .where("spoke_id", "=", spoke)
      .where(isOnPaths([path], "artifact"))
      .execute();
    const isOpen = copies.some(
      ({ state, location, file_id }) => state === "conflict" && (location ?? file_id) !== null,
    );
    const held = copies.find(({ state }) => state === "held");
    if (held && !isOpen) await settleConflict(trx, spoke, path, held.sha256);
  }
}

/** The hub must not wait for bytes that it would only erase again, nor keep those that came meanwhile. */
function closeRecords({ node, catalog }: Engine, erasure: number, spoke: string, ids: number[]): Promise<void> {
  return node.committer.withSpokeLock(spoke, () =>
    catalog.change(async (trx) => {
      const read = trx.selectFrom("catalog_files").select("artifact_id").where("artifact_id", "in", ids);
      const own = selectDone(trx, erasure).where("artifact.id", "in", ids);
      const artifacts = await own.where("artifact.id", "not in", read).execute();
      const damaged = artifacts.filter(({ damage }) => damage !== null);
      await clearDamage(trx, spoke, damaged);
      const kept = artifacts.filter(({ location }) => location !== null).map(({ id }) => id);
      await discardOriginals(trx, kept);
      const contested = artifacts.filter(({ state }) => state === "conflict").map(({ path }) => path);
      await settleEmptied(trx, spoke, [...new Set(contested)]);
    }),
  );
}

const homesOf = (artifact: Artifact): string[] => [
  `data/${artifact.spoke_id}/${artifact.path}`,
  `conflicts/${artifact.spoke_id}/${uploadId(artifact)}`,
];

/** Clears up after the artifacts that have lost rows, and after all of `wholeSpoke`. */
export async function removeLeftovers(engine: Engine, erasure: number, wholeSpoke?: string): Promise<void> {
  const { db, node } = engine;
  const { store } = node;
  const orphans = await store.orphans();
  const homeOf = (orphan: string): string => orphan.split("/").slice(2).join("/");
  const homes = new Set(orphans.map(homeOf));
  const erasedHomes = new Set<string>();
  const done = selectDone(db, erasure).orderBy("mark.artifact_id").limit(500);
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: Artifact[] = await done.where("mark.artifact_id", ">", after).execute();
    for (const own of groupBy(page, ({ spoke_id }) => spoke_id)) {
      const { spoke_id: spoke } = own[0] as Artifact;
      const open = own.filter(({ damage, location, state }) => (damage ?? location) !== null || state === "conflict");
      const ids = open.map(({ id }) => id);
      if (ids.length > 0) await closeRecords(engine, erasure, spoke, ids);
      const staged = await store.staging.list(spoke);
      for (const artifact of own) if (uploadId(artifact) in staged) await store.staging.discard({ ...artifact, spoke });
    }
    for (const home of page.flatMap(homesOf)) if (homes.has(home)) erasedHomes.add(home);
    after = page.at(-1)?.id;
  }
  if (wholeSpoke !== undefined) {
    for (const home of homes)
      if (home.split("/")[1] === wholeSpoke && !home.startsWith("tables/")) erasedHomes.add(home);
    const staged = await store.staging.list(wholeSpoke);
    for await (const page of gapPages(db, ["missing", "lost"], { spokes: [wholeSpoke] }))
      for (const gap of page) if (uploadId(gap) in staged) await store.staging.discard({ ...gap, spoke: wholeSpoke });
  }
  const gone = orphans.filter((orphan) => erasedHomes.has(homeOf(orphan)));
  if (gone.length > 0) await store.remove(gone);
}
