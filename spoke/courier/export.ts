import fs from "node:fs";
import path from "node:path";
import { type BundleFormat, folderName, layouts, refusalName, sumsName } from "../../protocol/bundle/layout.js";
import { Seal } from "../../protocol/bundle/seal.js";
import { codeOf, Fault, messageOf } from "../../protocol/fault.js";
import { subtract, union } from "../../protocol/ranges.js";
import { type Found, findBundles } from "../../src/delivery/drives/drive.js";
import { onDrive } from "../../src/delivery/drives/modes.js";
import type { ProgressCounter } from "../../src/delivery/drives/progress-counter.js";
import { formatBytes } from "../../src/platform/text/format.js";
import { type AckResult, applyAcks } from "./acks.js";
import { BundleFolder } from "./bundle-folder.js";
import { type Bundle, entriesIn } from "./bundles.js";
import type { Courier } from "./courier.js";
import type { ExportJob } from "./job.js";
import { backlog } from "./queue.js";
import { unstableCode } from "./sources.js";
import { ArcWriter } from "./write-arc.js";
import { PackWriter } from "./write-packs.js";

export interface ExportRequest {
  path: string;
  format?: "hubward" | "arc";
  seal?: boolean;
  /** The most artifacts to take. Zero is no limit, as in Arc. */
  limit?: number;
  max_size?: number;
}

export interface ExportResult {
  exported: boolean;
  /** Why no bundle was written. */
  reason?: string;
  bundle_id?: string;
  dir?: string;
  format?: BundleFormat;
  /** It continued an interrupted export. */
  resumed?: boolean;
  /** Artifacts in the bundle, whole or in part. */
  files: number;
  bytes: number;
  /** Artifacts that had vanished or changed. */
  skipped: number;
  /** What is on no drive yet. */
  left: { artifacts: number; bytes: number };
  /** The acks that were on the drive, and the bundles taken off it. */
  acks: AckResult;
  cleared: string[];
  warnings: string[];
  /** The folder is on the spoke's own disk, and so on no drive. */
  own_disk: boolean;
  duration_ms: number;
  note?: string;
}

/** With nothing new, a bundle still goes this often: the hub hears from the spoke, and answers with a fresh receipt. */
const heartbeatMs = 24 * 3_600_000;
const driveGone = new Set(["EIO", "ENOENT", "ENODEV", "ENXIO", "ENOTCONN", "ESTALE"]);

function formatOf({ node, settings }: Courier, request: ExportRequest): BundleFormat {
  const sealed = request.seal || settings.seal;
  const refuse = (message: string, remedy: string): Fault => new Fault("usage", "bad_format", message, remedy);
  if ((request.format ?? node.protocol) === "hubward") {
    if (node.protocol === "arc") throw refuse("An Arc hub reads only Arc's bundles.", "Leave out --format.");
    return sealed ? "sealed" : "plain";
  }
  if (sealed) throw refuse("A bundle in Arc's form cannot be sealed.", "Leave out --seal, and turn bundles.seal off.");
  return "arc";
}

/** One visit of a drive: acks first, then clearing, then a new bundle. */
export class Export {
  readonly #warnings: string[] = [];
  readonly #cleared: string[] = [];
  readonly #format: BundleFormat;
  #freshAfter = Number.POSITIVE_INFINITY;

  constructor(
    private readonly courier: Courier,
    private readonly request: ExportRequest,
    private readonly counter: ProgressCounter,
  ) {
    this.#format = formatOf(courier, request);
  }

