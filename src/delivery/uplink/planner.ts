import type { LedgerSegment } from "../../../protocol/ledger.js";
import { memberBytes, packEndBytes, segmentOverheadBytes } from "../../../protocol/pack.js";
import {
  bridge,
  countOf,
  highest,
  includes,
  type Ranges,
  rangesOf,
  subtract,
  union,
} from "../../../protocol/ranges.js";
import { type Receipt, recipeRefused, uploadId } from "../../../protocol/receipt.js";
import type { Delivery } from "../delivery.js";
import type { Part } from "../files.js";
import { byRank, type Rank } from "../outbox.js";
import type { OutboxRow } from "../schema.js";
import { qualityFor } from "./compress.js";
import { ValueSender } from "./value-sender.js";

/** What one request carries. */
export interface PackPlan {
  parts: Part[];
  segments: LedgerSegment[];
  entries: Ranges;
  /** The pack's size before compression, at most. */
  bytes: number;
  quality: number | undefined;
}

export interface Limits {
  maxBytes: number;
  /** What the budget has left for entries that go without their artifacts. */
  entryBytes: number;
  /** The least urgent priority to take. */
  lowest: number;
  /** Take only what comes before this in the queue. */
  ahead?: Rank;
  rate: number | undefined;
  fitsAsValues?(row: OutboxRow, bytes: number): Promise<boolean>;
}

/** An artifact that this pass has claimed. */
interface Upload {
  row: OutboxRow;
  /** Byte offsets that the hub has or that are on their way. */
  offered: Ranges;
  openRequests: number;
}

// A full pack is one group commit on the hub.
const pack = { artifacts: 500, bytes: 3.5 * 2 ** 20, otherEntries: 2000, otherEntryBytes: 2 << 20 };
/** A compressed upload goes in slices of this size, so that its effort can follow the link. */
const compressedSliceBytes = 8 << 20;
const entryBytesBesidePath = 260;
const permanentRefusals = new Set(["artifact_too_large", "path_unusable"]);

/** These are no fault of the artifact, and use up none of its attempts. */
const sendAgain = new Set<string | undefined>(["undeclared", recipeRefused]);

const unoffered = ({ row, offered }: Upload): Ranges => (row.size === 0 ? [] : subtract([[0, row.size - 1]], offered));

/** Decides what goes into each request of a pass, and what its receipt means for the artifacts in it. */
export class Planner {
  readonly #uploads = new Map<number, Upload>();
  readonly #open = new Set<PackPlan>();

  constructor(
    private readonly delivery: Delivery,
    /** What the hub last said it has of unfinished uploads. */
    private readonly staged: () => Receipt["staged"],
  ) {}

