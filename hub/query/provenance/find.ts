import { Fault } from "../../../protocol/fault.js";
import { allowsArtifact, type Scope } from "../../../src/platform/auth/scope.js";
import { isOnPaths } from "../../records/stored-form.js";
import type { ArtifactRow } from "../../tables/catalog/contents.js";
import { selectArtifacts } from "../../tables/catalog/contents.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";

/** The copies on a path that is given as `<spoke>/<path>`. The one that is held comes first. */
export async function copiesNamed(db: CatalogDb, name: string): Promise<ArtifactRow[]> {
  const [spoke = "", ...path] = name.split("/");
  const copies = await selectArtifacts(db)
    .where("artifact.spoke_id", "=", spoke)
    .where(isOnPaths([path.join("/")], "artifact"))
    .orderBy("artifact.id")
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
    ? selectArtifacts(db).where("artifact.sha256", "like", `${name.toLowerCase()}%`)
    : selectArtifacts(db)
        .where(isOnPaths([name], "artifact"))
        .where("artifact.state", "=", "held");
  const [found, ...others] = (await query.limit(1000).execute()).filter(isVisible);
  if (!found) {
    const remedy = "Give a row's _artifact, which is <spoke>/<path>. The table hubward.artifacts lists them.";
    throw new Fault("not_found", "unknown_artifact", `The hub has no artifact ${name}.`, remedy);
  }
  if (others.length === 0) return found;
  const message = `${name} could be ${[found, ...others.slice(0, 4)].map(artifactName).join(" or ")}.`;
  throw new Fault("usage", "ambiguous_artifact", message, "Give it as <spoke>/<path>.");
}
