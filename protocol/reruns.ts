import { z } from "zod";
import { artifactPath } from "./names.js";

export const rerunId = z.string().regex(/^[0-9a-f]{16}$/, "must be 16 lowercase hex digits");
const count = z.int().min(0);

/** Which runs of a pipeline to repeat: those of one deployed version, those since a moment, or those that are both. */
export const rerunRequest = z.object({
  id: rerunId,
  pipeline: z.string().regex(/^[^./\\\p{Cc}][^/\\\p{Cc}]{0,127}$/u, "must be a pipeline's name"),
  of_version: z.int().min(1).optional(),
  since: z.int().optional(),
});
export type RerunRequest = z.infer<typeof rerunRequest>;

/** The body of `POST /api/v1/reruns`, with what a role adds to it. */
export const rerunAsked = <More extends z.ZodRawShape>(more: More) =>
  z
    .strictObject({ ...rerunRequest.omit({ id: true }).shape, ...more })
    .refine((body) => "of_version" in body || "since" in body, "needs of_version or since");

export const mostLeftNamed = 50;

/** How a rerun ended. */
export const rerunReport = z.object({
  /** The spoke's claim that its hub asked for it. The hub checks that. */
  ordered: z.boolean(),
  /** Set if it failed. It then replaces nothing. */
  error: z.string().optional(),
  /** The version that read again, for a deployed pipeline. */
  version: count.optional(),
  /** The runs that were read again, and those whose rows stay as they are. A run that is partly both counts in both. */
  runs: count,
  runs_left: count,
  /** The rows that it wrote, without those that it quarantined. */
  rows: count,
  /** The first sources that could not be read again. */
  left: z.array(z.object({ source: z.string(), reason: z.string() })),
});
export type RerunReport = z.infer<typeof rerunReport>;

/** One ledger entry of a rerun. They are written together, and numbered from 0. The last has `report`. */
export const rerunPart = rerunRequest.extend({
  part: count.max(1_000_000),
  /** The spoke's own artifacts that leave the tables, and those that take their place. */
  replaces: z.array(artifactPath),
  adds: z.array(artifactPath),
  report: rerunReport.optional(),
});
export type RerunPart = z.infer<typeof rerunPart>;

/** An artifact's name says that a rerun made it, so that it is kept out of the tables whatever arrives first. */
export const asRerunPath = (path: string, id: string): string => path.replace(/\.parquet$/, `.rerun-${id}.parquet`);
export const rerunOfPath = (path: string): string | undefined => /\.rerun-([0-9a-f]{16})\.parquet$/.exec(path)?.[1];

/** What a hub has decided. It goes down to the spoke as a notice, and up in a relay's parcels. `turn` only rises. */
export const rerunVerdict = z.object({ id: rerunId, accepted: z.boolean(), turn: count });
export type RerunVerdict = z.infer<typeof rerunVerdict>;
export const rerunVerdictsTopic = "reruns";
