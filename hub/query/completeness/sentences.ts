// Gaps and holds as a person would say them.

import type { HoldReason } from "../../../protocol/declaration.js";
import { rowsText } from "../../../src/delivery/hold-text.js";
import { plural } from "../../../src/platform/text/format.js";
import { fold } from "../../../src/sql/quote.js";
import type { HoldRow } from "../../identity/holds.js";
import type { Gap, GapKind } from "./shape.js";

const minuteMs = 60_000;
const months = "January February March April May June July August September October November December".split(" ");

const states: Record<GapKind, string> = {
  missing: "declared but not received",
  lost: "lost",
  conflict: "held back by a conflict",
  unreadable: "unreadable",
  unseen: "not seen, and may declare more",
  lost_at_source: "lost at the source",
  behind: "not computed yet",
};

/** `06:00–16:00 on 24 December`, in UTC and rounded outwards to minutes. The year is told unless it is that of `now`. */
export function spanText({ from, until }: Pick<Gap, "from" | "until">, now: number): string {
  const clock = (time: number): string => new Date(time).toISOString().slice(-13, -8);
  const day = (time: number): string => {
    const date = new Date(time);
    const year = date.getUTCFullYear() === new Date(now).getUTCFullYear() ? "" : ` ${date.getUTCFullYear()}`;
    return `${date.getUTCDate()} ${months[date.getUTCMonth()]}${year}`;
  };
  if (until === undefined) return from === undefined ? "any time" : `all from ${clock(from)} on ${day(from)}`;
  const end = Math.ceil(until / minuteMs) * minuteMs;
  if (from === undefined) return `some time before ${clock(end)} on ${day(end)}`;
  if (end === from) return `${clock(from)} on ${day(from)}`;
  if (day(from) !== day(end - 1)) return `${clock(from)} on ${day(from)} to ${clock(end)} on ${day(end)}`;
  return `${clock(from)}–${day(from) === day(end) ? clock(end) : "24:00"} on ${day(from)}`;
}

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
