import fs from "node:fs";
import { type InstalledPackage, installedPackage } from "../../protocol/release/release.js";
import { Fact } from "../../src/delivery/fact.js";
import type { State } from "../../src/platform/state/state.js";
import { Installed, recordsIn } from "./installed.js";

const checkedFact = new Fact("checked_package", installedPackage);

/** What the spoke tells its hub of the installed package. */
export class Inventory {
  #known?: { changedAt?: number; id?: InstalledPackage };

  constructor(
    private readonly db: State,
    private readonly root: string,
  ) {}

  /** dpkg starts the daemon before its records are final, so they are read again when they change. */
  async now(): Promise<InstalledPackage | undefined> {
    const changedAt = fs.statSync(recordsIn(this.root), { throwIfNoEntry: false })?.mtimeMs;
    if (this.#known && this.#known.changedAt === changedAt) return this.#known.id;
    const [id, checked] = [Installed.at(this.root)?.id, await checkedFact.read(this.db)];
    const differs = checked?.listing === id?.listing && checked?.differs?.length ? checked.differs : undefined;
    this.#known = { changedAt, id: id && { ...id, differs } };
    return this.#known.id;
  }

  /** Finds the files that a delta cannot draw on. */
  async check(signal: AbortSignal): Promise<string[]> {
    const installed = Installed.at(this.root);
    if (!installed) return [];
    const differs = await installed.differences(signal);
    await checkedFact.write(this.db, { ...installed.id, differs });
    this.#known = undefined;
    return differs;
  }
}
