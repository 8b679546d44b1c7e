import type { Command } from "commander";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { plural, table } from "../../../src/platform/text/format.js";
import type { Listed } from "./module.js";
import type { Pinned } from "./pin.js";

async function list(cli: Cli, name: string): Promise<void> {
  const result = await cli.call<Listed>("GET", `/api/v1/columns?table=${encodeURIComponent(name)}`);
  const rows = result.columns.map((one) => [one.name, one.type, one.pinned ? "yes" : "", one.clash_of ?? ""]);
  cli.print(result, table(["column", "type", "pinned", "holds misfits of"], rows, "The table has no columns."));
}

function describe({ table, column, was, type, pinned, dry_run, values, misfits, examples = [] }: Pinned): string {
  const state = `${dry_run ? "would be" : "is now"} ${pinned ? `pinned to ${type}` : `${type}, and follows its files`}`;
  const lines = [`${column} in ${table} ${state}. It ${dry_run ? "is" : "was"} ${was}.`];
  if (values !== undefined) lines.push(`It has ${plural(values, "value")}, with ${plural(misfits ?? 0, "misfit")}.`);
  if (misfits) {
    const some = examples.map((text) => JSON.stringify(text)).join(" and ");
    lines.push(`Misfits, such as ${some}, are kept exactly in a column whose name starts with ${column}__.`);
  }
  return [...lines, ...(dry_run ? ["Nothing was changed."] : [])].join("\n");
}

async function set(cli: Cli, name: string, column: string, type: string, options: { dryRun?: boolean }): Promise<void> {
  const result = await cli.task<Pinned>("/api/v1/columns", { table: name, column, type, dry_run: !!options.dryRun });
  cli.print(result, describe(result));
}

export function addColumnCommands(program: Command): void {
  const columns = program.command("columns").description("show and pin the types of a table's columns");
  columns.command("list <table>").description("show a table's columns").action(actionOn("hub", list));
  columns
    .command("set <table> <column> <type>")
    .description("pin a column's type, or free it again with the type auto")
    .option("--dry-run", "only count the values that would not fit")
    .action(actionOn("hub", set));
}
