import path from "node:path";
import { type Command, Option } from "commander";
import { actionOn, type Cli, count } from "../../src/cli/cli.js";
import { plural, printable } from "../../src/platform/text/format.js";
import type { AckResult } from "./acks.js";
import type { ExportResult } from "./export.js";

const base = "/api/v1/spoke-sync";

interface ExportOptions {
  format?: string;
  seal?: boolean;
  limit?: number;
  maxSize?: string;
}

async function exportTo(cli: Cli, dir: string, { format, seal, limit, maxSize }: ExportOptions): Promise<void> {
  const request = { path: path.resolve(dir), format, seal, limit, max_size: maxSize };
  const result = await cli.task<ExportResult>(`${base}/export`, request);
  const { exportLines } = await import("./text.js");
  const removable = result.own_disk ? [] : ["The drive can be removed."];
  cli.print(result, [...exportLines(result), ...removable].map(printable).join("\n"));
}

async function ack(cli: Cli, target: string): Promise<void> {
  const result = await cli.call<AckResult>("POST", `${base}/ack`, { path: path.resolve(target) });
  const { ackLines } = await import("./text.js");
  const none = `No ack for this spoke is in ${target}. The hub writes one when it imports the bundle.`;
  cli.print(result, (result.applied ? ackLines(result) : [none]).map(printable).join("\n"));
}

async function revert(cli: Cli, bundle: string): Promise<void> {
  const { idInName } = await import("../../protocol/bundle/layout.js");
  const id = encodeURIComponent(idInName(path.basename(bundle)) ?? bundle);
  const result = await cli.call<{ bundle_id: string; reverted: number }>("POST", `${base}/export/${id}/revert`);
  cli.print(result, `${plural(result.reverted, "artifact")} of bundle ${result.bundle_id} can be exported again.`);
}

export function addExportCommands(program: Command): void {
  program
    .command("export <dir>")
    .description("apply the acks on a drive, then write a bundle of what fits")
    .option("--seal", "encrypt it to the hub's key, names included")
    .addOption(new Option("--format <format>", "the hub's own by default").choices(["hubward", "arc"]))
    .option("--max-size <size>", "take at most this much of the drive, such as 2GB")
    .option("--limit <count>", "take at most this many artifacts", count)
    .action(actionOn("spoke", exportTo));

  program
    .command("ack <path>")
    .description("verify the receipts on a drive, and mark their artifacts synced")
    .action(actionOn("spoke", ack));

  program
    .command("revert <bundle>")
    .description("free the artifacts of a lost drive's bundle, so that they are exported again")
    .action(actionOn("spoke", revert));
}
