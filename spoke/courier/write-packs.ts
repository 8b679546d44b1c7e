import { bundleLimits, layouts, packName, sumsName } from "../../protocol/bundle/layout.js";
import { entryLine, keyMac, signedManifest, sumsOf } from "../../protocol/bundle/manifest.js";
import { codeOf } from "../../protocol/fault.js";
import { tagOf } from "../../protocol/notices.js";
import { type OutgoingMember, packEndBytes, writePack } from "../../protocol/pack.js";
import { bridge, countOf, highest, type Ranges, rangesOf, subtract, union } from "../../protocol/ranges.js";
import type { Part } from "../../src/delivery/files.js";
import type { StoredEntry } from "../../src/delivery/ledger.js";
import type { Written } from "./bundle-folder.js";
import { artifactsIn, entriesIn, type Pack, slicedIn } from "./bundles.js";
import type { ExportJob } from "./job.js";
import { loadPacks } from "./queue.js";
import { Sources } from "./sources.js";

const ledgerPack = { entries: 10_000, bytes: 4 << 20 };
/** The share of a small drive that is kept for entries whose artifacts it does not carry. */
const ledgerShare = 0.1;
const typicalEntryBytes = 400;
/** An artifact's line in the list, beside its path, at most. */
const lineBytes = 260;

type Draft = Omit<Pack, "file"> & { file: Written };

/** Writes a bundle in our own form, plain or sealed. */
export class PackWriter {
  readonly #sources: Sources;
  /** Packs written, which is one more than the bundle has while one is being read back. */
  #count = 0;
  #room: number;
  #checking: Promise<void> = Promise.resolve();

  constructor(private readonly job: ExportJob) {
    this.#sources = new Sources(job.delivery.files, job.counter, job.freshAfter);
    this.#room = job.room;
  }

  /** Keeps the packs that an interrupted export left whole, and clears the rest. */
  static async salvage({ bundle, folder }: Pick<ExportJob, "bundle" | "folder">): Promise<void> {
    const kept: Pack[] = [];
    for (const pack of bundle.packs) {
      if (!(await folder.holds(pack.file))) break;
      kept.push(pack);
    }
    bundle.packs = kept;
    await folder.removeAllBut(kept.map(({ file }) => file.name));
  }

