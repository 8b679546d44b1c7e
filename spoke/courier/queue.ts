import { type SelectQueryBuilder, sql } from "kysely";
import { memberBytes, packEndBytes, segmentOverheadBytes } from "../../protocol/pack.js";
import { countOf, includes, type Ranges, subtract } from "../../protocol/ranges.js";
import type { Part } from "../../src/delivery/files.js";
import type { Outbox } from "../../src/delivery/outbox.js";
import type { DeliveryTables, OutboxRow } from "../../src/delivery/schema.js";
import type { Offsets } from "./bundles.js";

const packArtifacts = 2000;
/** Cutting a file for less than this is not worth it, unless nothing else would go. */
const leastSliceBytes = 1 << 20;
const pageRows = 4000;

/** What a link is trying to send counts too: it may be getting nowhere. */
function waiting(outbox: Outbox): SelectQueryBuilder<DeliveryTables, "outbox", object> {
  return outbox.db.selectFrom("outbox").where("state", "in", ["pending", "in_flight"]).where("bundle_id", "is", null);
}

/** The artifacts that no drive carries: most urgent first, then newest first. */
export async function* queued(outbox: Outbox): AsyncGenerator<OutboxRow> {
  const ranked = waiting(outbox)
    .selectAll()
    .orderBy("priority")
    .orderBy("partition_time", "desc")
    .orderBy("seq", "desc");
  for (let query = ranked; ; ) {
    const page = await query.limit(pageRows).execute();
    yield* page;
    const last = page[pageRows - 1];
    if (!last) return;
    query = ranked.where(
      sql<boolean>`(-priority, partition_time, seq) < (${-last.priority}, ${last.partition_time}, ${last.seq})`,
    );
  }
}

/** How much of the queue is on no drive. */
export async function backlog(outbox: Outbox, carried: Offsets): Promise<{ artifacts: number; bytes: number }> {
  const totals = await waiting(outbox)
    .select(({ fn }) => [fn.countAll<number>().as("artifacts"), fn.sum<number | null>("size").as("bytes")])
    .executeTakeFirstOrThrow();
  const begun = await waiting(outbox).select("seq").where("seq", "in", Object.keys(carried).map(Number)).execute();
  const gone = begun.reduce((sum, { seq }) => sum + countOf(carried[seq] ?? []), 0);
  return { artifacts: totals.artifacts, bytes: (totals.bytes ?? 0) - gone };
}

export interface Load {
  /** Bytes that the packs and their lines in the list of entries may take. */
  room: number;
  /** The most artifacts to take. */
  limit: number;
  packBytes: number;
  /** What a file costs the drive beside its content. */
  fileOverhead: number;
  /** What this bundle holds already, and the bytes of spanning artifacts that need not go again. */
  taken: Ranges;
  carried: Offsets;
}

/** An artifact's entry in the ledger and its line in the list, at most. */
export const listingBytes = (row: OutboxRow): number => 520 + 4 * Buffer.byteLength(row.path);

/** Cuts the head of the queue into packs. It stops at the first artifact that does not fit, of which a part may go. */
export async function* loadPacks(outbox: Outbox, load: Load): AsyncGenerator<Part[]> {
  const packCost = load.fileOverhead + packEndBytes + segmentOverheadBytes;
  let { room, limit } = load;
  let parts: Part[] = [];
  let packed = 0;
  let isEmpty = true;
  room -= packCost;
  queue: for await (const row of queued(outbox)) {
    if (includes(load.taken, row.seq) && !load.carried[row.seq]) continue;
    const all: Ranges = [[0, row.size - 1]];
    const missing = subtract(all, load.carried[row.seq] ?? []);
    // Acks say that the hub has every byte and yet not the file, so it goes again.
    const spans = missing.length > 0 || includes(load.taken, row.seq) ? missing : all;
    if (!includes(load.taken, row.seq) && limit-- <= 0) break;
    for (let [offset, last] of spans) {
      do {
        const rest = last - offset + 1;
        if (parts.length === packArtifacts || (parts.length > 0 && packed + rest > load.packBytes)) {
          yield parts;
          [parts, packed, room] = [[], 0, room - packCost];
        }
        const joins = Math.abs((parts.at(-1)?.row.seq ?? -1) - row.seq) === 1;
        const overhead = listingBytes(row) + (joins ? 0 : segmentOverheadBytes);
        const wanted = Math.min(rest, load.packBytes);
        const length = Math.min(wanted, room - overhead - memberBytes(1));
        if (length < wanted && length < (isEmpty ? 1 : leastSliceBytes)) break queue;
        parts.push({ row, offset, length });
        isEmpty = false;
        room -= overhead + memberBytes(length);
        packed += length;
        offset += length;
      } while (offset <= last);
    }
  }
  if (parts.length > 0) yield parts;
}