  async run(): Promise<ExportResult> {
    const { node, bundles, allowed, settings } = this.courier;
    const startedAt = node.system.clock.elapsed();
    const { skipped } = node.outbox.tally;
    const dir = await allowed.folder(this.request.path);
    const found = await findBundles(dir, allowed.isOwn);
    if (found[0]?.folder === dir) {
      throw new Fault(
        "usage",
        "inside_bundle",
        `${dir} is a bundle.`,
        "Name the drive, or the folder above the bundle.",
      );
    }
    const acks = await applyAcks(this.courier, found, false);
    await bundles.review(settings.reoffer_after);
    const unfinished = await this.#clear(found);
    this.#freshAfter = await node.ledger.head();
    this.counter.begin("Looking for new files", 0);
    await node.gather(this.counter.signal);
    const written = unfinished || (await this.#hasNews()) ? await this.#write(dir, unfinished) : undefined;
    for (const [file, problem] of node.discovery.problems) this.#warnings.push(`Cannot ship data/${file}: ${problem}`);
    const own_disk = fs.statSync(dir).dev === fs.statSync(node.dir).dev;
    if (written && own_disk) {
      this.#warnings.push("That folder is on the spoke's own disk. If you meant a drive, it is not mounted.");
    }
    return {
      ...{ exported: written !== undefined, files: 0, bytes: 0 },
      ...(written ?? { reason: "nothing to export" }),
      skipped: node.outbox.tally.skipped - skipped,
      left: await backlog(node.outbox, await bundles.carried()),
      ...{ own_disk, acks, cleared: this.#cleared, warnings: this.#warnings },
      duration_ms: Math.round(node.system.clock.elapsed() - startedAt),
    };
  }

  /** Takes this spoke's spent bundles off the drive. Returns an unfinished one that can be continued. */
  async #clear(found: Found[]): Promise<{ bundle: Bundle; at: string } | undefined> {
    const { node, bundles } = this.courier;
    let unfinished: { bundle: Bundle; at: string } | undefined;
    for (const one of found) {
      const bundle = await bundles.get(one.id);
      if (!bundle) continue;
      const folder = new BundleFolder(node.system, one.folder, this.counter);
      try {
        if (
          bundle.state === "writing" &&
          !unfinished &&
          bundle.format === this.#format &&
          bundle.epoch === node.ledger.epoch
        ) {
          unfinished = { bundle, at: one.folder };
          continue;
        }
        if (bundle.state === "exported") {
          if (one.ack || this.#isSound(bundle, folder)) continue;
          this.#warnings.push(`Bundle ${bundle.id} was damaged on the drive, so its artifacts go again.`);
        }
        if (bundle.state === "exported" || bundle.state === "writing") await bundles.close(bundle, "reverted");
        await folder.erase();
        this.#cleared.push(bundle.id);
      } finally {
        await folder.close();
      }
    }
    return unfinished;
  }

  /** A glance at an unanswered bundle. One that the hub refused is written again, since the damage may be anywhere. */
  #isSound({ format, packs }: Bundle, folder: BundleFolder): boolean {
    const needed = [layouts[format].manifest, layouts[format].entries, ...(format === "arc" ? [] : [sumsName])];
    return (
      folder.sizeOf(refusalName) === undefined &&
      needed.every((name) => folder.sizeOf(name) !== undefined) &&
      packs.every(({ file }) => folder.sizeOf(file.name) === file.size)
    );
  }

  async #hasNews(): Promise<boolean> {
    const { node, bundles } = this.courier;
    if ((await backlog(node.outbox, {})).artifacts > 0) return true;
    if (this.#format === "arc") return false;
    const onDrives = (await bundles.inStates(["exported"])).map(({ packs }) => entriesIn(packs));
    const told = union(node.delivery.receipts.known.entries, ...onDrives);
    if (subtract(await node.ledger.kept(), told).length > 0) return true;
    const newest = await bundles.newest();
    return newest === undefined || Math.abs(node.system.clock.now() - newest.created_at) >= heartbeatMs;
  }

  async #write(dir: string, unfinished?: { bundle: Bundle; at: string }): Promise<Partial<ExportResult> | undefined> {
    const { node, bundles } = this.courier;
    const { disk, clock } = node.system;
    const { counter } = this;
    if (!unfinished && (await this.#space(dir, 0)).room <= 0) throw await this.#noRoom(dir);
    const bundle = unfinished?.bundle ?? (await bundles.begin(this.#format));
    const at = unfinished?.at ?? path.join(dir, folderName(bundle.id, bundle.format === "arc" ? node.id : undefined));
    const seal = bundle.key === null ? undefined : new Seal(Buffer.from(bundle.key, "hex"));
    const folder = new BundleFolder(node.system, at, counter, seal);
    const Writer = bundle.format === "arc" ? ArcWriter : PackWriter;
    const discard = (): Promise<void> => folder.erase().then(() => bundles.forget(bundle));
    try {
      for (const changed of onDrive(disk).makeFolder(at)) await disk.sync(changed);
      if (unfinished) counter.begin("Checking what is there", bundle.bytes / 2);
      await Writer.salvage({ bundle, folder });
      bundle.created_at = clock.now();
      await bundles.save(bundle);
      const space = await this.#space(dir, bundle.bytes);
      const waiting = await backlog(node.outbox, await bundles.carried());
      counter.begin("Writing and checking", Math.min(space.room, waiting.bytes - bundle.bytes));
      const writer = new Writer({
        ...{ delivery: node.delivery, bundles, bundle, folder, seal, counter, ...space, warnings: this.#warnings },
        freshAfter: this.#freshAfter,
        limit: this.request.limit || Number.POSITIVE_INFINITY,
        packBytes: this.courier.settings.pack_size,
      });
      const warned = this.#warnings.length;
      await writer.write();
      const stuck = bundle.artifacts === 0 && waiting.artifacts > 0 && (await backlog(node.outbox, {})).artifacts > 0;
      if (stuck || (bundle.artifacts === 0 && bundle.format === "arc")) {
        await discard();
        if (stuck) throw this.#warnings[warned] ? unfitForArc(this.#warnings[warned]) : await this.#noRoom(dir);
        return undefined;
      }
      if (bundle.epoch !== node.ledger.epoch) {
        throw new Fault("unavailable", "ledger_forked", "The ledger forked during the export.", "Export again.");
      }
      await writer.finish();
      await bundles.markExported(bundle);
    } catch (error) {
      if (codeOf(error) === unstableCode) await discard();
      if (!fs.existsSync(at) && bundle.packs.length === 0) await bundles.forget(bundle);
      throw interruption(at, error);
    } finally {
      await folder.close();
    }
    const { id: bundle_id, format, artifacts: files, bytes } = bundle;
    const note = "The bundle was read back and checked. Its artifacts are synced once its ack is applied.";
    return { bundle_id, dir: at, format, resumed: unfinished !== undefined, files, bytes, note };
  }

  /** Some room is kept for the manifest, the ack and the reports. */
  async #space(dir: string, used: number): Promise<Pick<ExportJob, "room" | "fileOverhead">> {
    const { bavail, bsize } = await fs.promises.statfs(dir);
    const free = bavail * bsize;
    // A network share reports its transfer size here.
    const cluster = Math.min(bsize, 256 << 10);
    const cap = this.request.max_size ?? this.courier.settings.max_size ?? Number.POSITIVE_INFINITY;
    const room = free - 8 * cluster - Math.min(16 << 20, Math.ceil(free / 100) + (16 << 10));
    return { room: Math.min(room, cap - used - 4096), fileOverhead: (cap < room ? 0 : cluster) + 512 };
  }

  async #noRoom(dir: string): Promise<Fault> {
    const { bavail, bsize } = await fs.promises.statfs(dir);
    const cap = this.request.max_size ?? this.courier.settings.max_size;
    const limit = cap === undefined ? "" : `, and a bundle may take ${formatBytes(cap)}`;
    const message = `Nothing fits: ${dir} has ${formatBytes(bavail * bsize)} free${limit}.`;
    return new Fault("unavailable", "drive_full", message, "Make room on it, or use another drive.");
  }
}

function unfitForArc(example: string): Fault {
  const message = `No waiting artifact can go in Arc's form. ${example}`;
  return new Fault("bad_data", "unfit_for_arc", message, "Rename or dismiss them, or export without --format arc.");
}

function interruption(at: string, cause: unknown): unknown {
  const remedy = "Nothing was marked as exported. Export to this drive again to continue, or to another.";
  const code = cause instanceof Fault ? undefined : codeOf(cause);
  if (code === "ENOSPC")
    return new Fault("unavailable", "drive_full", `The drive filled up under ${at}.`, remedy, { cause });
  if (!driveGone.has(code ?? "")) return cause;
  const message = `The drive failed or was pulled out while ${at} was being written (${messageOf(cause)}).`;
  return new Fault("unavailable", "drive_gone", message, remedy, { cause });
}
