import type { Command } from "commander";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { standardInput } from "../../../src/cli/standard-input.js";
import { table } from "../../../src/platform/text/format.js";
import type { ShownView } from "./module.js";

const route = "/api/v1/views";

async function add(cli: Cli, name: string, given: string, { replace }: { replace?: boolean }): Promise<void> {
  const sql = given === "-" ? await standardInput() : given;
  const view = await cli.call<ShownView>("POST", route, { name, sql, replace });
  cli.print(view, `Saved the view ${view.name}.`);
}

async function list(cli: Cli): Promise<void> {
  const result = await cli.call<{ views: ShownView[] }>("GET", route);
  const rows = result.views.map(({ name, saved_at, sql }) => [name, saved_at, sql.replace(/\s+/g, " ")]);
  cli.print(result, table(["name", "saved", "sql"], rows, "No views."));
}

async function remove(cli: Cli, name: string): Promise<void> {
  const view = await cli.call<ShownView>("DELETE", `${route}/${encodeURIComponent(name)}`);
  cli.print(view, `Removed the view ${view.name}.`);
}

export function addViewCommands(program: Command): void {
  const views = program.command("views").description("save queries as tables for every client");
  views
    .command("add <name> <sql>")
    .description("save a query as NAME or DATABASE.NAME; `-` reads it from stdin")
    .option("--replace", "change the view if it exists")
    .action(actionOn("hub", add));
  views.command("list").description("show the views").action(actionOn("hub", list));
  views.command("remove <name>").description("remove a view; no rows are deleted").action(actionOn("hub", remove));
}
