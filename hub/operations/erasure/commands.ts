import type { Command } from "commander";
import { Fault } from "../../../protocol/fault.js";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { plural, printable, table } from "../../../src/platform/text/format.js";
import type { Count } from "./begin.js";
import type { Erased } from "./module.js";

interface Options {
  where?: string;
  spoke?: string;
  reason?: string;
  wholeFiles?: boolean;
  yes?: boolean;
}

const route = "/api/v1/erase";

function noteOn({ derived, recomputed, rows }: Count): string {
  if (recomputed) return "a rollup, computed again";
  return derived ? `derived${rows === null ? ", left as it is" : ""}` : "";
}

function amountOf({ rows, artifacts, other_files }: Erased): string {
  const others = other_files > 0 ? `, and ${plural(other_files, "file")} outside the tables` : "";
  return `${plural(rows, "row")} in ${plural(artifacts, "artifact")}${others}`;
}

function countText(counted: Erased): string {
  const rows = counted.tables.map((one) => [one.table, one.rows, one.artifacts, noteOn(one)]);
  return `${table(["table", "rows", "artifacts", ""], rows, "No table has such rows.")}\nFound ${amountOf(counted)}.`;
}

const remainsText = ({ remains }: Erased): string =>
  ["Copies may remain:", ...remains.map(({ text }) => `- ${printable(text)}`)].join("\n");

function checkUsage(name: string | undefined, { where, spoke, reason, yes }: Options): void {
  const example = "`hubward erase TABLE --where SQL --reason TEXT`, or `hubward erase --spoke ID --reason TEXT`.";
  if ((where === undefined ? spoke : name) === undefined)
    throw new Fault("usage", "bad_usage", "Say which rows: a table and --where, or --spoke.", `Use ${example}`);
  if (yes && !reason?.trim())
    throw new Fault("usage", "bad_usage", "An erasure needs a reason, for the audit log.", "Add --reason TEXT.");
}

async function erase(cli: Cli, name: string | undefined, options: Options): Promise<void> {
  checkUsage(name, options);
  const { where, spoke, reason, wholeFiles = false, yes } = options;
  const request = { table: name, where, spoke, reason, whole_files: wholeFiles };
  const counted = await cli.call<Erased>("POST", route, { ...request, dry_run: true });
  if (!yes) {
    const next = "Nothing was erased. To erase them for good, add --reason TEXT and --yes.";
    cli.print(counted, [countText(counted), ...counted.problems.map(printable), remainsText(counted), next].join("\n"));
    return;
  }
  if (!cli.json) console.log(countText(counted));
  const erased = await cli.task<Erased>(route, request);
  const lines = [`Erased ${amountOf(erased)}${erased.problems.length > 0 ? ", but for what the error names" : ""}.`];
  if (!erased.finished && erased.problems.length === 0)
    lines.push("Their old files go once no query, backup or replica can be reading them. `hubward status` shows when.");
  cli.print(erased, [...lines, remainsText(erased)].join("\n"));
  if (erased.problems.length === 0) return;
  const remedy = "Mend what is named, or add --whole-files to delete every row of such files. See `hubward verify`.";
  cli.fail(new Fault("integrity", "not_erased", erased.problems.join("\n"), remedy));
}

export function addEraseCommand(program: Command): void {
  program
    .command("erase [table]")
    .description("count the rows that meet a condition, or a whole spoke's, and with --yes remove them for good")
    .option("--where <sql>", "the condition, as in a query")
    .option("--spoke <id>", "only this spoke's rows; with no table, all that it has delivered")
    .option("--reason <text>", "why, for the audit log")
    .option("--whole-files", "delete all the rows of a file that cannot be searched or rewritten")
    .option("--yes", "erase them; without it, they are only counted")
    .action(actionOn("hub", erase));
}
