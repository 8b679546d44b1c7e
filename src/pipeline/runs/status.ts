import type { FaultBody } from "../../../protocol/fault.js";
import type { Metric } from "../../platform/service.js";
import { isoTime, plural, printable } from "../../platform/text/format.js";
import { describeProblem } from "../definition/plan.js";
import type { SourceStatus } from "../listening/status.js";
import type { Runs } from "./runs.js";
import { tablesOf } from "./schema.js";
import { timetableOf } from "./triggers.js";

export interface PipelineStatus {
  name: string;
  state: "ok" | "paused" | "failing" | "broken";
  description?: string;
  digest?: string;
  /** Those that it writes. */
  tables?: string[];
  next_run_at?: string;
  last_run?: { id: string; status: string; at?: string };
  /** For a live pipeline. */
  source?: SourceStatus;
  queued: number;
  running: number;
  dead_letters: number;
  quarantined_rows: number;
  webhooks_waiting: number;
  /** Everything that needs a person. */
  problems: string[];
}

export async function pipelineStatuses(runs: Runs): Promise<PipelineStatus[]> {
  const entries = await runs.definitions.all();
  if (entries.length === 0) return [];
  const { db, system } = runs.node;
  const [states, counts, rejects, calls] = [
    await runs.pipelineStates(),
    await runs.queue.counts(),
    await runs.quarantine.list(),
    await runs.calls.waiting(),
  ];
  const notices = await tablesOf(db)
    .selectFrom("pipeline_state")
    .select(["pipeline", "value"])
    .where("key", "=", "notice")
    .execute();
  const callProblems = await runs.calls.problems();
  const statuses: PipelineStatus[] = [];
  for (const { name, good, problems } of entries) {
    const { paused, failing } = states.find((row) => row.name === name) ?? {};
    const [last] = await runs.queue.list({ name, limit: 1 });
    const count = (status: string): number =>
      counts.find((row) => row.name === name && row.status === status)?.count ?? 0;
    const retrying = last?.status === "queued" && last.outcome ? JSON.parse(last.outcome).error : undefined;
    const error: FaultBody | undefined = retrying ?? (failing ? JSON.parse(failing) : undefined);
    const live = await runs.live.named(name);
    const source = live && (await (await import("../listening/status.js")).sourceStatus(live));
    statuses.push({
      name,
      state: problems.length > 0 ? "broken" : paused ? "paused" : error ? "failing" : "ok",
      description: good?.plan.settings.description,
      digest: good?.plan.digest,
      tables: good && (await runs.holds.tablesOf(good.plan)).writes,
      next_run_at: good && !paused ? isoTime((await timetableOf(good.plan))?.(system.clock.now())) : undefined,
      last_run: last && { id: last.id, status: last.status, at: isoTime(last.started_at ?? last.created_at) },
      source,
      queued: count("queued"),
      running: count("running"),
      dead_letters: count("failed"),
      quarantined_rows: rejects.reduce((sum, file) => sum + (file.pipeline === name ? file.rows : 0), 0),
      webhooks_waiting: calls.reduce((sum, row) => sum + (row.sender === name ? row.count : 0), 0),
      problems: [
        ...problems.map(describeProblem),
        ...(problems.length > 0 && good ? ["Its last good version still runs."] : []),
        ...(error ? [`${error.message} ${error.remedy}`] : []),
        ...(source?.problems ?? []),
        ...notices.filter((row) => row.pipeline === name).map((row) => String(JSON.parse(row.value))),
        ...callProblems.filter(({ sender }) => sender === name).map(({ message }) => message),
      ],
    });
  }
  return statuses;
}

export function statusLines({
  name,
  state,
  last_run,
  next_run_at,
  source,
  quarantined_rows,
  problems,
}: PipelineStatus): string[] {
  const parts = [
    state,
    last_run ? `last run ${last_run.status} at ${last_run.at}` : "not run yet",
    next_run_at && `next at ${next_run_at}`,
    source && `source ${source.state}`,
    source?.dropped && `${plural(source.dropped, "frame")} dropped`,
    quarantined_rows > 0 && `${plural(quarantined_rows, "row")} in quarantine`,
  ];
  return [
    `pipeline ${name}: ${parts.filter(Boolean).join(", ")}`,
    ...(source?.last_reading ? [`  last reading at ${source.last_reading.at}: ${source.last_reading.text}`] : []),
    ...problems.flatMap((problem) => problem.split("\n")).map((line) => `  ${line}`),
  ].map(printable);
}

export function pipelineMetrics(statuses: PipelineStatus[]): Metric[] {
  const total = (key: "queued" | "running" | "dead_letters" | "quarantined_rows"): number =>
    statuses.reduce((sum, status) => sum + status[key], 0);
  const inState = (state: string): number => statuses.filter((status) => status.state === state).length;
  return [
    {
      name: "hubward_pipelines",
      help: "Pipelines by state.",
      type: "gauge",
      samples: ["ok", "paused", "failing", "broken"].map((state) => ({ value: inState(state), labels: { state } })),
    },
    {
      name: "hubward_runs",
      help: "Runs in the queue, by state.",
      type: "gauge",
      samples: (["queued", "running", "dead_letters"] as const).map((state) => ({
        value: total(state),
        labels: { state },
      })),
    },
    {
      name: "hubward_live_sources_down",
      help: "Live sources that are not connected.",
      type: "gauge",
      samples: [{ value: statuses.filter(({ source }) => source?.state === "down").length }],
    },
    {
      name: "hubward_live_dropped_frames_total",
      help: "Frames for which a live pipeline had no room.",
      type: "counter",
      samples: [{ value: statuses.reduce((sum, { source }) => sum + (source?.dropped ?? 0), 0) }],
    },
    {
      name: "hubward_quarantined_rows",
      help: "Rows that wait to be replayed.",
      type: "gauge",
      samples: [{ value: total("quarantined_rows") }],
    },
  ];
}
