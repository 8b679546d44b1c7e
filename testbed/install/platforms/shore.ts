// The hub of a spoke in a root. They meet only by a drive, which is a folder.
import assert from "node:assert/strict";
import fs from "node:fs";
import { hubward, hubwardJson } from "../../harness/processes.js";
import type { Site } from "../../harness/site.js";
import type { Root } from "./root.js";

/** Leaves a join code in the root. What it gives checks that each row that the guest logged has arrived, once. */
export async function shoreFor(site: Site, root: Root): Promise<(drive: string, rows: number) => Promise<void>> {
  const { dir } = await site.initHub();
  const { join } = await hubwardJson<{ join: string }>(dir, ["spokes", "add", "ship-1"]);
  fs.writeFileSync(`${root.folder}/test/join.txt`, join);
  return async (drive, rows) => {
    await hubwardJson(dir, ["import", drive], { env: { HUBWARD_BUNDLES_ALLOWED_DIRS: drive } });
    const sql = "SELECT count(*), count(DISTINCT note) FROM plant.notes";
    const { stdout, stderr } = await hubward(dir, ["query", sql, "--format", "csv", "--require-complete"]);
    assert.equal(stdout.trim().split("\n").at(-1), `${rows},${rows}`, stderr);
  };
}
