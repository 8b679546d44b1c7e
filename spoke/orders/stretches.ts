import { setImmediate } from "node:timers/promises";
import { entry } from "../../protocol/ledger.js";
import { tableOf } from "../../protocol/names.js";
import type { Stretch } from "../../protocol/orders.js";
import { fold } from "../../src/sql/quote.js";
import type { SpokeNode } from "../node.js";

const pageEntries = 1000;

/** Makes a stretch's artifacts urgent. Their times are in their ledger entries, which is also what the hub went by. */
export async function hurryStretch({ ledger, outbox }: SpokeNode, stretch: Stretch): Promise<void> {
  const last = Math.min(stretch.last, await ledger.head());
  for (let first = Math.max(1, stretch.first); first <= last; first += pageEntries) {
    const entries = await ledger.read([[first, Math.min(last, first + pageEntries - 1)]]);
    const paths = entries.flatMap(({ text }) => {
      const read = entry.safeParse(JSON.parse(text)).data;
      if (read?.kind !== "artifact" || fold(tableOf(read.path) ?? "") !== fold(stretch.table)) return [];
      return !read.time || (read.time.max >= stretch.from && read.time.min < stretch.until) ? read.path : [];
    });
    await outbox.hurry(paths);
    await setImmediate();
  }
}
