import fs from "node:fs";
import path from "node:path";
import { type Command, Option } from "commander";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { actionOn, type Cli, collectPairs, count } from "../../../../src/cli/cli.js";
import { printable, table } from "../../../../src/platform/text/format.js";
import type { Labels } from "../../../identity/registry.js";
import type { Given } from "../give.js";
import { deployRoute as base } from "../routes.js";
import { type AimOptions, aimOf, aimOptions, givenText, openToSend, pairs, uploadFile } from "./aim.js";
import { showOrders } from "./orders.js";

interface Options extends AimOptions {
  param?: Record<string, string>;
  params?: string;
  withoutFiles?: boolean;
  rollback?: number;
  remove?: boolean;
  status?: boolean;
  history?: boolean;
}

async function showHistory(cli: Cli, query: string): Promise<void> {
  type Row = {
    name: string;
    version: number;
    kind: string;
    text: string | null;
    labels: Labels;
    spokes?: string[];
    created_at: string;
    created_by: string;
  };
  const result = await cli.call<{ deployments: Row[] }>("GET", `${base}/history${query}`);
  const rows = result.deployments.map((one) => {
    return [
      one.name,
      one.version,
      one.text === null ? "removal" : one.kind,
      one.spokes?.join(" ") || pairs(one.labels) || "all",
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
  if (options.status || (file === undefined && Object.keys(options).length === 0)) return showOrders(cli, name);
  if (file === undefined) {
    const remedy = "Name its file, as in `hubward deploy pumps.yaml --all`, or its name with --rollback or --remove.";
    throw new Fault("usage", "bad_usage", "No pipeline is named.", remedy);
  }
  const aim = aimOf(options);
  const rows = options.params ? await (await import("../../registry/fleet-file.js")).readFleetFile(options.params) : [];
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
  const text = options.remove || options.rollback ? undefined : readDefinition(file);
  const { carriedBy } = await import("./carried.js");
  const own = Object.fromEntries(rows.map(({ spoke_id, labels }) => [spoke_id, labels]));
  const { files: carried, notes } =
    text === undefined || options.withoutFiles
      ? { files: [], notes: [] }
      : await carriedBy(text, path.dirname(file), { shared: options.param ?? {}, own });
  const opened = carried.map(({ name, source }) => ({ name, content: openToSend(source) }));
  const files = [];
  for (const { name, content } of opened) files.push({ name, ...(await uploadFile(cli, content)) });
  const result = await cli.call<Given>("POST", base, {
    ...{ name, text, files: carried.length > 0 ? files : undefined, remove: options.remove, version: options.rollback },
    ...{ ...aim, params: options.param, dry_run: options.dryRun },
    spoke_params: own,
  });
  const beside = carried.length > 0 ? `, with ${carried.map(({ name }) => name).join(", ")},` : "";
  const what = `${options.remove ? "the removal of " : ""}${name} as version ${result.version}${beside} to`;
  cli.print(
    { ...result, notes },
    [...notes.map(printable), givenText(result, ["deploy", "Deployed"], what)].join("\n"),
  );
}

export function addDeployCommand(program: Command): void {
  aimOptions(program.command("deploy [file]"))
    .description("assign a pipeline, sync rules or settings to spokes, or see who runs which version")
    .option("--param <key=value>", "a parameter's value for all of them", collectPairs)
    .option("--params <file>", "a CSV file with an id column, and a column for each parameter")
    .option("--without-files", "do not carry the scripts and lookups that lie beside the file")
    .addOption(
      new Option("--rollback <version>", "deploy an earlier version again").argParser(count).conflicts("remove"),
    )
    .option("--remove", "take it off the spokes")
    .option("--status", "show who runs which version")
    .option("--history", "list the versions")
    .action(actionOn("hub", deploy));
}
