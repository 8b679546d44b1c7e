import fs from "node:fs";
import path from "node:path";
import { epochId } from "../../protocol/ledger.js";
import { workFolder } from "../../src/platform/folders.js";
import type { BaseNode } from "../../src/platform/module.js";
import { writeDurably } from "../../src/platform/system/disk.js";

const noteFile = ({ dir }: BaseNode): string => path.join(workFolder(dir), "epoch");

/** The ledger's epoch as it is noted outside the state, so that a state which is lost can be named by the next. */
export function notedEpoch(node: BaseNode): string | undefined {
  const file = noteFile(node);
  return fs.existsSync(file) ? epochId.safeParse(fs.readFileSync(file, "utf8")).data : undefined;
}

export async function noteEpoch(node: BaseNode, epoch: string): Promise<void> {
  if (notedEpoch(node) === epoch) return;
  await writeDurably(node.system.disk, noteFile(node), epoch).catch((err: unknown) =>
    node.log.warn({ err }, "cannot note the ledger's epoch; the next start tries again"),
  );
}
