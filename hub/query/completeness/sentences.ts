// Gaps and holds as a person would say them.

import type { HoldReason } from "../../../protocol/declaration.js";
import { rowsText } from "../../../src/delivery/hold-text.js";
import { plural } from "../../../src/platform/text/format.js";
import type { Gap, GapKind } from "../../../src/sql/answer/completeness.js";
import { spanText } from "../../../src/sql/answer/spans.js";
import { fold } from "../../../src/sql/quote.js";
import type { HoldRow } from "../../identity/holds.js";

const states: Record<GapKind, string> = {
  missing: "declared but not received",
  lost: "lost",
  conflict: "held back by a conflict",
  unreadable: "unreadable",
  unseen: "not seen, and may declare more",
  lost_at_source: "lost at the source",
  behind: "not computed yet",
};

/** Why declared artifacts wait, with the most telling first. */
const waits = {
  undeliverable: () => "which its spoke cannot deliver",
  priority: (link) => `held back by the ${link} link's priority`,
  budget: (link) => `held back by the ${link} link's budget`,
  link_window: (link) => `held back until the ${link} link's next time window`,
} satisfies Partial<Record<HoldReason, (name: string | null) => string>>;
export const waitReasons = Object.keys(waits) as (keyof typeof waits)[];

export function whyWaiting(holds: HoldRow[], table: string): string | undefined {
  for (const reason of waitReasons) {
    const hold = holds.find((one) => one.reason === reason && ["", fold(table)].includes(one.table_key));
    if (hold) return waits[reason](hold.name);
  }
  return undefined;
}

export function gapSentence(gap: Gap, now: number): string {
  const { table, spoke, kind, count, rows, reason, example, via } = gap;
  const because = reason ? `, ${reason.replace(/\.$/, "")}` : "";
  if (table === null) {
    const what = kind === "missing" ? plural(count, "parcel") : plural(count, "ledger entry", "ledger entries");
    return `${what} of ${spoke} ${states[kind]}${because}.`;
  }
  const place = via ? `${table}, which is made from ${via},` : table;
  const span = `${gap.partly ? "parts of " : ""}${spanText(gap, now)}`;
  if (kind === "behind")
    return `${place} has not caught up${gap.from === undefined ? "" : ` with ${span} (UTC)`}${because}.`;
  const lacks = `in ${place.replace(/,$/, "")}, ${spoke} lacks ${span}${rows === undefined ? "" : `, ${rowsText(rows)}`}`;
  if (kind === "lost_at_source") return `${lacks}, ${states[kind]} (${reason?.replace(/\.$/, "")}).`;
  const what = plural(count, kind === "unreadable" ? "file" : "artifact");
  const named = `${states[kind]}${count > 1 ? ", such as" : ":"} ${example}`;
  if (gap.from !== undefined) return `${lacks}${because} (UTC; ${what} of ${spoke} ${named}).`;
  return `${place} has ${what} of ${spoke} ${named}${kind === "missing" ? because : ""}.`;
}
