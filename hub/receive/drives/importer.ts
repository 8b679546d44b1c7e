import path from "node:path";
import { arcDataFolder } from "../../../protocol/bundle/arc.js";
import type { BundleFormat } from "../../../protocol/bundle/layout.js";
import { codeOf, Fault } from "../../../protocol/fault.js";
import { listFiles } from "../../../src/delivery/drives/drive.js";
import { HashingReader } from "../../../src/delivery/drives/hashing-reader.js";
import type { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import { workFolder } from "../../../src/platform/folders.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import { clockToleranceMs } from "../../identity/holds.js";
import { forkCode } from "../commit.js";
import type { HubNode } from "../node.js";
import type { OpenParcels } from "../parts.js";
import { openArcBundle } from "./arc-bundle.js";
import { type Bundle, checkListing, type ReadHead } from "./bundle.js";
import { importOf, imports } from "./history.js";
import { emptyTally, Landing, type Tally } from "./landing.js";
import { openOwnBundle } from "./own-bundle.js";
import { Spool } from "./spool.js";

export interface Imported extends Tally {
  /** `forked`: its ledger contradicts the hub's, so nothing was taken. Its ack tells the spoke to start a new epoch. */
  outcome: "imported" | "already_imported" | "forked";
  imported_at?: number;
  ack: Buffer;
}

export const spoolFolder = (dir: string): string => path.join(workFolder(dir), "import");
const clockSlackMs = 300_000;

/** Takes bundles in, one at a time: all of one is verified before any of it is committed. */
export class Importer {
  readonly #mutex = new Mutex();
  readonly #underWay = new Set<string>();

  constructor(
    readonly node: HubNode,
    private readonly maxArtifactBytes: number,
    private readonly openParcels: OpenParcels,
  ) {}

  open(format: BundleFormat, readHead: ReadHead): Promise<Bundle> {
    return format === "arc" ? openArcBundle(this.node, readHead) : openOwnBundle(this.node, format, readHead);
  }

  /** `source` is what the history calls the place that it came from. */
  async take(bundle: Bundle, folder: string, source: string, counter: ProgressCounter): Promise<Imported> {
    const key = `${bundle.spoke}/${bundle.id}`;
    if (this.#underWay.has(key)) {
      const message = `Bundle ${bundle.id} is being imported already.`;
      const details = { reason: "import in progress", detail: message };
      throw new Fault("conflict", "import_in_progress", message, "Wait for that import to end.", { details });
    }
    this.#underWay.add(key);
    try {
      const earlier = await importOf(this.node.db, bundle.spoke, bundle.id);
      if (!earlier) return await this.#mutex.run(() => this.#import(bundle, folder, source, counter));
      const ack = await bundle.ack({ refused: JSON.parse(earlier.refused) });
      return { ...emptyTally(), outcome: "already_imported", imported_at: earlier.imported_at, ack };
    } finally {
      this.#underWay.delete(key);
    }
  }

  async #import(bundle: Bundle, folder: string, source: string, counter: ProgressCounter): Promise<Imported> {
    const { system, dir, registry, db, log } = this.node;
    const { spoke, id, format, ledger } = bundle;
    checkListing(bundle, await listFiles(folder, format === "arc" ? arcDataFolder : undefined));
    await this.node.storage.admit(bundle.bytes);
    const spool = await Spool.open(system.disk, spoolFolder(dir));
    const reader = new HashingReader();
    let tally: Tally;
    try {
      counter.begin(
        "Verifying",
        [...bundle.files.values()].reduce((sum, size) => sum + size, 0),
      );
      await bundle.unpack({ folder, spool, reader, counter }).finally(() => reader.close());
      // Verifying may have taken an hour, and a revocation holds at once.
      await registry.credentials(spoke);
      if (ledger) await registry.bindKey(spoke, ledger.publicKey);
      counter.begin("Committing", bundle.bytes);
      tally = await new Landing(this.node, bundle, this.maxArtifactBytes, counter).run(spool);
    } catch (error) {
      if (codeOf(error) !== forkCode) throw error;
      log.warn({ spoke, bundle: id }, "a bundle's ledger has forked: the spoke was cloned or rolled back");
      return { ...emptyTally(), outcome: "forked", ack: await bundle.ack({ refused: [], fork: true }) };
    } finally {
      await spool.remove();
    }
    await this.#noteContact(bundle);
    await this.openParcels(spoke);
    const imported_at = system.clock.now();
    const row = {
      ...{ spoke_id: spoke, bundle_id: id, format, created_at: bundle.createdAt, imported_at, source },
      ...{ file_count: bundle.artifacts, bytes_total: bundle.bytes, conflicts: tally.conflicts.length },
    };
    await imports(db)
      .insertInto("imports")
      .values({ ...row, refused: JSON.stringify(tally.refused) })
      // Two replicas may import one bundle.
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    log.info({ spoke, bundle: id, committed: tally.committed, source }, "imported a bundle");
    return { ...tally, outcome: "imported", imported_at, ack: await bundle.ack({ refused: tally.refused }) };
  }

  /** A bundle was made between the spoke's registration and now. A time outside that shows the least skew of its clock. */
  async #noteContact({ spoke, id, createdAt, greeting }: Bundle): Promise<void> {
    const { registry, system } = this.node;
    const { registered_at } = await registry.get(spoke);
    const plausible = Math.min(system.clock.now(), Math.max(registered_at, createdAt));
    const isOff = Math.abs(createdAt - plausible) > clockSlackMs;
    // A declaration goes by the hub's time if the spoke has learnt that, so it can be right when `createdAt` is not.
    const through = greeting?.declared?.through;
    const declared =
      through !== undefined && through <= system.clock.now() + clockToleranceMs ? system.clock.now() : undefined;
    const heardThrough = through === undefined ? (isOff ? registered_at : plausible) : declared;
    const skewMs = isOff ? createdAt - plausible : undefined;
    await registry.seen(spoke, { route: `bundle:${id}`, greeting, heardThrough, skewMs });
  }
}
