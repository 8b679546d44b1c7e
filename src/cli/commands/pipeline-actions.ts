import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import { describeProblem, type Problem } from "../../pipeline/definition/plan.js";
import type { StepPreview } from "../../pipeline/engine/task.js";
import type { Browsed } from "../../pipeline/listening/source.js";
import type { Rejects } from "../../pipeline/runs/quarantine.js";
import type { RunView } from "../../pipeline/runs/run-record.js";
import { formatDuration, isoTime, plural, printable, table } from "../../platform/text/format.js";
import type { Cli } from "../cli.js";

type Options = { param?: Record<string, string> } & Record<string, unknown>;

const route = (pipeline: string, verb: string): string =>
  `/api/v1/pipelines/${encodeURIComponent(path.basename(pipeline))}/${verb}`;
const runRoute = (id: string, verb = ""): string => `/api/v1/runs/${encodeURIComponent(id)}${verb}`;
const bodyOf = ({ param, ...options }: Options): object => ({ ...options, params: param });
const queryOf = (values: Record<string, unknown>): string =>
  String(
    new URLSearchParams(
      Object.entries(values).flatMap(([key, value]) =>
        value === undefined ? [] : [[key, String(value)] as [string, string]],
      ),
    ),
  );
const brief = (text: string, width: number): string => (text.length > width ? `${text.slice(0, width - 1)}…` : text);

function took({ started_at, finished_at }: RunView): string | undefined {
  const ms = Date.parse(finished_at ?? "") - Date.parse(started_at ?? "");
  return Number.isNaN(ms) ? undefined : ms < 10_000 ? `${(ms / 1000).toFixed(1)} s` : formatDuration(ms);
}

function summary(view: RunView): string[] {
  const { id, pipeline, status, retry_at, artifacts, steps, checks } = view;
  const state = retry_at
    ? `failed, and the daemon tries it again at ${retry_at}`
    : `${status}${view.finished_at ? ` in ${took(view) ?? "0 s"}` : ""}`;
  return [
    `Run ${id} of ${pipeline} ${state}: ${plural(artifacts, "artifact")}.`,
    ...(steps.length > 0
      ? [
          table(
            ["step", "rows in", "rows out", "rejected"],
            steps.map((step) => [step.id, step.rows_in, step.rows_out, step.rejected]),
          ),
        ]
      : []),
    ...checks
      .filter(({ failed }) => failed > 0)
      .map(({ check, action, failed }) => printable(`Check ${check}: ${failed} failed (${action}).`)),
  ];
}

/** Prints a run that was waited for, and exits as its error says. */
function report(cli: Cli, view: RunView): void {
  const notes = view.log
    .filter(({ level }) => level !== "error")
    .map(({ step, message }) => printable(`${step}: ${message}`));
  const error = view.status === "succeeded" || view.status === "cancelled" ? undefined : view.error;
  cli.print({ ...error, ...view }, [...summary(view), ...notes].join("\n"));
  if (error) cli.fail(Fault.fromJSON(error));
  else if (view.status === "queued")
    cli.fail(
      new Fault(
        "unavailable",
        "run_queued",
        "The daemon stopped before the run ended.",
        "It goes on when the daemon starts.",
      ),
    );
}

export async function run(cli: Cli, pipeline: string, options: Options): Promise<void> {
  report(cli, await cli.call("POST", route(pipeline, "runs"), { ...bodyOf(options), wait: true }));
}

export async function replay(cli: Cli, pipeline: string, options: Options): Promise<void> {
  report(cli, await cli.call("POST", route(pipeline, "replay"), { ...bodyOf(options), wait: true }));
}

export async function retry(cli: Cli, id: string): Promise<void> {
  const queued = await cli.call<RunView>("POST", runRoute(id, "/retry"));
  report(cli, await cli.call("POST", runRoute(queued.id, "/wait")));
}

export async function backfill(cli: Cli, pipeline: string, options: Options): Promise<void> {
  const { runs: ids } = await cli.call<{ runs: string[] }>("POST", route(pipeline, "backfill"), bodyOf(options));
  const runs: RunView[] = [];
  for (const id of ids) {
    const view = await cli.call<RunView>("POST", runRoute(id, "/wait"));
    runs.push(view);
    if (!cli.json)
      console.log(`${view.interval.start} to ${view.interval.end}  ${view.id}  ${view.error ? "failed" : view.status}`);
  }
  const failed = runs.filter(({ error }) => error);
  cli.print({ runs }, `${plural(runs.length, "run")}, ${failed.length} failed.`);
  if (failed[0]?.error) cli.fail(Fault.fromJSON(failed[0].error));
}

export { draft } from "./new-pipeline.js";

export async function check(cli: Cli, given: string | undefined, { schema }: Options): Promise<void> {
  if (schema) return console.log(JSON.stringify(await cli.call("GET", "/api/v1/pipelines/schema"), null, 2));
  const file = given !== undefined && /\.ya?ml$/.test(given) && fs.existsSync(given) ? given : undefined;
  const body = file ? { name: path.parse(file).name, text: fs.readFileSync(file, "utf8") } : { name: given };
  const result = await cli.call<{ pipelines: string[]; problems: Problem[] }>("POST", "/api/v1/pipelines/check", body);
  const problems = result.problems.map((problem) => ({ ...problem, file: file ?? problem.file }));
  const fault =
    problems.length > 0
      ? new Fault(
          "usage",
          "bad_pipeline",
          `Found ${plural(problems.length, "mistake")}.`,
          "Each is listed with its file and line.",
        )
      : undefined;
  const lines = fault
    ? problems.map((problem) => printable(describeProblem(problem)))
    : [`${plural(result.pipelines.length, "pipeline")} checked, with no mistakes.`];
  cli.print({ ...fault?.toJSON(), ok: !fault, ...result, problems }, lines.join("\n"));
  if (fault) cli.fail(fault);
}

