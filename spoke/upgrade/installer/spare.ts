// The package that is being replaced holds the installer itself. After a power cut it may be half one version and half
// another, or broken, so hubward-upgrade.service runs this spare copy for as long as there is one.
import fs from "node:fs";
import path from "node:path";
import { moveDurably, realDisk } from "../../../src/platform/system/disk.js";

const files = ["node", "dist/installer.mjs"];
const spareFolder = (root: string): string => path.join(root, "usr/lib/hubward-upgrade");

export async function dropSpare(root: string): Promise<void> {
  const aside = `${spareFolder(root)}.part`;
  await realDisk.remove(aside);
  if (fs.existsSync(spareFolder(root))) await moveDurably(realDisk, spareFolder(root), aside);
  await realDisk.remove(aside);
}

export async function makeSpare(root: string): Promise<void> {
  await dropSpare(root);
  const draft = `${spareFolder(root)}.part`;
  for (const file of files) {
    const [from, to] = [path.join(root, "usr/lib/hubward", file), path.join(draft, file)];
    realDisk.makeFolder(path.dirname(to));
    // dpkg renames a new file over the old one, so a link keeps the old one, and takes no room.
    await fs.promises.link(from, to).catch(() => fs.promises.copyFile(from, to));
    for (const written of [to, path.dirname(to)]) await realDisk.sync(written);
  }
  await moveDurably(realDisk, draft, spareFolder(root));
}