  async next(limits: Limits): Promise<PackPlan | undefined> {
    const { ledger, outbox, receipts, files } = this.delivery;
    // Read first, so that the entries of artifacts queued meanwhile wait for their own pack.
    const kept = await ledger.kept();
    const waiting = await this.#candidates(limits);
    // After a loss of state the entries go first, and their receipt settles what the hub has already.
    const mayBeHeld = ({ row }: Upload): boolean =>
      row.created_at <= (ledger.rebuiltAt ?? -Infinity) && !includes(receipts.known.entries, row.seq);
    const candidates = waiting.some(mayBeHeld) ? [] : waiting;
    if (limits.ahead && candidates.length === 0) return undefined;
    const { parts, bytes } = this.#fill(candidates, limits.maxBytes);
    const quality = qualityFor(files, parts, bytes, limits.rate);
    const [first] = parts;
    // A file that is too large for this request may fit whole as values.
    if (
      first?.offset === 0 &&
      first.length < first.row.size &&
      (await limits.fitsAsValues?.(first.row, first.length))
    ) {
      first.length = first.row.size;
    }
    const large = parts.find(({ length }) => length > pack.bytes);
    // Only a whole file can go as values.
    const isSliced =
      large &&
      !(
        ValueSender.mayHaveRecipe(large.row) &&
        large.length === large.row.size &&
        large.length <= 2 * compressedSliceBytes
      );
    const excess = isSliced && quality !== undefined ? Math.max(0, large.length - compressedSliceBytes) : 0;
    if (large) large.length -= excess;

    // An artifact's entry rides with it. Other entries go with the last pack, or ahead of a long upload.
    const seqs = rangesOf(parts.map(({ row }) => row.seq));
    const own = subtract(seqs, receipts.known.entries);
    const unsent = subtract(kept, union(receipts.known.entries, own, ...[...this.#open].map((plan) => plan.entries)));
    const isLast = parts.length === candidates.length && candidates.length < pack.artifacts;
    const wanted = limits.ahead ? 32 : isLast || large ? pack.otherEntries : 0;
    const others = union(highest(unsent, wanted), subtract(bridge(own, 16), own));
    const room = Math.min(pack.otherEntryBytes, limits.maxBytes - bytes, limits.entryBytes);
    const extra = await ledger.read(others, room);
    // An entry too large for any request still has to go, alone.
    if (parts.length + extra.length === 0) extra.push(...(await ledger.read(highest(unsent, 1), limits.entryBytes)));
    const entries = [...(await ledger.read(own)), ...extra];
    if (parts.length + entries.length === 0) return undefined;

    for (const { row, offset, length } of parts) {
      const upload = this.#uploads.get(row.seq) ?? this.#uploadOf(row);
      this.#uploads.set(row.seq, upload);
      if (upload.openRequests++ === 0 && offset > 0) await outbox.noteProgress(row.seq, countOf(upload.offered));
      if (length > 0) upload.offered = union(upload.offered, [[offset, offset + length - 1]]);
    }
    await outbox.claim(seqs);
    const segments = await ledger.sign(entries);
    const plan = {
      parts,
      segments,
      quality,
      entries: rangesOf(entries.map(({ seq }) => seq)),
      bytes: segments.reduce(
        (sum, { texts }) => sum + segmentOverheadBytes + Buffer.byteLength(texts.join("\n")),
        parts.reduce((sum, { length }) => sum + memberBytes(length), packEndBytes),
      ),
    };
    this.#open.add(plan);
    return plan;
  }

  /** Call it once the receipt has been applied. Returns how many of the plan's artifacts are now synced. */
  async answered(plan: PackPlan, receipt: Receipt): Promise<number> {
    const { outbox, receipts, files, node } = this.delivery;
    this.#open.delete(plan);
    const refusals = new Map(receipt.refused.map((refusal) => [refusal.seq, refusal]));
    const unread: number[] = [];
    let synced = 0;
    for (const { row } of plan.parts) {
      const upload = this.#uploads.get(row.seq);
      if (!upload) continue;
      upload.openRequests--;
      const refusal = refusals.get(row.seq);
      if (includes(receipts.known.settled, row.seq)) synced++;
      else if (refusal && permanentRefusals.has(refusal.code)) await outbox.fail(node.db, row.seq, refusal.message);
      else if (refusal?.code === "checksum_mismatch") {
        if (await files.recheck(row)) await outbox.retry(row.seq, refusal.message);
      } else if (sendAgain.has(refusal?.code) || !includes(receipt.scope, row.seq) || !files.isUnchanged(row)) {
        unread.push(row.seq);
      } else if (upload.openRequests > 0 || unoffered(upload).length > 0) {
        await outbox.noteProgress(row.seq, countOf(receipt.staged[uploadId(row)] ?? []));
        continue;
      } else if (receipt.refused.length > 0 && !refusal) unread.push(row.seq);
      else await outbox.retry(row.seq, refusal?.message ?? "The hub took its bytes and did not confirm it.");
      this.#uploads.delete(row.seq);
    }
    if (unread.length > 0) await outbox.unclaim(unread);
    return synced;
  }

  async #candidates({ lowest, ahead }: Limits): Promise<Upload[]> {
    const { outbox } = this.delivery;
    const isWanted = (row: OutboxRow): boolean => row.priority <= lowest && (!ahead || byRank(row, ahead) < 0);
    // Most calls that look for something more urgent find nothing, and one row tells them so.
    const worthReading = !ahead || (await outbox.next(1, lowest)).some(isWanted);
    const queued = worthReading ? await outbox.next(pack.artifacts, lowest) : [];
    const begun = [...this.#uploads.values()].filter((upload) => unoffered(upload).length > 0);
    return [...begun, ...queued.map((row) => this.#uploadOf(row))]
      .filter(({ row }) => isWanted(row))
      .sort((a, b) => byRank(a.row, b.row));
  }

  #uploadOf(row: OutboxRow): Upload {
    const staged = this.staged();
    const offered = Object.keys(staged).length > 0 ? staged[uploadId(row)] : undefined;
    return { row, offered: offered ?? [], openRequests: 0 };
  }

  /** Takes artifacts in order while they fit. Only the first may be cut to fit, or be larger than a usual pack. */
  #fill(candidates: Upload[], maxBytes: number): { parts: Part[]; bytes: number } {
    const parts: Part[] = [];
    let bytes = packEndBytes;
    for (const upload of candidates) {
      const { row } = upload;
      const previous = parts.at(-1)?.row;
      // With every byte on the hub, an empty slice asks it to finish.
      const [offset, last] = unoffered(upload)[0] ?? [row.size, row.size - 1];
      const startsSegment = Math.abs((previous?.seq ?? -1) - row.seq) !== 1;
      const entryBytes =
        entryBytesBesidePath + 2 * Buffer.byteLength(row.path) + (startsSegment ? segmentOverheadBytes : 0);
      let length = last - offset + 1;
      if (!previous) length = Math.min(length, Math.max(512, maxBytes - bytes - entryBytes - memberBytes(1)));
      else if (row.priority !== previous.priority) break;
      else if (bytes + entryBytes + memberBytes(length) > Math.min(maxBytes, pack.bytes)) break;
      parts.push({ row, offset, length });
      bytes += entryBytes + memberBytes(length);
    }
    return { parts, bytes };
  }
}
