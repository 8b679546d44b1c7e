import path from "node:path";
import type { Command } from "commander";
import { Fault } from "../../../protocol/fault.js";
import { actionOn, type Cli } from "../../../src/cli/cli.js";
import { formatBytes, plural, printable, table } from "../../../src/platform/text/format.js";
import type { ImportView } from "./history.js";
import type { ImportResult } from "./import-drive.js";

const base = "/api/v1/bundle-import";

async function importFrom(cli: Cli, target: string, { ackTo }: { ackTo?: string }): Promise<void> {
  const { bundleLines } = await import("./text.js");
  const textOf = ({ bundles }: ImportResult): string =>
    bundles
      .flatMap((bundle) => bundleLines(bundle))
      .map(printable)
      .join("\n");
  try {
    const result = await cli.task<ImportResult>(base, {
      path: path.resolve(target),
      ack_to: ackTo && path.resolve(ackTo),
    });
    cli.print(result, textOf(result));
  } catch (error) {
    if (!(error instanceof Fault && error.details.bundles)) throw error;
    const result = error.details as unknown as ImportResult;
    if (error.code === "already_imported") return cli.print(result, textOf(result));
    if (!cli.json && result.bundles.length > 1) console.log(textOf(result));
    throw error;
  }
}

async function history(cli: Cli, spoke: string | undefined, { limit }: { limit: string }): Promise<void> {
  type Page = { bundles: ImportView[]; gaps: { spoke_id: string; missing: number; unseen_entries: number }[] };
  const route = `${base}/history${spoke ? `/${encodeURIComponent(spoke)}` : ""}?${new URLSearchParams({ limit })}`;
  const page = await cli.call<Page>("GET", route);
  const rows = page.bundles.map((one) => [
    ...[one.imported_at?.slice(0, 19), one.spoke_id, one.bundle_id, one.created_at?.slice(0, 19)],
    ...[one.file_count, formatBytes(one.bytes_total), one.conflicts],
  ]);
  const gaps = page.gaps.map(({ spoke_id, missing, unseen_entries }) => {
    const unseen = unseen_entries > 0 ? ` and ${plural(unseen_entries, "ledger entry", "ledger entries")}` : "";
    return printable(
      `Gap: the hub lacks ${plural(missing, "artifact")}${unseen} of ${spoke_id}, on another drive or still to be exported.`,
    );
  });
  const header = ["imported (UTC)", "spoke", "bundle", "exported (UTC)", "artifacts", "size", "conflicts"];
  cli.print(page, [table(header, rows, "No bundle has been imported."), ...gaps].join("\n"));
}

export function addImportCommands(program: Command): void {
  program
    .command("import <path>")
    .description("import a bundle or a whole drive, and write the acks onto it")
    .option("--ack-to <dir>", "write the acks here, for a drive that is read-only")
    .action(actionOn("hub", importFrom));

  program
    .command("imports [spoke]")
    .description("list the bundles that have arrived, and what is still missing")
    .option("--limit <count>", "how many, up to 1000", "100")
    .action(actionOn("hub", history));
}
