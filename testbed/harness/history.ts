// A spoke's long history, handed straight to a hub's commit: one small file a minute, each under its own signature.
import { randomBytes } from "node:crypto";
import type { HubNode } from "../../hub/receive/node.js";
import { SigningKey, sha256 } from "../../protocol/crypto.js";
import { chainHash, chainStart, type Entry, signHead, type VerifiedSegment } from "../../protocol/ledger.js";

const start = Date.UTC(2025, 0, 1);
const filesInCommit = 500;

export class History {
  readonly paths: string[] = [];
  readonly runs: string[] = [];
  readonly segments: VerifiedSegment[] = [];
  readonly key = new SigningKey(randomBytes(32).toString("base64url"));
  readonly chain: { spoke: string; hub: string; epoch: string };

  constructor(
    private readonly hub: { node: HubNode },
    private readonly options: { withRuns: boolean; suffix?: string; bytesAt(time: number): Buffer },
  ) {
    this.chain = { spoke: "ship-012", hub: hub.node.id, epoch: randomBytes(8).toString("hex") };
  }

  async deliver(count: number): Promise<void> {
    for (let left = count; left > 0; left -= filesInCommit) {
      const minutes = Array.from({ length: Math.min(left, filesInCommit) }, () => this.#minute());
      const segments = this.segments.slice(-minutes.length);
      await this.hub.node.committer.commit({
        spoke: this.chain.spoke,
        route: "link",
        arrivals: minutes,
        ledger: this.news(segments),
      });
    }
  }

  news(segments: VerifiedSegment[]): { epoch: string; publicKey: string; head: number; segments: VerifiedSegment[] } {
    return { epoch: this.chain.epoch, publicKey: this.key.publicKey, head: segments.at(-1)?.last ?? 0, segments };
  }

  /** Signs entries that follow a segment. */
  sign(after: VerifiedSegment | undefined, list: Entry[]): VerifiedSegment {
    const [first, previous] = [(after?.last ?? 0) + 1, after?.entries.at(-1)?.hash ?? chainStart(this.chain)];
    let hash = previous;
    const entries = list.map((entry, at) => {
      const text = JSON.stringify(entry);
      hash = chainHash(hash, first + at, text);
      return { seq: first + at, text, hash, entry };
    });
    const last = first + list.length - 1;
    return { ...this.chain, first, last, previous, entries, signature: signHead(this.key, this.chain, last, hash) };
  }

  #minute(): { path: string; sha256: string; size: number; seq: number; content: { bytes: Buffer } } {
    const at = start + this.paths.length * 60_000 + (randomBytes(1)[0] as number);
    const stamp = new Date(at).toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "_");
    const bytes = this.options.bytesAt(at);
    const file = {
      path: `plant/pumps/pumps_${stamp}_${randomBytes(8).toString("hex")}${this.options.suffix ?? ".parquet"}`,
      sha256: sha256(bytes),
      size: bytes.length,
    };
    const id = this.options.withRuns ? randomBytes(8).toString("hex") : undefined;
    const list: Entry[] = [
      { kind: "artifact", at, ...file, rows: 60, run: id, time: { min: at - 59_500, max: at - 500 } },
    ];
    if (id) {
      const steps = ["read_files", "write"].map((step) => ({ id: step, rows_in: 60, rows_out: 60, rejected: 0 }));
      const [from, to] = [this.runs.length * 4100, (this.runs.length + 1) * 4100].map(String);
      const sources = [{ source: "in/pumps.csv", from, to }];
      const run = { id, pipeline: "pumps", digest: sha256("pumps"), started_at: at - 90, steps, sources };
      list.push({ kind: "run", at, run: { ...run, status: "succeeded" } });
      this.runs.push(id);
    }
    const segment = this.sign(this.segments.at(-1), list);
    this.segments.push(segment);
    this.paths.push(file.path);
    return { ...file, seq: segment.first, content: { bytes } };
  }
}
