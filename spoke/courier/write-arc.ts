import fs from "node:fs";
import path from "node:path";
import { arcDataFolder, arcLimits, writeArcBundle } from "../../protocol/bundle/arc.js";
import { layouts } from "../../protocol/bundle/layout.js";
import { sha256 } from "../../protocol/crypto.js";
import { codeOf } from "../../protocol/fault.js";
import { arcPathProblem } from "../../protocol/names.js";
import { rangesOf } from "../../protocol/ranges.js";
import { listFiles } from "../../src/delivery/drives/drive.js";
import { onDrive } from "../../src/delivery/drives/modes.js";
import type { OutboxRow } from "../../src/delivery/schema.js";
import type { ExportJob } from "./job.js";
import { listingBytes, queued } from "./queue.js";
import { Sources } from "./sources.js";

/** What a filesystem answers to a name or a size that it cannot hold. */
const unfit = new Set(["EINVAL", "EILSEQ", "ENOENT", "ENOTDIR", "EEXIST", "ENAMETOOLONG", "EFBIG"]);
const mostWarnings = 20;

const nameOf = (row: OutboxRow): string => `${arcDataFolder}/${row.path}`;
const prefixesOf = (name: string): string[] => name.split("/").map((_, end, all) => all.slice(0, end + 1).join("/"));
const folded = (name: string): string => name.normalize().toLowerCase();

/** Writes a bundle in Arc's form: whole Parquet files under their own names, so some artifacts cannot go in it. */
export class ArcWriter {
  readonly #rows: OutboxRow[] = [];
  /** Each name in use, by what a drive that ignores case makes of it. */
  readonly #spellings = new Map<string, string>();
  readonly #sources: Sources;

  constructor(private readonly job: ExportJob) {
    this.#sources = new Sources(job.delivery.files, job.counter, job.freshAfter);
  }

  /** Files are checked one by one, when their turn comes. */
  static salvage({ folder }: Pick<ExportJob, "folder">): Promise<void> {
    return folder.removeAllBut([arcDataFolder]);
  }

  async write(): Promise<void> {
    const { delivery, bundle, bundles, folder, fileOverhead, limit } = this.job;
    const left = await listFiles(folder.folder, arcDataFolder);
    let { room } = this.job;
    for await (const row of queued(delivery.outbox)) {
      if (this.#rows.length >= Math.min(limit, arcLimits.entries)) break;
      const fresh = prefixesOf(nameOf(row)).filter((name) => this.#spellings.get(folded(name)) !== name);
      const cost = (left.has(nameOf(row)) ? 0 : row.size + fresh.length * fileOverhead) + listingBytes(row);
      if (cost > room && this.#rows.length > 0) break;
      const problem = arcPathProblem(row.path);
      if (problem) this.#leaveOut(row, `Arc's paths ${problem}`);
      else if (fresh.length === 0 || fresh.some((name) => this.#spellings.has(folded(name)))) {
        this.#leaveOut(row, "its name is too like another's, so it goes in the next bundle");
      } else if (cost > room) this.#leaveOut(row, "it does not fit, and Arc's form cannot cut a file");
      else if (await this.#copy(row, left.delete(nameOf(row)))) {
        for (const name of fresh) this.#spellings.set(folded(name), name);
        this.#rows.push(row);
        room -= cost;
      }
    }
    for (const name of left.keys()) if (!this.#spellings.has(folded(name))) await folder.remove(name);
    const { entries } = this.#documents();
    const file = { name: layouts.arc.entries, size: entries.length, sha256: sha256(entries) };
    const bytes = this.#rows.reduce((sum, { size }) => sum + size, 0);
    bundle.packs = [{ file, whole: rangesOf(this.#rows.map(({ seq }) => seq)), slices: [], entries: [], bytes }];
    await bundles.save(bundle);
  }

  async finish(): Promise<void> {
    const { delivery, folder } = this.job;
    const parents = new Set(this.#rows.flatMap((row) => prefixesOf(path.posix.dirname(nameOf(row)))));
    for (const parent of parents) await delivery.node.system.disk.sync(path.join(folder.folder, parent));
    const { entries, manifest } = this.#documents();
    await folder.put(layouts.arc.entries, entries);
    await folder.put(layouts.arc.manifest, manifest);
  }

  #documents(): ReturnType<typeof writeArcBundle> {
    const { identity } = this.job.delivery;
    const { id, created_at } = this.job.bundle;
    const address = { bundle_id: id, spoke_id: identity.spoke, hub_id: identity.hub.id };
    const list = this.#rows.map((row) => ({ path: row.path, sha256: row.sha256, size_bytes: row.size }));
    return writeArcBundle(identity.secret, address, Math.floor(created_at / 1000), list);
  }

  async #copy(row: OutboxRow, isThere: boolean): Promise<boolean> {
    const { delivery, folder } = this.job;
    const name = nameOf(row);
    if (isThere && (await folder.holds({ ...row, name }))) return true;
    try {
      onDrive(delivery.node.system.disk).makeFolder(path.dirname(path.join(folder.folder, name)));
      const body = await this.#sources.open({ row, offset: 0, length: row.size });
      if (body) await folder.readBack(await folder.write(name, body));
      if (!this.#sources.dropped.has(row.seq)) return true;
    } catch (error) {
      if (!unfit.has(codeOf(error) ?? "") || !fs.existsSync(folder.folder)) throw error;
      this.#leaveOut(row, "the drive cannot hold its name or size");
    }
    if (fs.existsSync(path.join(folder.folder, name))) await folder.remove(name);
    return false;
  }

  #leaveOut(row: OutboxRow, reason: string): void {
    if (this.job.warnings.length < mostWarnings) this.job.warnings.push(`${row.path} is left out: ${reason}.`);
  }
}
