import { z } from "zod";
import { artifactPath } from "./names.js";

export const deployTopics = { orders: "deploy", fetch: "fetch", stretches: "stretches" };
export const deployName = z.string().regex(/^[\w-]{1,64}$/, "must be up to 64 letters, digits, _ and -");

/** What a spoke is to do with one pipeline or set of sync rules. */
export const order = z.object({
  name: deployName,
  /** Rises with each order under this name for this spoke, a rollback included. */
  serial: z.int().min(1),
  version: z.int().min(1),
  kind: z.enum(["pipeline", "rules"]),
  /** YAML, with the spoke's own parameters as defaults. Unset to remove what is there. */
  text: z.string().optional(),
});
export type Order = z.infer<typeof order>;

/** Artifacts that the hub wants now, whatever their priority. */
export const fetchNotice = z.object({ asked_at: z.number(), paths: z.array(artifactPath) });

/**
 * The same by time: a table's artifacts that may have a row from `from` until before `until`. Only the ledger entries
 * from `first` to `last` count, so that no more is sent than the hub has put a size on.
 */
export const stretch = z.object({
  table: z.string(),
  from: z.int(),
  until: z.int(),
  first: z.int(),
  last: z.int(),
  asked_at: z.number(),
});
export type Stretch = z.infer<typeof stretch>;
