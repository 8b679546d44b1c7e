import type { Command } from "commander";
import { Fault } from "../../../protocol/fault.js";
import type { RerunReport } from "../../../protocol/reruns.js";
import { action, actionOn, type Cli, count } from "../../../src/cli/cli.js";
import { parseInstant } from "../../../src/pipeline/definition/references.js";
import { roleOf } from "../../../src/platform/settings/file.js";
import { printable, table } from "../../../src/platform/text/format.js";
import { describeReport } from "../../../src/platform/text/reruns.js";
import { type AimOptions, aimOf, aimOptions, givenText } from "../orders/commands/aim.js";
import { notesOn } from "./notes.js";
import type { Ordered } from "./order.js";
import type { RerunView } from "./views.js";

const route = "/api/v1/reruns";
const usage = (message: string, remedy: string): Fault => new Fault("usage", "bad_usage", message, remedy);

interface Options extends AimOptions {
  ofVersion?: number;
  since?: string;
}

function requestOf(pipeline: string, { ofVersion, since }: Options): object {
  if (ofVersion === undefined && since === undefined)
    throw usage("Say which runs to read again.", "Give --of-version N, or --since TIME.");
  const moment = since === undefined ? undefined : parseInstant(since);
  if (since !== undefined && moment === undefined)
    throw usage(`${since} is not a time.`, "Write it like 2026-03-01 or 2026-03-01T12:00:00Z.");
  return { pipeline, of_version: ofVersion, since: moment };
}

async function rerunHere(cli: Cli, request: object): Promise<void> {
  const report = await cli.call<RerunReport & { id: string }>("POST", route, request);
  const next = `Nothing changes until an admin runs \`hubward reruns accept ${report.id}\` on the hub.`;
  const lines = [...describeReport(report), ...(report.runs > 0 ? [next] : [])];
  cli.print(report, report.error === undefined ? lines.map(printable).join("\n") : `Rerun ${report.id} has failed.`);
  if (report.error !== undefined) cli.fail(new Fault("bad_data", "rerun_failed", report.error, "Nothing was changed."));
}

async function rerun(cli: Cli, pipeline: string, options: Options): Promise<void> {
  const request = requestOf(pipeline, options);
  if (roleOf(cli.dir) === "spoke") {
    const { ofVersion: _, since: __, ...aim } = options;
    if (Object.keys(aim).length === 0) return rerunHere(cli, request);
    throw usage("A spoke reruns only its own runs.", "Give just --of-version or --since, or run this on the hub.");
  }
  const given = await cli.call<Ordered>("POST", route, { ...request, ...aimOf(options), dry_run: options.dryRun });
  const text = givenText(given, ["order a rerun", `Ordered rerun ${given.id}`], `of ${pipeline} on`);
  const next = given.dry_run ? [] : ["`hubward reruns` shows what it has replaced, and what it could not read again."];
  cli.print(given, [...(given.warning ? [printable(given.warning)] : []), text, ...next].join("\n"));
}

function describe(reruns: RerunView[]): string {
  const rows = reruns.map((one) => [
    ...[one.id, one.spoke, one.pipeline],
    [one.of_version && `version ${one.of_version}`, one.since && `since ${one.since}`].filter(Boolean).join(" "),
    ...[one.state, one.rows, one.rows === undefined ? undefined : one.replaces_rows],
  ]);
  const notes = reruns.flatMap((one) =>
    notesOn(one).map((note) => printable(`${one.id.slice(0, 8)} on ${one.spoke}: ${note}`)),
  );
  const heads = ["rerun", "spoke", "pipeline", "of", "state", "new rows", "old rows"];
  return [table(heads, rows, "No reruns."), ...notes].join("\n");
}

async function list(cli: Cli, pipeline: string | undefined, { spoke }: { spoke?: string }): Promise<void> {
  const query = new URLSearchParams({ ...(pipeline && { pipeline }), ...(spoke && { spoke }) });
  const result = await cli.call<{ reruns: RerunView[] }>("GET", `${route}?${query}`);
  cli.print(result, describe(result.reruns));
}

const decide =
  (verb: "accept" | "undo") =>
  async (cli: Cli, id: string, { spoke }: { spoke?: string }): Promise<void> => {
    const result = await cli.call<{ reruns: RerunView[] }>("POST", `${route}/${encodeURIComponent(id)}/${verb}`, {
      spoke,
    });
    cli.print(result, describe(result.reruns));
  };

export function addRerunCommands(program: Command): void {
  const command = program
    .command("rerun <pipeline>")
    .helpGroup("Pipelines, on both roles:")
    .description("read again what earlier runs read, and put the new rows in the place of the old")
    .option("--of-version <number>", "the runs of this deployed version", count)
    .option("--since <time>", "the runs since this time, in UTC unless it has an offset");
  aimOptions(command.optionsGroup("On a hub, the spokes:")).action(action(rerun));
  const reruns = program.command("reruns").description("show, accept and undo reruns");
  reruns
    .command("list [pipeline]", { isDefault: true })
    .description("list reruns, newest first, with what each could not read again")
    .option("--spoke <id>", "only this spoke's")
    .action(actionOn("hub", list));
  for (const [verb, description] of [
    ["accept", "put a rerun's rows in the place of the old ones"],
    ["undo", "take a rerun's rows out, and bring back the old ones"],
  ] as const) {
    reruns
      .command(`${verb} <id>`)
      .description(description)
      .option("--spoke <id>", "only on this spoke")
      .action(actionOn("hub", decide(verb)));
  }
}
