import fs from "node:fs";
import type { VerifiedSegment } from "../../../protocol/ledger.js";
import type { Receipt } from "../../../protocol/receipt.js";
import type { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import { Copies } from "../../records/copies.js";
import type { Content } from "../../store/store.js";
import type { Arrival } from "../commit.js";
import type { HubNode } from "../node.js";
import { smallArtifactBytes } from "../pack-receiver.js";
import type { Bundle } from "./bundle.js";
import type { Declared, Item, Spool } from "./spool.js";

export interface Tally {
  committed: number;
  already_present: number;
  /** Artifacts that span drives, of which more is to come. */
  partial: number;
  bytes_written: number;
  conflicts: { path: string; their_sha256: string }[];
  /** Artifacts that were as the spoke signed them, and that the hub cannot take all the same. */
  refused: Receipt["refused"];
}

export const emptyTally = (): Tally => ({
  ...{ committed: 0, already_present: 0, partial: 0, bytes_written: 0 },
  ...{ conflicts: [], refused: [] },
});

const groupBytes = 4 << 20;

/** Commits a verified bundle from its spool, in groups. After a crash, importing it again does the rest. */
export class Landing {
  readonly #tally = emptyTally();
  #arrivals: Arrival[] = [];
  #segments: VerifiedSegment[] = [];
  #waitingBytes = 0;
  /** Holds the small artifacts of one commit, and then of the next. */
  readonly #group = Buffer.allocUnsafe(groupBytes + smallArtifactBytes);

  constructor(
    private readonly node: HubNode,
    private readonly bundle: Bundle,
    private readonly maxArtifactBytes: number,
    private readonly counter: ProgressCounter,
  ) {}

  async run(spool: Spool): Promise<Tally> {
    const small = fs.openSync(spool.smallFile, "r");
    try {
      for await (const { segments, items } of spool.batches()) {
        this.#segments = segments;
        for (const item of items) {
          const content = await this.#contentOf(item, small);
          if (content)
            this.#arrivals.push({ path: item.path, sha256: item.sha256, size: item.size, seq: item.seq, content });
          this.#waitingBytes += item.size + 1024;
          if (this.#waitingBytes >= groupBytes) await this.#commit();
          this.counter.add(item.kind === "part" ? item.length : item.size);
        }
        await this.#commit();
      }
    } finally {
      fs.closeSync(small);
    }
    return this.#tally;
  }

  async #contentOf(item: Item, small: number): Promise<Content | undefined> {
    const { staging } = this.node.store;
    const upload = { spoke: this.bundle.spoke, path: item.path, sha256: item.sha256 };
    if (item.size > this.maxArtifactBytes) {
      const limit = `receive.max_artifact, ${this.maxArtifactBytes} bytes`;
      return this.#refuse(
        item,
        "artifact_too_large",
        `${item.path} is ${item.size} bytes, which is over the hub's ${limit}.`,
      );
    }
    if (item.kind === "small") {
      const bytes = this.#group.subarray(this.#waitingBytes, this.#waitingBytes + item.size);
      if (fs.readSync(small, bytes, 0, item.size, item.at) !== item.size)
        throw new Error("The import's spool is short.");
      return { bytes };
    }
    if (item.kind === "whole") {
      // A link may have begun it.
      await staging.discard(upload);
      return { file: item.file };
    }
    if ((await Copies.of(this.node.db, upload.spoke, [item.path])).stateOf(item)) {
      this.#tally.already_present++;
      return undefined;
    }
    await staging.write(upload, item.offset, fs.createReadStream(item.file, { highWaterMark: 256 << 10 }));
    await this.node.system.disk.remove(item.file);
    const content = await staging.finish(upload, item.size);
    if (content === "mismatch") {
      return this.#refuse(item, "checksum_mismatch", `The parts of ${item.path} do not add up to its SHA-256.`);
    }
    if (!content) this.#tally.partial++;
    return content;
  }

  async #commit(): Promise<void> {
    const { spoke, id, ledger } = this.bundle;
    const [arrivals, segments] = [this.#arrivals, this.#segments];
    [this.#arrivals, this.#segments, this.#waitingBytes] = [[], [], 0];
    const delivery = { spoke, route: `bundle:${id}`, arrivals, ledger: ledger && { ...ledger, segments } };
    const outcomes = await this.node.committer.commit(delivery);
    for (const [index, arrival] of arrivals.entries()) {
      const result = outcomes[index];
      if (result?.outcome === "refused") this.#refuse(arrival, result.fault.code, result.fault.message);
      else if (result?.outcome === "conflict")
        this.#tally.conflicts.push({ path: arrival.path, their_sha256: result.their_sha256 });
      else if (result) this.#tally[result.outcome]++;
      if (result?.outcome === "committed") this.#tally.bytes_written += arrival.size;
    }
  }

  #refuse({ seq = 0 }: Declared, code: string, message: string): undefined {
    this.#tally.refused.push({ seq, code, message });
  }
}
