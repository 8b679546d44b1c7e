import path from "node:path";
import { sql } from "kysely";
import { workFolder } from "../../src/node/open.js";
import { fileProblem, readBlocks } from "../../src/system/hash-file.js";
import type { HubNode } from "../node.js";

/**
 * Commits the files in the store that ledgers declare and the state does not know, as after the state alone was
 * restored. Returns how many.
 */
export async function adoptFiles(node: HubNode, signal: AbortSignal): Promise<number> {
  const { store, system, tables, committer } = node;
  const copy = path.join(workFolder(node.dir), "adopting");
  const gaps = tables
    .selectFrom("gaps")
    .selectAll()
    .where("state", "!=", "conflict")
    .orderBy("spoke_id")
    .orderBy("path");
  let adopted = 0;
  for (let after = ["", ""]; !signal.aborted; ) {
    const page = await gaps
      .where(sql<boolean>`(spoke_id, path) > (${sql.join(after)})`)
      .limit(500)
      .execute();
    if (page.length === 0) break;
    for (const { spoke_id: spoke, path, sha256, size, epoch, seq } of page) {
      after = [spoke, path];
      const found = await store.localFile(`data/${spoke}/${path}`);
      if (await fileProblem(found, sha256)) continue;
      const file = await system.disk.open(copy, "w");
      try {
        for await (const block of readBlocks(found)) await file.write(block);
        await file.sync();
      } finally {
        await file.close();
      }
      const arrivals = [{ path, sha256, size, epoch, seq, content: { file: copy } }];
      const [result] = await committer.commit({ spoke, route: "repair", arrivals });
      if (result?.outcome === "committed") adopted++;
    }
  }
  return adopted;
}
