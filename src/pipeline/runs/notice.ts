import { parse, stringify } from "lossless-json";
import { z } from "zod";
import type { Notice } from "../../platform/calls/notice.js";
import { formatTime, plural } from "../../platform/text/format.js";

const call = z.object({
  event: z.enum(["rows", "failure", "recovery"]),
  node: z.string(),
  pipeline: z.string(),
  at: z.string(),
  row_count: z.coerce.number().default(0),
  rows: z.array(z.record(z.string(), z.unknown())).default([]),
  error: z.object({ message: z.string(), remedy: z.string().optional() }).optional(),
});

function lineOf(row: Record<string, unknown>): string {
  const filled = Object.entries(row).filter(([, value]) => value !== null);
  return filled.map(([name, value]) => `${name}: ${typeof value === "string" ? value : stringify(value)}`).join(", ");
}

/** The JSON of a `notify` step or a hook, for people. Numbers keep every digit. */
export function noticeOf(json: string): Notice {
  const { event, node, pipeline, at, row_count, rows, error } = call.parse(parse(json));
  const when = `At ${formatTime(at, "second")} UTC`;
  if (event !== "rows") {
    const title = `Pipeline ${pipeline} on ${node} ${event === "failure" ? "is failing" : "has recovered"}`;
    return { title, lines: [error?.message, error?.remedy, `${when}.`].flatMap((line) => line || []) };
  }
  const some = rows.length > 0 && rows.length < row_count ? `. The first ${rows.length}` : "";
  const title = `Pipeline ${pipeline} on ${node}: ${plural(row_count, "row")}`;
  return { title, lines: [`${when}${some}${rows.length > 0 ? ":" : "."}`, ...rows.map(lineOf)] };
}
