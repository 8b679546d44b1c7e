import fs from "node:fs";
import path from "node:path";
import { type Command, Option } from "commander";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { actionOn, type Cli, collectPairs, count } from "../../../src/cli/cli.js";
import { plural, printable, table } from "../../../src/platform/text/format.js";
import type { Labels } from "../../identity/registry.js";
import { addFetchCommand } from "./fetch-command.js";
import type { Deployed } from "./module.js";
import type { Rollout } from "./status.js";

const base = "/api/v1/deploys";

interface Options {
  to?: Record<string, string>;
  all?: boolean;
  param?: Record<string, string>;
  params?: string;
  dryRun?: boolean;
  rollback?: number;
  remove?: boolean;
  status?: boolean;
  history?: boolean;
}

const pairs = (values: Record<string, string>): string =>
  Object.entries(values)
    .map((pair) => pair.join("="))
    .join(" ");

async function showStatus(cli: Cli, query: string): Promise<void> {
  const result = await cli.call<{ rollouts: Rollout[] }>("GET", base + query);
  const rows = result.rollouts.map((one) => [
    one.name,
    one.spoke,
    one.wanted ?? "none",
    one.running ?? "none",
    one.state,
    one.error ?? "",
  ]);
  cli.print(result, table(["name", "spoke", "wanted", "running", "state", "why"], rows, "Nothing is deployed."));
}

async function showHistory(cli: Cli, query: string): Promise<void> {
  type Row = {
    name: string;
    version: number;
    kind: string;
    text: string | null;
    labels: Labels;
    created_at: string;
    created_by: string;
  };
  const result = await cli.call<{ deployments: Row[] }>("GET", `${base}/history${query}`);
  const rows = result.deployments.map((one) => {
    return [
      one.name,
      one.version,
      one.text === null ? "removal" : one.kind,
      pairs(one.labels) || "all",
      one.created_at,
      one.created_by,
    ];
  });
  cli.print(result, table(["name", "version", "kind", "to", "when", "by"], rows, "Nothing has been deployed."));
}

function readDefinition(file: string): string {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (error) {
    throw new Fault(
      "usage",
      "no_such_file",
      `${file} cannot be read: ${messageOf(error)}.`,
      "Name a pipeline's YAML file.",
    );
  }
}

async function deploy(cli: Cli, file: string | undefined, options: Options): Promise<void> {
  const name = file && path.basename(file).replace(/\.ya?ml$/i, "");
  const query = name ? `?${new URLSearchParams({ name })}` : "";
  if (options.history) return showHistory(cli, query);
  if (options.status || (file === undefined && Object.keys(options).length === 0)) return showStatus(cli, query);
  if (file === undefined) {
    const remedy = "Name its file, as in `hubward deploy pumps.yaml --all`, or its name with --rollback or --remove.";
    throw new Fault("usage", "bad_usage", "No pipeline is named.", remedy);
  }
  if (!options.to === !options.all) {
    throw new Fault(
      "usage",
      "bad_usage",
      "Choose the spokes with either --to KEY=VALUE or --all.",
      "Add --dry-run to see them first.",
    );
  }
  const rows = options.params ? await (await import("../registry/fleet-file.js")).readFleetFile(options.params) : [];
  const named = rows.find((row) => row.name !== undefined);
  if (named) {
    const message = `${options.params} has a column called name, which a list of spokes keeps for their names.`;
    throw new Fault(
      "bad_data",
      "bad_fleet_file",
      message,
      "Take the column out, or call the parameter something else.",
    );
  }
  const result = await cli.call<Deployed>("POST", base, {
    ...(options.remove
      ? { remove: true }
      : options.rollback
        ? { version: options.rollback }
        : { text: readDefinition(file) }),
    ...{ name, labels: options.to ?? {}, params: options.param, dry_run: options.dryRun },
    spoke_params: Object.fromEntries(rows.map(({ spoke_id, labels }) => [spoke_id, labels])),
  });
  const { version, changed, dry_run, spokes } = result;
  const what = `${options.remove ? "the removal of " : ""}${name} as version ${version} to ${plural(spokes.length, "spoke")}`;
  const lines = dry_run ? spokes.map(({ spoke, params }) => printable(`${spoke} ${pairs(params)}`.trimEnd())) : [];
  if (!changed) lines.push(`Nothing has changed since version ${version}.`);
  else if (dry_run) lines.push(`This would deploy ${what}.`);
  else lines.push(`Deployed ${what}. Each takes it at its next contact or drive; see \`hubward deploy --status\`.`);
  cli.print(result, lines.join("\n"));
}

export function addDeployCommands(program: Command): void {
  program
    .command("deploy [file]")
    .description("assign a pipeline or sync rules to spokes, or see who runs which version")
    .option("--to <key=value>", "the spokes with this label; repeat it for those with several", collectPairs)
    .option("--all", "every spoke")
    .option("--param <key=value>", "a parameter's value for all of them", collectPairs)
    .option("--params <file>", "a CSV file with an id column, and a column for each parameter")
    .option("--dry-run", "check the file and list the spokes, and change nothing")
    .addOption(
      new Option("--rollback <version>", "deploy an earlier version again").argParser(count).conflicts("remove"),
    )
    .option("--remove", "take it off the spokes")
    .option("--status", "show who runs which version")
    .option("--history", "list the versions")
    .action(actionOn("hub", deploy));
  addFetchCommand(program);
}
