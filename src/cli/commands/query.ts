import { once } from "node:events";
import { type Command, Option } from "commander";
import { Fault } from "../../../protocol/fault.js";
import { printable } from "../../platform/text/format.js";
import { type Format, formats } from "../../sql/results/formats.js";
import { action, type Cli, collectPairs } from "../cli.js";
import { standardInput } from "../standard-input.js";

interface Options {
  format?: Format;
  param?: Record<string, string>;
  spreadsheet?: boolean;
  durations?: boolean;
  requireComplete?: boolean;
  through?: string;
  label?: Record<string, string>;
}

/** Prints one query's answer, and on standard error whether it is complete. */
async function ask(cli: Cli, sql: string, options: Options): Promise<void> {
  const {
    format = cli.json ? "json" : "table",
    param,
    spreadsheet,
    durations,
    requireComplete,
    through,
    label,
  } = options;
  if ((format === "parquet" || format === "arrow") && process.stdout.isTTY) {
    throw new Fault("usage", "bad_usage", `The ${format} format is not text.`, `Send it to a file: > answer.${format}`);
  }
  const body = {
    sql,
    format,
    params: param,
    spreadsheet,
    durations,
    require_complete: requireComplete,
    through,
    labels: label,
  };
  const response = await cli.stream("POST", "/api/v1/query", body, { te: "trailers" });
  for await (const bytes of response) if (!process.stdout.write(bytes)) await once(process.stdout, "drain");
  const failure = response.trailers["hubward-error"];
  if (failure) return cli.fail(Fault.fromJSON(JSON.parse(failure)));
  const { notices } = JSON.parse(String(response.headers["hubward-completeness"]));
  for (const notice of notices) console.error(printable(notice));
}

async function query(cli: Cli, sql: string | undefined, options: Options): Promise<void> {
  // Where a machine has both roles, it is the hub that is asked.
  cli.purpose = { role: "hub" };
  if (sql !== undefined) return ask(cli, sql === "-" ? await standardInput() : sql, options);
  const { prompt } = await import("./sql-prompt.js");
  await prompt(cli, (statement) => ask(cli, statement, options));
}

export function addQueryCommand(program: Command): void {
  program
    .command("query [sql]")
    .description(
      "run SQL over the fleet's tables, or over what a spoke holds; `-` reads it from stdin, and none opens a prompt",
    )
    .addOption(new Option("--format <format>", "how to write the answer (default: table)").choices(formats))
    .option("--param <name=value>", "bind $name, or 1=value for $1; repeat for more", collectPairs)
    .option("--spreadsheet", "in CSV, put ' before text that a spreadsheet would take for a formula")
    .option("--durations", "in Arrow and Parquet, give intervals as durations, which polars and pyarrow read")
    .option("--require-complete", "fail if the tables that it reads have gaps")
    .option("--through <time>", "also fail unless every spoke has been heard from up to this time")
    .option("--label <key=value>", "with --through, only the spokes with this label", collectPairs)
    .action(action(query));
}
