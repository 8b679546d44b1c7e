import { setImmediate } from "node:timers/promises";
import type { ArtifactFiles } from "../../src/delivery/files.js";
import { inChunks, type State } from "../../src/platform/state/state.js";
import type { Clock } from "../../src/platform/system/clock.js";
import type { SpokeTables } from "../schema.js";

/** A folder's change time is coarse: a second change this soon after might not move it. */
const racyMs = 2000;
/**
 * Another program's change can hide behind one of the node's own that comes in the same instant. So such a folder is
 * still listed, but the more seldom the larger it is, which keeps the cost the same at any size.
 */
const trustMsPerFile = 100;
/** A thorough scan lists such a folder if it has at most this many files. */
const fewFiles = 1000;
/** Folders of a past date seldom change and grow in number, so each scan looks at this many of them, in turn. */
const pastFoldersPerScan = 500;
const pastAfterMs = 2 * 86_400_000;
const isDated = (folder: string): boolean => /(^|\/)\d{4}\/\d\d\/\d\d(\/|$)/.test(folder);

/** Changes of a folder that were all the node's own, as its change times before the first and after the last. */
interface OwnChanges {
  from: number;
  to: number;
}

/** Remembers which folders of `data/` are fully known, so that a scan lists only those that others have changed. */
export class FolderIndex {
  readonly #unsaved = new Map<string, number | null | undefined>();
  readonly #own = new Map<string, OwnChanges>();
  /** For large folders, their last listing. */
  readonly #listings = new Map<string, { at: number; files: number }>();
  /** The folders that each scan looks at, and the rest in the order of their turns. */
  readonly #current = new Set<string>();
  readonly #past = new Set<string>();

  private constructor(
    private readonly files: ArtifactFiles,
    private readonly clock: Clock,
    /** Each folder's change time when it was last fully known. The root is the empty path. */
    private readonly known: Map<string, number | null>,
  ) {
    for (const folder of known.keys()) this.#current.add(folder);
    files.events.on("touched", (folder, from, to) => {
      const before = this.#own.get(folder);
      this.#own.set(folder, { from: before?.to === from ? before.from : from, to });
    });
  }

  static async open(db: State, files: ArtifactFiles, clock: Clock): Promise<FolderIndex> {
    const rows = await db.withTables<SpokeTables>().selectFrom("folders").selectAll().execute();
    const known = new Map([["", null], ...rows.map((row) => [row.path, row.changed_at] as const)]);
    return new FolderIndex(files, clock, known);
  }

  has(folder: string): boolean {
    return this.known.has(folder);
  }

  /** The folders to list again, in rising order. */
  async changed(isThorough: boolean): Promise<string[]> {
    const folders = [...this.#current];
    for (const folder of this.#past) {
      if (!isThorough && folders.length >= this.#current.size + pastFoldersPerScan) break;
      folders.push(folder);
    }
    const changed: string[] = [];
    for (const some of inChunks(folders, 2000)) {
      // Or one of the node's own changes could be seen before it has been announced.
      changed.push(
        ...(await this.files.publishing.run(async () => some.filter((one) => this.#isDue(one, isThorough)))),
      );
      await setImmediate();
    }
    return changed.sort();
  }

  /** Notes that all in a folder is known, as of the change time that it had when the listing began. */
  listed(folder: string, { changedAt, startedAt, files }: Record<"changedAt" | "startedAt" | "files", number>): void {
    if (files * trustMsPerFile > racyMs) this.#listings.set(folder, { at: this.clock.elapsed(), files });
    else this.#listings.delete(folder);
    const own = this.#own.get(folder);
    const isRacy = Math.abs(startedAt - changedAt) < racyMs;
    const isOwn = own !== undefined && own.from < changedAt && changedAt <= own.to;
    // The older time leaves it due for one more listing.
    const trusted = isRacy ? (isOwn ? own.from : null) : changedAt;
    // This is not worth a write to the flash: the saved time is older, and costs one listing after a restart.
    if (this.#isExplained(folder, changedAt) && trusted !== null) this.known.set(folder, trusted);
    else this.set(folder, trusted);
    if (trusted === own?.to) this.#own.delete(folder);
  }

  /** Null means that it must be listed again, and `undefined` that it is gone. */
  set(folder: string, changedAt: number | null | undefined): void {
    if (this.known.get(folder) === changedAt) return;
    this.#past.delete(folder);
    if (changedAt === undefined) {
      for (const all of [this.known, this.#current, this.#own, this.#listings]) all.delete(folder);
    } else {
      this.known.set(folder, changedAt);
      this.#current.add(folder);
    }
    this.#unsaved.set(folder, changedAt);
  }

  /** After a failed commit, nothing that the scan learnt can be trusted. */
  distrustUnsaved(): void {
    for (const folder of this.#unsaved.keys()) this.set(folder, null);
  }

  distrustAll(): void {
    for (const folder of this.known.keys()) this.set(folder, null);
  }

  get isSaved(): boolean {
    return this.#unsaved.size === 0;
  }

  /** Writes the changes in the caller's transaction, and returns what to call once that has committed. */
  async save(trx: State): Promise<() => void> {
    const db = trx.withTables<SpokeTables>();
    const saving = [...this.#unsaved];
    for (const some of inChunks(saving)) {
      await db
        .deleteFrom("folders")
        .where(
          "path",
          "in",
          some.map(([path]) => path),
        )
        .execute();
      const rows = some.flatMap(([path, changed_at]) => (changed_at === undefined ? [] : [{ path, changed_at }]));
      if (rows.length > 0) await db.insertInto("folders").values(rows).execute();
    }
    return () => {
      for (const [folder, changedAt] of saving)
        if (this.#unsaved.get(folder) === changedAt) this.#unsaved.delete(folder);
    };
  }

  #isDue(folder: string, isThorough: boolean): boolean {
    const changedAt = this.files.changeTimeOf(folder);
    const isSame = changedAt === this.known.get(folder);
    const isPast = isSame && isDated(folder) && this.clock.now() - (changedAt ?? 0) > pastAfterMs;
    this.#past.delete(folder);
    this.#current.delete(folder);
    (isPast ? this.#past : this.#current).add(folder);
    if (isSame) return false;
    if (changedAt === undefined || !this.#isExplained(folder, changedAt)) return true;
    const { at = Number.NEGATIVE_INFINITY, files = 0 } = this.#listings.get(folder) ?? {};
    return (isThorough && files <= fewFiles) || this.clock.elapsed() - at >= files * trustMsPerFile;
  }

  /** Whether only the node's own changes lie between what is known of the folder and this change time. */
  #isExplained(folder: string, changedAt: number): boolean {
    const [own, known] = [this.#own.get(folder), this.known.get(folder) ?? Number.NEGATIVE_INFINITY];
    return own !== undefined && own.from <= known && known <= changedAt && changedAt <= own.to;
  }
}
