import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { stateFolder } from "../../src/platform/folders.js";
import type { BaseNode } from "../../src/platform/module.js";
import { writeDurably } from "../../src/platform/system/disk.js";
import { hasArtifacts } from "../records/artifacts.js";
import type { BucketStore } from "./bucket/store.js";
import { claimHubFact, forgetHubFact, hubFact } from "./facts.js";
import { LocalStore } from "./local-store.js";
import type { Places } from "./settings.js";
import type { Store } from "./store.js";

/** What a shared state calls this directory. */
export async function folderName({ dir, system }: Pick<BaseNode, "dir" | "system">): Promise<string> {
  const file = path.join(stateFolder(dir), "directory-id");
  if (!fs.existsSync(file)) await writeDurably(system.disk, file, system.random(8).toString("hex"));
  return `directory ${fs.readFileSync(file, "utf8")}`;
}

/** A hub that looked for its files in the wrong place would take them all for lost, and put new ones there. */
async function checkPlace(node: BaseNode, url: string | undefined): Promise<void> {
  const { db, coordination } = node;
  const here = url ?? (coordination.hasPeers ? await folderName(node) : undefined);
  const isEmpty = !(await hasArtifacts(db));
  // A mistyped place can be corrected while it has nothing, unless other replicas may be using it.
  if (isEmpty && !coordination.hasPeers) await forgetHubFact(db, "store");
  const there = await (here && isEmpty ? claimHubFact(db, "store", here) : hubFact(db, "store"));
  if (there === here) return;
  const moving = isEmpty ? " It has none yet, so with every replica stopped, `hubward migrate` changes the place." : "";
  const [message, remedy] = there?.includes("://")
    ? [`The hub's files are in ${there}.`, `Set storage.url to that.${moving}`]
    : url
      ? ["storage.url is set, and the hub's files are still in its directory.", "Run `hubward migrate` there."]
      : [
          "The hub's files are in another directory.",
          "Replicas need storage.url. Set it there, and run `hubward migrate`.",
        ];
  throw new Fault("usage", "wrong_storage", message, remedy);
}

export async function openBucketStore(
  node: Parameters<typeof BucketStore.open>[0],
  storage: Places["storage"] & { url: string },
): Promise<BucketStore> {
  return (await import("./bucket/store.js")).BucketStore.open(node, storage);
}

export async function openStore(node: BaseNode, { storage }: Places): Promise<Store> {
  const { url } = storage;
  await checkPlace(node, url);
  return url ? openBucketStore(node, { ...storage, url }) : LocalStore.open(node);
}
