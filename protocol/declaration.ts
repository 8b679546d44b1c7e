import { z } from "zod";
import { sha256 } from "./crypto.js";
import { wallTime } from "./ledger.js";

/** A declaration travels in a header, which proxies limit. */
export const declarationLimits = { holds: 64, bytes: 3000, name: 128, detail: 200 };

/** The reasons that this version gives. A reader takes any other too, and shows it as it is. */
export const holdReasons = [
  // Rows that are not in the ledger yet. These have `since`.
  "buffered",
  "scheduled",
  "running",
  "failing",
  "paused",
  "open_window",
  "settling",
  "relayed",
  "disconnected",
  "offline",
  // Rows and files that a person must see to. These are only named.
  "quarantined",
  "unshippable",
  // Why declared artifacts wait.
  "priority",
  "budget",
  "link_window",
  "undeliverable",
  // A source's files that a pipeline has passed over. Only named.
  "unreadable",
] as const;
export type HoldReason = (typeof holdReasons)[number];

/** Something that a spoke has taken in, and keeps from the hub for now. */
export const hold = z.object({
  reason: z.string().regex(/^[a-z_]{1,32}$/),
  /** The pipeline, link or path that it is about. */
  name: z.string().max(declarationLimits.name).optional(),
  /** Each as `database.table`. Unset means that it may be any table, and empty that it is about other files. */
  tables: z.array(z.string().max(512)).optional(),
  /** These tables are declared only up to this moment. Zero means not at all. */
  since: wallTime.optional(),
  rows: z.int().min(0).optional(),
  detail: z.string().max(declarationLimits.detail).optional(),
});
export type Hold = z.infer<typeof hold>;

/**
 * All that the spoke took in before `through` is in its ledger, up to the head that is signed along with this, except
 * as its holds say. Times are by the hub's clock, as far as the spoke knows that.
 */
export const declaration = z.object({
  through: wallTime,
  holds: z.array(hold).max(declarationLimits.holds).optional(),
  /** In place of `holds`: their `holdsTag`, when a receipt has answered the same ones before. */
  same: z.string().max(16).optional(),
});
export type Declaration = z.infer<typeof declaration>;

/** Stands for a list of holds in `same`, however its JSON was spelled. */
export function holdsTag(holds: Hold[]): string {
  const fields = holds.map(({ reason, name, tables, since, rows, detail }) => [
    reason,
    name,
    tables,
    since,
    rows,
    detail,
  ]);
  return sha256(JSON.stringify(fields)).slice(0, 16);
}
