import type { FaultBody } from "../../../protocol/fault.js";
import type { RunRecord } from "../../../protocol/ledger.js";
import { isoTime } from "../../platform/text/format.js";
import type { ParamValue } from "../definition/file-schema.js";
import type { Tally } from "../engine/task.js";
import type { Job } from "../queue/queue.js";
import type { Interval } from "../step.js";

/** A job's `request`. */
export interface RunRequest {
  params: Record<string, ParamValue>;
  interval: Interval;
  reprocess?: string;
  /** Forget the pipeline's state first. */
  reset?: boolean;
  /** The quarantine files to replay. */
  rejects?: string[];
  /** For the last run of a live pipeline that has been removed: what it was. */
  version?: { text: string; isDeployed: boolean };
}

/** A job's `outcome`: the totals of all of its commits, and its log. */
export interface Outcome extends Tally {
  digest?: string;
  artifacts: number;
  error?: FaultBody;
  log: { at: number; level: string; step?: string; message: string }[];
}

export const requestOf = (job: Job): RunRequest => JSON.parse(job.request);
export const outcomeOf = (job: Job): Outcome =>
  job.outcome ? JSON.parse(job.outcome) : { steps: [], sources: [], checks: [], items: [], artifacts: 0, log: [] };

const keptSources = 20;
const keptItems = 1000;

export function withTally(outcome: Outcome, tally: Tally, artifacts: number): Outcome {
  const steps = tally.steps.map((step) => {
    const { rows_in = 0, rows_out = 0, rejected = 0 } = outcome.steps.find(({ id }) => id === step.id) ?? {};
    return {
      ...step,
      rows_in: step.rows_in + rows_in,
      rows_out: step.rows_out + rows_out,
      rejected: step.rejected + rejected,
    };
  });
  const sources = [...outcome.sources, ...tally.sources].slice(0, keptSources);
  const checks = [...outcome.checks, ...tally.checks].slice(-200);
  const items = [...outcome.items, ...tally.items].slice(0, keptItems);
  return { ...outcome, steps, sources, checks, items, artifacts: outcome.artifacts + artifacts };
}

/** Keeps a record within a ledger entry's limit, saying how much it leaves out. */
export function fitted({ items, ...record }: RunRecord & Tally): RunRecord {
  const within = <T>(items: T[], bytes: number): T[] => {
    let left = bytes;
    return items.filter((item) => {
      left -= Buffer.byteLength(JSON.stringify(item)) + 1;
      return left >= 0;
    });
  };
  const sources = within(record.sources, 160_000);
  const checks = within(record.checks ?? [], 40_000);
  const sources_omitted = record.sources.length - sources.length || undefined;
  return {
    ...record,
    error: record.error?.slice(0, 2000),
    sources,
    sources_omitted,
    items: items.length > 0 ? within(items, 20_000) : undefined,
    checks: checks.length > 0 ? checks : undefined,
  };
}

/** A run as the API shows it. */
export type RunView = ReturnType<typeof viewOf>;

// The return type is the view itself, so it is left to inference.
export function viewOf(job: Job) {
  const { params, interval } = requestOf(job);
  return {
    id: job.id,
    pipeline: job.name,
    status: job.status,
    trigger: job.trigger,
    attempts: job.attempt,
    queued_at: isoTime(job.created_at),
    started_at: isoTime(job.started_at),
    finished_at: isoTime(job.finished_at),
    retry_at: job.status === "queued" ? isoTime(job.due_at) : undefined,
    params,
    interval: { start: isoTime(interval.from), end: isoTime(interval.to) },
    ...outcomeOf(job),
  };
}
