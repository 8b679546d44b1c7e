// The packages that the hub keeps, in order to make deltas against them.
import type { Kysely } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import { isSamePackage, type PackageId, signedRelease, upgradeOrder } from "../../../protocol/release/release.js";
import { type State, since } from "../../../src/platform/state/state.js";
import type { IdentityNode } from "../../identity/node.js";
import { ownSpokes } from "../orders/aim.js";
import { pinFile, readKept, requireKept } from "../orders/files.js";
import { deployDb } from "../orders/schema.js";
import { Targets } from "../orders/targets.js";
import type { UpgradeRequest } from "./requests.js";

export const upgradeName = "upgrade";

type Tables = { packages: PackageId & { listing: string; sha256: string } };
const on = (db: State): Kysely<Tables> => db.withTables<Tables>();

export const createPackages = since("0.2.0", async ({ schema }) => {
  let table = schema.createTable("packages").addColumn("listing", "text", (column) => column.primaryKey());
  for (const name of ["name", "version", "arch", "sha256"]) {
    table = table.addColumn(name, "text", (column) => column.notNull()) as typeof table;
  }
  await table.execute();
});

export const keptPackages = ({ db }: IdentityNode): Promise<Tables["packages"][]> =>
  on(db).selectFrom("packages").selectAll().execute();

export async function keepPackages(node: IdentityNode, packages: UpgradeRequest["packages"]): Promise<void> {
  const kept = new Set((await keptPackages(node)).map(({ listing }) => listing));
  for (const { id, file } of packages.filter((one) => !kept.has(one.id.listing))) {
    const { name, version, arch, listing } = id;
    await requireKept(node, [{ name, ...file }]);
    await pinFile(node, file.sha256);
    const adding = on(node.db).insertInto("packages").values({ name, version, arch, listing, sha256: file.sha256 });
    await adding.onConflict((conflict) => conflict.doNothing()).execute();
  }
}

export async function readKeptPackage(node: IdentityNode, listing: string): Promise<AsyncGenerator<Buffer>> {
  const found = (await keptPackages(node)).find((one) => one.listing === listing);
  if (found) return readKept(node, found.sha256);
  throw new Fault("not_found", "unknown_file", "The hub does not have that package.", "Give it with --base.");
}

/** Lets go of those that no spoke has, and that none was last told to install. */
export async function sweepPackages(node: IdentityNode): Promise<void> {
  const kept = await keptPackages(node);
  if (kept.length === 0) return;
  const [spokes, targets] = [await ownSpokes(node), await Targets.read(deployDb(node.db))];
  const texts = new Set(spokes.flatMap((spoke) => targets.of(spoke, true).get(upgradeName)?.ownText ?? []));
  const coming = [...texts].map((text) =>
    signedRelease.peek(Buffer.from(upgradeOrder.parse(JSON.parse(text)).release), "it"),
  );
  for (const one of kept) {
    if (spokes.some(({ vitals }) => vitals?.package?.listing === one.listing)) continue;
    if (coming.some((release) => isSamePackage(release, one))) continue;
    await on(node.db).deleteFrom("packages").where("listing", "=", one.listing).execute();
    await pinFile(node, one.sha256, false);
  }
}
