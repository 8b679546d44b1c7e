// What the links have cost this month, as the spoke and its hub both show it.
import { type LinkBill, vitalsLimits } from "../../../protocol/notices.js";
import { formatBytes } from "../../platform/text/format.js";
import type { Link } from "./link.js";

const dayMs = 86_400_000;
const sumOf = (tables: LinkBill["tables"]): number => tables.reduce((sum, { bytes }) => sum + bytes, 0);

export function billOf({ meter, policy }: Link, now: number): LinkBill {
  const { month_bytes: bytes, since = 0, other_bytes } = meter.used;
  const today = new Date(now);
  const start = Date.UTC(today.getUTCFullYear(), today.getUTCMonth());
  const end = Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + 1);
  const from = since > start && since <= now ? since : start;
  // Bytes go in bursts, and a backlog goes first, so a rate means nothing over less than a day or than a pause.
  const countedMs = Math.max(now - from, dayMs, policy.heartbeat, policy.batch ?? 0);
  const { daily_budget = Infinity, monthly_budget = Infinity } = policy;
  const budget = Math.min(monthly_budget, daily_budget * Math.ceil((end - from) / dayMs));
  const tables = meter.used.tables.map(([table, bytes]) => ({ table, bytes }));
  return {
    link: meter.link,
    bytes,
    projected_bytes: Math.round(bytes + (bytes / countedMs) * (end - now)),
    is_early: now - from < dayMs || undefined,
    budget_bytes: Number.isFinite(budget) ? budget : undefined,
    tables,
    other_tables_bytes: other_bytes || undefined,
    overhead_bytes: Math.max(0, bytes - sumOf(tables) - other_bytes),
  };
}

/** The same bill, naming only its dearest tables. */
export function shortened(bill: LinkBill, count = vitalsLimits.tables): LinkBill {
  const tables = bill.tables.slice(0, count).map(({ table, bytes }) => ({
    table: table.length > vitalsLimits.nameLength ? `${table.slice(0, vitalsLimits.nameLength - 3)}...` : table,
    bytes,
  }));
  const others = (bill.other_tables_bytes ?? 0) + sumOf(bill.tables.slice(count));
  return { ...bill, tables, other_tables_bytes: others || undefined };
}

/** `1.2 MB this month, 48 MB by its end at this rate, within its budget of 100 MB`. */
export function billSummary({ bytes, projected_bytes: projected, budget_bytes: budget, is_early }: LinkBill): string {
  if (is_early) {
    const of = budget === undefined ? "" : ` of its budget of ${formatBytes(budget)}`;
    return `${formatBytes(bytes)}${of} this month, too early to tell its end`;
  }
  const against =
    budget === undefined ? "" : `, ${projected > budget ? "over" : "within"} its budget of ${formatBytes(budget)}`;
  return `${formatBytes(bytes)} this month, ${formatBytes(projected)} by its end at this rate${against}`;
}

/** The meter counts a file that is in no folder under "/". */
export const billedName = (table: string): string => (table === "/" ? "loose files" : table);

/** What the bytes went to. */
export function billItems(bill: LinkBill): [what: string, bytes: number][] {
  const items = bill.tables.map(({ table, bytes }): [string, number] => [billedName(table), bytes]);
  if (bill.other_tables_bytes) items.push(["other tables", bill.other_tables_bytes]);
  return [...items, ["headers, receipts and heartbeats", bill.overhead_bytes]];
}

export function billLines(bills: LinkBill[]): string[] {
  return bills
    .filter(({ bytes }) => bytes > 0)
    .flatMap((bill) => [
      `bill     ${bill.link}: ${billSummary(bill)}`,
      ...billItems(shortened(bill)).map(([what, bytes]) => `${formatBytes(bytes).padStart(18)}  ${what}`),
    ]);
}
