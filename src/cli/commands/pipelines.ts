import { type Command, Option } from "commander";
import { action, type Cli, collectPairs } from "../cli.js";

type Actions = typeof import("./pipeline-actions.js");

/** The actions load when one is used, since every command and the daemon load this file. */
const lazily = (name: keyof Actions): ReturnType<typeof action<unknown[]>> =>
  action(async (cli, ...args) =>
    ((await import("./pipeline-actions.js"))[name] as (cli: Cli, ...args: unknown[]) => Promise<void>)(cli, ...args),
  );

const param = (): Option =>
  new Option("--param <name=value>", "a parameter's value; repeat for more").argParser(collectPairs);

export function addPipelineCommands(program: Command): void {
  program
    .command("run <pipeline>")
    .description("run a pipeline now")
    .addOption(param())
    .option("--reprocess <glob>", "read these files again from their start")
    .option("--reset", "forget the pipeline's cursors and state first")
    .option("--from <time>", "the start of the run's interval")
    .option("--to <time>", "its end")
    .action(lazily("run"));
  program
    .command("new <file>")
    .description("draft a pipeline from a sample file")
    .option("--name <name>", "the pipeline's name")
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
