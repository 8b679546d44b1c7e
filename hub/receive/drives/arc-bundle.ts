import path from "node:path";
import {
  arcDataFolder,
  arcLimits,
  isArcManifestOf,
  peekArcManifest,
  readArcEntries,
  writeArcAck,
} from "../../../protocol/bundle/arc.js";
import { badBundle, layouts } from "../../../protocol/bundle/layout.js";
import { readBlocks } from "../../../src/platform/system/hash-file.js";
import { Copies } from "../../records/copies.js";
import type { HubNode } from "../node.js";
import { type Bundle, type ReadHead, signerOf } from "./bundle.js";

const names = layouts.arc;

/** Opens a bundle in Arc's form. */
export async function openArcBundle(node: HubNode, readHead: ReadHead): Promise<Bundle> {
  const manifest = peekArcManifest(await readHead(names.manifest, arcLimits.manifestBytes));
  const { bundle_id: id, spoke_id: spoke } = manifest;
  const { publicKey, secrets } = await signerOf(node, "arc", manifest);
  const secret = secrets.find((one) => isArcManifestOf(one, manifest));
  if (secret === undefined) {
    throw badBundle(names.manifest, `its MAC does not match the secret of spoke ${spoke}.`, undefined, "bad_mac");
  }
  if (publicKey !== null) {
    const problem = `spoke ${spoke} has a signing key, so a MAC alone no longer speaks for it.`;
    const remedy = "Run `hubward revert BUNDLE` on the spoke, and export without --format arc.";
    throw badBundle(names.manifest, problem, remedy, "signature_required");
  }
  const list = await readHead(names.entries, arcLimits.entriesBytes);
  const entries = readArcEntries(manifest, list).map(({ size_bytes: size, ...entry }) => ({ ...entry, size }));
  const nameOf = (entry: { path: string }): string => `${arcDataFolder}/${entry.path}`;

  return {
    ...{ id, spoke, format: "arc", createdAt: manifest.created_at * 1000, artifacts: entries.length },
    bytes: entries.reduce((sum, { size }) => sum + size, 0),
    files: new Map(entries.map((entry) => [nameOf(entry), entry.size])).set(names.entries, list.length),

    async unpack({ folder, spool, counter }) {
      for (const entry of entries) {
        async function* body(): AsyncGenerator<Buffer> {
          for await (const block of readBlocks(path.join(folder, nameOf(entry)), 0, entry.size)) {
            counter.add(block.length);
            yield block;
          }
        }
        if (await spool.add(entry, 0, entry.size, body())) continue;
        throw badBundle(nameOf(entry), `its SHA-256 is not the one in ${names.entries}.`);
      }
      spool.endBatch([]);
    },

    async ack() {
      const copies = await Copies.of(
        node.db,
        spoke,
        entries.map((entry) => entry.path),
      );
      const inState = (...states: string[]): string[] =>
        entries.filter((entry) => states.includes(copies.stateOf(entry) ?? "")).map((entry) => entry.path);
      const conflicts = inState("conflict").map((one) => ({ path: one, their_sha256: copies.ownerOf(one) ?? "" }));
      const now = Math.floor(node.system.clock.now() / 1000);
      return writeArcAck(secret, manifest, now, inState("held", "superseded"), conflicts);
    },
  };
}