export async function browse(cli: Cli, pipeline: string, node?: string): Promise<void> {
  const result = await cli.call<Browsed>("POST", route(pipeline, "browse"), { node });
  const rows = result.nodes.map(({ path, id, type = "", value = "", quality = "Good" }) => [
    ...[path, id, type],
    quality === "Good" ? brief(value, 40) : quality,
  ]);
  const more = result.whole ? "" : `\nThere are more. \`hubward browse ${pipeline} ID\` lists those below one node.`;
  cli.print(result, rows.length > 0 ? table(["path", "id", "type", "value"], rows) + more : "It has no nodes there.");
}

export async function preview(cli: Cli, pipeline: string, options: Options): Promise<void> {
  const result = await cli.call<{ steps: StepPreview[]; notes: string[] }>(
    "POST",
    route(pipeline, "preview"),
    bodyOf(options),
  );
  const parts = result.steps.map(({ id, rows_out, rejected, columns, rows, reasons }) => {
    const cells = [
      columns.map(({ type }) => `(${type})`),
      ...rows.map((row) => row.map((cell) => (cell === null ? "NULL" : brief(cell, 40)))),
    ];
    const title = `${id}: ${plural(rows_out, "row")}${rejected > 0 ? `, ${rejected} rejected` : ""}`;
    return [
      title,
      ...(rows.length > 0
        ? [
            table(
              columns.map(({ name }) => name),
              cells,
            ),
          ]
        : []),
      ...reasons.map((reason) => printable(`rejected: ${reason}`)),
    ].join("\n");
  });
  cli.print(result, [...parts, ...result.notes.map(printable), "Nothing was stored."].join("\n\n"));
}

export async function list(cli: Cli, pipeline: string | undefined, options: Options): Promise<void> {
  const result = await cli.call<{ runs: RunView[] }>("GET", `/api/v1/runs?${queryOf({ pipeline, ...options })}`);
  const rows = result.runs.map((view) => {
    const rejected = view.steps.reduce((sum, step) => sum + step.rejected, 0);
    return [
      view.id,
      view.pipeline,
      view.trigger,
      view.status,
      view.started_at,
      took(view),
      view.steps.at(-1)?.rows_out,
      rejected,
      brief(view.error?.message ?? "", 60),
    ];
  });
  cli.print(
    result,
    table(["run", "pipeline", "trigger", "status", "started", "took", "rows", "rejected", "error"], rows, "No runs."),
  );
}

export async function show(cli: Cli, id: string): Promise<void> {
  const view = await cli.call<RunView>("GET", runRoute(id));
  const { trigger, attempts, interval, params, digest, sources, items, log, error } = view;
  const details = [
    `trigger: ${trigger}, ${plural(attempts, "attempt")}`,
    ...(interval.start === interval.end ? [] : [`interval: ${interval.start} to ${interval.end}`]),
    ...Object.entries(params).map(([name, value]) => `parameter ${name}: ${value}`),
    ...(digest ? [`definition: ${digest}`] : []),
    ...sources.map(
      ({ source, from, to }) => `read ${source}${to === undefined ? "" : `, from ${from ?? "the start"} to ${to}`}`,
    ),
    ...items.map(
      ({ step, item, status, rows, error }) => `${step} ${item}: ${status}, ${error ?? plural(rows, "row")}`,
    ),
    ...log.map(({ at, level, step, message }) => `${isoTime(at)} ${level} ${step ? `${step}: ` : ""}${message}`),
    ...(error ? [...`error: ${error.message} (${error.code})`.split("\n"), error.remedy] : []),
  ];
  cli.print(view, [...summary(view), ...details.map(printable)].join("\n"));
}

export async function cancel(cli: Cli, id: string): Promise<void> {
  const view = await cli.call<RunView>("POST", runRoute(id, "/cancel"));
  cli.print(
    view,
    view.status === "cancelled" ? `Cancelled run ${view.id}.` : `Run ${view.id} had already ${view.status}.`,
  );
}

export async function pause(cli: Cli, pipeline: string): Promise<void> {
  cli.print(await cli.call("POST", route(pipeline, "pause")), `Paused ${pipeline}. \`hubward run\` still runs it.`);
}

export async function resume(cli: Cli, pipeline: string): Promise<void> {
  cli.print(await cli.call("POST", route(pipeline, "resume")), `Resumed ${pipeline}.`);
}

export async function listRejects(cli: Cli, pipeline: string | undefined): Promise<void> {
  const result = await cli.call<{ quarantine: Rejects[] }>("GET", `/api/v1/quarantine?${queryOf({ pipeline })}`);
  const rows = result.quarantine.map((file) => [file.pipeline, file.step, file.run, file.rows, file.reason]);
  cli.print(result, table(["pipeline", "step", "run", "rows", "first reason"], rows, "Nothing is in quarantine."));
}
