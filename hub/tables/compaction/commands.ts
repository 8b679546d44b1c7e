import type { Command } from "commander";
import { Fault } from "../../../protocol/fault.js";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { formatBytes, plural, table } from "../../../src/platform/text/format.js";
import type { Compacted } from "./compact.js";
import type { Expired } from "./expire.js";

async function compact(cli: Cli, name: string | undefined): Promise<void> {
  const result = await cli.task<Compacted>("/api/v1/compact", { table: name });
  const files = (count: number, bytes: number): string => `${plural(count, "file")} (${formatBytes(bytes)})`;
  const summary = `Merged ${files(result.files_before, result.bytes_before)} into ${files(result.files_after, result.bytes_after)}.`;
  const rewritten = result.rewritten > 0 ? ` Rewrote ${plural(result.rewritten, "file")} for Iceberg.` : "";
  cli.print(result, (result.files_before > 0 ? summary : "There is nothing to merge.") + rewritten);
  if (result.problems.length === 0) return;
  cli.fail(new Fault("integrity", "not_merged", result.problems.join("\n"), "Run `hubward verify`."));
}

async function expire(cli: Cli, { dryRun = false }: { dryRun?: boolean }): Promise<void> {
  const result = await cli.call<{ tables: Expired[] }>("POST", "/api/v1/expire", { dry_run: dryRun });
  const rows = result.tables.map((one) => [one.table, one.before, one.artifacts, one.rows]);
  const header = ["table", "older than", "artifacts", dryRun ? "rows that would go" : "rows deleted"];
  cli.print(result, table(header, rows, "No table has a retention period. Set retention.tables in hubward.yaml."));
  const problems = result.tables.flatMap((one) => (one.problems ?? []).map((problem) => `${one.table}: ${problem}`));
  if (problems.length > 0) cli.fail(new Fault("integrity", "not_merged", problems.join("\n"), "See `hubward status`."));
}

export function addCompactionCommands(program: Command): void {
  program.command("compact [table]").description("merge small files now").action(actionOn("hub", compact));
  program
    .command("expire")
    .description("delete rows that are past their table's retention")
    .option("--dry-run", "only show what would be deleted")
    .action(actionOn("hub", expire));
}
