import fs from "node:fs";
import path from "node:path";
import { type Disk, moveDurably } from "../../src/platform/system/disk.js";
import type { Places } from "./handover.js";

/** What opening a spoke may change: its database, and the rows that are not in data/ yet. */
const folders = ["state", "buffer", "work/committing"];
const notKept = /^(lock|hubward\.sock|damaged-.*|.*\.before-upgrade)$/;

function itemsIn(top: string): string[] {
  return folders.flatMap((folder) => {
    const names = fs.existsSync(path.join(top, folder)) ? fs.readdirSync(path.join(top, folder)) : [];
    return names.filter((name) => !notKept.test(name)).map((name) => path.join(folder, name));
  });
}

async function syncTree(disk: Disk, top: string): Promise<void> {
  for (const name of ["", ...fs.readdirSync(top, { recursive: true, encoding: "utf8" })]) {
    await disk.sync(path.join(top, name));
  }
}

/** The state as the old version left it. The caller holds the lock, and has nothing open. Each step can be run again. */
export class KeptState {
  readonly #whole: string;

  constructor(
    private readonly disk: Disk,
    private readonly places: Places,
    attempt: string,
  ) {
    this.#whole = path.join(places.daemons("kept"), attempt);
  }

  async keep(): Promise<void> {
    if (fs.existsSync(this.#whole)) return;
    await this.drop();
    const draft = `${this.#whole}.draft`;
    for (const changed of this.disk.makeFolder(draft, 0o700)) await this.disk.sync(changed);
    for (const item of itemsIn(this.places.dir)) {
      const options = { recursive: true, preserveTimestamps: true, mode: fs.constants.COPYFILE_FICLONE };
      await fs.promises.cp(path.join(this.places.dir, item), path.join(draft, item), options);
    }
    await syncTree(this.disk, draft);
    await moveDurably(this.disk, draft, this.#whole);
  }

  /** It only removes and moves, so it works on a full disk. */
  async restore(): Promise<void> {
    const { disk, places } = this;
    const returning = `${this.#whole}.returning`;
    if (fs.existsSync(this.#whole)) {
      for (const item of itemsIn(places.dir)) await disk.remove(path.join(places.dir, item));
      for (const folder of folders.map((one) => path.join(places.dir, one)).filter(fs.existsSync))
        await disk.sync(folder);
      await moveDurably(disk, this.#whole, returning);
    }
    for (const item of itemsIn(returning)) {
      await moveDurably(disk, path.join(returning, item), path.join(places.dir, item));
    }
    await this.drop();
  }

  async drop(): Promise<void> {
    if (!fs.existsSync(this.places.daemons("kept"))) return;
    await this.disk.remove(this.places.daemons("kept"));
    await this.disk.sync(this.places.daemons());
  }
}
