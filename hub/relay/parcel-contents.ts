import type { Chain, LedgerSegment } from "../../protocol/ledger.js";
import { intersect, type Range, type Ranges, rangesOf, subtract, union } from "../../protocol/ranges.js";
import type { Holdings } from "../../protocol/receipt.js";
import { fileProblem } from "../../src/platform/system/hash-file.js";
import type { Original } from "../records/artifacts.js";
import { originalsUnder } from "../records/artifacts.js";
import { entriesBetween } from "../records/ledger/entries.js";
import { headFrom } from "../records/ledger/signatures.js";
import type { StoreNode } from "../store/store.js";

/** What one parcel holds. */
export interface ParcelContents {
  segments: LedgerSegment[];
  files: Original[];
  /** What has been dealt with once the parcel is queued. */
  covers: Holdings;
  /** Entries whose files are damaged. They wait for the hub's repair. */
  damaged: Ranges;
}

const most = { files: 2000, segments: 2000, bytes: 8 << 20, joinedBytes: 64 << 10 };

/** Takes the first of what is `due`: entries up to a head that the spoke signed, and the files that they declare. */
export async function fillParcel(node: StoreNode, chain: Chain, due: Holdings): Promise<ParcelContents> {
  const { db } = node;
  const contents: ParcelContents = { segments: [], files: [], covers: { entries: [], settled: [] }, damaged: [] };
  const isFull = (): boolean => bytes >= most.bytes || contents.files.length >= most.files;
  const cover = (entryRange: Range, fileRange: Range): void => {
    contents.covers.entries = union(contents.covers.entries, intersect(due.entries, [entryRange]));
    contents.covers.settled = union(
      contents.covers.settled,
      subtract(intersect(due.settled, [fileRange]), contents.damaged),
    );
  };
  let [bytes, segmentBytes, reached] = [0, 0, 0];

  for (let left = union(due.entries, due.settled); left[0] && !isFull() && contents.segments.length < most.segments; ) {
    const [next, end] = left[0];
    const head = await headFrom(db, chain, next);
    if (!head || head.first > next) {
      // Entries that the hub counts and does not have, such as those behind a checkpoint.

      const absent: Range = [next, Math.min(end, (head?.first ?? end + 1) - 1)];
      cover(absent, absent);
      left = subtract(left, [absent]);
      continue;
    }
    const { first, last, previous, signature } = head;
    // A pack's segments must not overlap.
    if (first <= reached) break;
    const texts = (await entriesBetween(db, chain, [first, last])).map(({ text }) => text);
    const [before, size] = [contents.segments.at(-1), Buffer.byteLength(texts.join("\n"))];
    // A signature vouches for the whole chain before it, so segments that follow each other need only the last.
    if (before && first === reached + 1 && segmentBytes + size <= most.joinedBytes) {
      Object.assign(before, { signature, texts: [...before.texts, ...texts] });
      segmentBytes += size;
    } else {
      contents.segments.push({ ...chain, first, previous, signature, texts });
      segmentBytes = size;
    }
    bytes += size;
    reached = last;
    let through = last;
    for await (const file of originalsUnder(db, chain, intersect(due.settled, [[first, last]]))) {
      if (contents.files.length > 0 && isFull()) {
        through = file.seq - 1;
        break;
      }
      if (await fileProblem(await node.store.localFile(file.location), file.sha256)) {
        contents.damaged = union(contents.damaged, rangesOf([file.seq]));
      } else {
        contents.files.push(file);
        bytes += file.size;
      }
    }
    cover([first, last], [first, through]);
    left = subtract(left, [[first, last]]);
  }
  return contents;
}
