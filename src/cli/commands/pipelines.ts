import { type Command, Option } from "commander";
import { action, type Cli, collectPairs } from "../cli.js";

type Actions = typeof import("./pipeline-actions.js");

/** The actions load when one is used, since every command and the daemon load this file. */
const lazily = (name: keyof Actions): ReturnType<typeof action<unknown[]>> =>
  action(async (cli, ...args) =>
    ((await import("./pipeline-actions.js"))[name] as (cli: Cli, ...args: unknown[]) => Promise<void>)(cli, ...args),
  );

/** For a flag that takes a list with commas, and can repeat. */
const list = (text: string, all: string[] = []): string[] => [...all, ...text.split(",").map((item) => item.trim())];

const param = (): Option =>
  new Option("--param <name=value>", "a parameter's value; repeat for more").argParser(collectPairs);

export function addPipelineCommands(program: Command): void {
  program
    .command("run <pipeline>")
    .description("run a pipeline now")
    .addOption(param())
    .option("--reprocess <glob>", "store these files' rows once more; `rerun` replaces them instead")
    .option("--reset", "forget the pipeline's cursors and state first")
    .option("--from <time>", "the start of the run's interval")
    .option("--to <time>", "its end")
    .action(lazily("run"));
  program
    .command("new <file>")
    .description("draft a pipeline from a sample file")
    .option("--name <name>", "the pipeline's name")
    .optionsGroup("How to read it; what is left out is found from the sample:")
    .option("--glob <glob>", "the files to read")
    .option("--format <format>", "csv, tsv, toa5, json, ndjson, lines, nmea, syslog, xlsx or parquet")
    .option("--encoding <name>", "such as windows-1252 or utf-16le")
    .option("--members <glob>", "the files to read in a zip or tar archive")
    .option("--sheet <name>", "the sheet of a workbook")
    .option("--delimiter <character>", "one character, tab, or spaces for aligned columns")
    .option("--comment <character>", "starts a line that is no row")
    .option("--skip <lines>", "the lines above the header", Number)
    .option("--header <names>", "the columns' names, for a file with no header", list)
    .option("--header-rows <kinds>", "what each line of the header holds, such as names,units,other", list)
    .option("--short-rows", "a row may leave out its last fields")
    .option("--no-short-rows", "such a row is quarantined")
    .option("--long-rows", "a row may have more fields than the header")
    .option("--no-long-rows", "such a row is quarantined")
    .option("--records <path>", "where a JSON document has its rows")
    .option("--pattern <regex>", "named groups that split a line into columns")
    .option("--record-start <regex>", "matches the first line of a record of several")
    .option(
      "--time <columns>",
      "the column with the time, or several, such as Date,Time",
      (name, all: string[] = []) => [...all, name],
    )
    .option("--time-format <format>", "such as '%d/%m/%Y %H:%M', iso or unix")
    .option("--timezone <zone>", "such as Europe/Berlin or -05:00")
    .option("--decimal <mark>", ". or ,")
    .option("--null-values <markers>", "what stands for a missing value, such as MM,-9999", list)
    .option("--bad-cells <action>", "keep the row of a cell that does not fit, or quarantine it")
    .option("--columns <name=type>", "a column's type; repeat for more", collectPairs)
    .option("--units <name=unit>", "a column's unit; repeat for more", collectPairs)
    .option("--file-column <name>", "a column to add, with each row's file name")
    .option("--settle <duration>", "how long a file must be unchanged before its unfinished last line counts")
    .option("--reread", "read every file whole in every run")
    .action(lazily("draft"));
  program
    .command("check [pipeline]")
    .description("find the mistakes in a pipeline or file, or in all pipelines")
    .option("--schema", "print the JSON Schema of pipeline files instead")
    .action(lazily("check"));
  program
    .command("preview <pipeline>")
    .description("show each step's first rows, and store nothing")
    .addOption(param())
    .option("--from <time>", "the start of the run's interval")
    .option("--to <time>", "its end")
    .action(lazily("preview"));
  program
    .command("browse <pipeline> [node]")
    .description("list the nodes of a pipeline's OPC UA server, or those below one")
    .action(lazily("browse"));
  program
    .command("backfill <pipeline>")
    .description("run a pipeline over a past stretch of time")
    .requiredOption("--from <time>", "the start, such as 2026-03-01")
    .requiredOption("--to <time>", "the end, which is left out")
    .option("--every <duration>", "the length of each run's interval")
    .addOption(param())
    .action(lazily("backfill"));

  const runs = program.command("runs").description("show and steer runs");
  runs
    .command("list [pipeline]", { isDefault: true })
    .description("list runs, newest first")
    .option("--status <status>", "queued, running, succeeded, failed or cancelled")
    .option("--limit <count>", "how many", "20")
    .action(lazily("list"));
  runs.command("show <id>").description("show a run's steps, log and error").action(lazily("show"));
  runs.command("cancel <id>").description("stop a queued or running run").action(lazily("cancel"));
  runs.command("retry <id>").description("run a failed or cancelled run again").action(lazily("retry"));
  runs.command("pause <pipeline>").description("stop triggers from starting a pipeline").action(lazily("pause"));
  runs.command("resume <pipeline>").description("end a pause").action(lazily("resume"));

  const quarantine = program.command("quarantine").description("show and replay rejected rows");
  quarantine
    .command("list [pipeline]", { isDefault: true })
    .description("list the rows that wait, with their reasons")
    .action(lazily("listRejects"));
  quarantine
    .command("replay <pipeline>")
    .description("send them through the pipeline as it is now")
    .option("--run <id>", "only those of this run")
    .addOption(param())
    .action(lazily("replay"));
}