  async write(): Promise<void> {
    const { delivery, bundle, bundles, limit, packBytes, fileOverhead } = this.job;
    this.#count = bundle.packs.length;
    for await (const line of this.#lines()) this.#room -= line.length;
    const ledgerRoom = Math.min(this.#room * ledgerShare, (countOf(await this.#lacking()) + 20) * typicalEntryBytes);
    const load = {
      ...{ room: Math.floor(this.#room - ledgerRoom), limit: limit - bundle.artifacts, packBytes, fileOverhead },
      taken: artifactsIn(bundle.packs),
      carried: slicedIn(bundle.packs, await bundles.carried()),
    };
    try {
      for await (const parts of loadPacks(delivery.outbox, load)) {
        await this.#add(await this.#writeArtifacts(parts));
        if (this.#count >= bundleLimits.packs * (1 - ledgerShare)) break;
      }
      await this.#checking;
      await this.#writeLedger();
    } finally {
      await this.#checking;
    }
  }

  /** The manifest goes last: a folder without one is an unfinished bundle. */
  async finish(): Promise<void> {
    const { delivery, bundle, folder, seal } = this.job;
    const { identity, ledger, notices, node } = delivery;
    const names = layouts[bundle.format];
    const entries = await folder.readBack(await folder.write(names.entries, this.#lines()));
    const packs = bundle.packs.map(({ file }) => file);
    await folder.put(sumsName, Buffer.from(sumsOf({ entries, packs })));
    const address = { bundle_id: bundle.id, spoke_id: identity.spoke, hub_id: identity.hub.id };
    const key = identity.key.publicKey;
    const declared = await notices.declarer.declare();
    const manifest = {
      ...{ version: 1 as const, ...address, created_at: bundle.created_at },
      ...{ key, mac: keyMac(identity.secret, { ...address, key }), epoch: bundle.epoch, head: await ledger.head() },
      ...{ artifacts: bundle.artifacts, bytes: bundle.bytes, entries, packs },
      ...{ ...(await notices.greeting()), hub_key: tagOf(bundle.hub_key), declared },
    };
    const signed = signedManifest.write(identity.key, manifest, 2);
    await folder.put(names.manifest, seal?.closeManifest(signed, identity.hub.sealKey, node.system.random) ?? signed);
  }

  /** One pack is read back while the next is written. */
  async #add(draft: Draft): Promise<void> {
    const { bundle, bundles, folder, fileOverhead } = this.job;
    this.#count++;
    this.#room -= draft.file.size + fileOverhead;
    await this.#checking;
    this.#checking = folder.readBack(draft.file).then((file) => {
      bundle.packs.push({ ...draft, file });
      return bundles.save(bundle);
    });
    this.#checking.catch(() => {}); // It is awaited before the next, or at the end.
  }

  /** A pack always has its artifacts' entries, so that it can be verified alone, even by a hub that has lost them. */
  async #writeArtifacts(all: Part[]): Promise<Draft> {
    const { ledger } = this.job.delivery;
    const { dropped } = this.#sources;
    const rewind = this.#sources.mark();
    for (; ; rewind()) {
      const parts = all.filter(({ row }) => !dropped.has(row.seq)).sort((a, b) => a.row.seq - b.row.seq);
      const own = rangesOf(parts.map(({ row }) => row.seq));
      // The entries between artifacts cost no more than the segments that they save.
      const between = subtract(bridge(own, 16), own);
      const entries = [
        ...(await ledger.read(own)),
        ...(await ledger.read(between, Math.min(2 << 20, between.length * 2500))),
      ];
      const before = dropped.size;
      const draft = await this.#writePack(entries, parts).catch((error: unknown) => {
        if (codeOf(error) !== "file_changed" || dropped.size === before) throw error;
      });
      if (!draft || dropped.size > before) continue;
      for (const { row } of parts) this.#room -= lineBytes + 2 * Buffer.byteLength(row.path);
      return draft;
    }
  }

  /** The other entries that the hub lacks, newest first. They show it what other drives carry, and what is left. */
  async #writeLedger(): Promise<void> {
    const { delivery, fileOverhead } = this.job;
    for (let lacking = await this.#lacking(); this.#count < bundleLimits.packs; ) {
      const room = Math.min(ledgerPack.bytes, this.#room - fileOverhead - packEndBytes);
      const entries = await delivery.ledger.read(highest(lacking, ledgerPack.entries), room);
      if (entries.length === 0) return;
      const draft = await this.#writePack(entries, []);
      await this.#add(draft);
      lacking = subtract(lacking, draft.entries);
    }
  }

  async #lacking(): Promise<Ranges> {
    const { ledger, receipts } = this.job.delivery;
    return subtract(await ledger.kept(), union(receipts.known.entries, entriesIn(this.job.bundle.packs)));
  }

  async #writePack(entries: StoredEntry[], parts: Part[]): Promise<Draft> {
    const { delivery, bundle, folder } = this.job;
    const segments = await delivery.ledger.sign(entries);
    const sources = this.#sources;
    async function* members(): AsyncGenerator<OutgoingMember> {
      for (const segment of segments) yield { segment };
      for (const part of parts) {
        const body = await sources.open(part);
        if (body) yield { seq: part.row.seq, offset: part.offset, length: part.length, body };
      }
    }
    const isWhole = ({ row, length }: Part): boolean => length === row.size;
    return {
      file: await folder.write(packName(this.#count + 1, bundle.format), writePack(members())),
      whole: rangesOf(parts.filter(isWhole).map(({ row }) => row.seq)),
      slices: parts
        .filter((part) => !isWhole(part))
        .map(({ row, offset, length }) => ({ seq: row.seq, offset, length })),
      entries: rangesOf(entries.map(({ seq }) => seq)),
      bytes: parts.reduce((sum, { length }) => sum + length, 0),
    };
  }

  /** The readable list, in the packs' own order. */
  async *#lines(): AsyncGenerator<Buffer> {
    const { bundle, bundles } = this.job;
    for (const pack of bundle.packs) {
      for await (const row of bundles.rows(artifactsIn([pack]))) {
        const slices = pack.slices.filter(({ seq }) => seq === row.seq);
        for (const slice of slices.length > 0 ? slices : [{ seq: row.seq, offset: 0, length: row.size }]) {
          yield Buffer.from(entryLine(pack.file.name, row, slice));
        }
      }
    }
  }
}
