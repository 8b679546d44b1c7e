import { createHash } from "node:crypto";
import { once } from "node:events";
import path from "node:path";
import type { Command } from "commander";
import { Fault } from "../../protocol/fault.js";
import { action, actionOn, type Cli, count } from "../../src/cli/cli.js";
import { becomeOwner } from "../../src/cli/directory.js";
import { withBar } from "../../src/cli/progress-bar.js";
import { realSystem } from "../../src/platform/system/system.js";
import { formatBytes, plural, table } from "../../src/platform/text/format.js";
import type { AuditEntry } from "./audit.js";
import type { RestoreOptions } from "./backup/restore.js";
import type { ArtifactPage } from "./downloads.js";

async function audit(cli: Cli, { limit }: { limit: number }): Promise<void> {
  const log = await cli.call<{ entries: AuditEntry[] }>("GET", `/api/v1/audit?limit=${limit}`);
  const rows = log.entries
    .toReversed()
    .map((one) => [one.at, one.actor, one.address, one.outcome, one.action, one.detail]);
  cli.print(log, table(["time", "who", "from", "outcome", "action", "detail"], rows, "The audit log is empty."));
}

async function listArtifacts(cli: Cli, options: Record<string, string>): Promise<void> {
  let artifacts: ArtifactPage["artifacts"] = [];
  for (let after: number | null = 0; after !== null; ) {
    const page: ArtifactPage = await cli.call(
      "GET",
      `/api/v1/artifacts?${new URLSearchParams({ ...options, after: `${after}` })}`,
    );
    artifacts = artifacts.concat(page.artifacts);
    after = page.next;
  }
  const rows = artifacts.map((one) => [one.received_at, one.size, one.artifact]);
  cli.print(
    { artifacts },
    table(["received", "bytes", "artifact"], rows, "No artifacts. --tables adds the tables' own files."),
  );
}

async function getArtifact(cli: Cli, artifact: string): Promise<void> {
  if (process.stdout.isTTY)
    throw new Fault("usage", "bad_usage", "An artifact may not be text.", "Send it to a file or a pipe: > FILE");
  const response = await cli.stream(
    "GET",
    `/api/v1/artifacts/${artifact.split("/").map(encodeURIComponent).join("/")}`,
  );
  const hash = createHash("sha256");
  for await (const bytes of response) {
    hash.update(bytes);
    if (!process.stdout.write(bytes)) await once(process.stdout, "drain");
  }
  if (response.headers.etag === `"${hash.digest("hex")}"`) return;
  cli.fail(
    new Fault(
      "integrity",
      "damaged_artifact",
      `The hub's copy of ${artifact} does not match its hash.`,
      "Run `hubward verify`.",
    ),
  );
}

function reportDamage(cli: Cli, damaged: string[], consequence: string): void {
  if (damaged.length === 0) return;
  const message = `${plural(damaged.length, "file")} ${consequence}: ${damaged.slice(0, 10).join(", ")}.`;
  cli.fail(new Fault("integrity", "damaged_files", message, "`hubward verify` lists them all."));
}

/** This process does the copying, so the daemon needs no right to write anywhere else. */
async function backup(cli: Cli, folder: string, options: { keep?: number; secrets: boolean }): Promise<void> {
  const { backUp } = await import("./backup/backup.js");
  const { id: hub } = await cli.call<{ id: string }>("GET", "/api/v1/status");
  const hold = (await cli.stream("POST", "/api/v1/backup/hold")).on("error", () => {}).resume();
  const checkHeld = (): void => {
    if (hold.destroyed)
      throw new Fault("unavailable", "daemon_gone", "The hub stopped during the backup.", "Run it again.");
  };
  const result = await withBar((report) =>
    backUp(realSystem, cli.dir, path.resolve(folder), { ...options, hub, report, checkHeld }),
  );
  const copied = `${result.copied_files} of them new (${formatBytes(result.copied_bytes)})`;
  cli.print(
    result,
    `Wrote snapshot ${result.snapshot} to ${folder}: the state and ${plural(result.files, "file")}, ${copied}.`,
  );
  reportDamage(cli, result.damaged, "on the hub could not be backed up, being missing or damaged");
}

async function restore(cli: Cli, folder: string, options: RestoreOptions): Promise<void> {
  const { restore } = await import("./backup/restore.js");
  if (!options.check) becomeOwner(cli.dir);
  const result = await withBar((report) => restore(realSystem, path.resolve(folder), cli.dir, { ...options, report }));
  const warning =
    "Whatever was revoked since then works again: repeat each `tokens revoke`, `spokes disable`, `spokes replace` " +
    "and `spokes rotate --revoke`. Spokes added since must be added again, and after a later `keys rotate` they must join again.";
  const what = `hub ${result.hub} as of ${result.created_at}: ${plural(result.files, "file")} (${formatBytes(result.bytes)})`;
  cli.print(
    { ...result, ...(!options.check && { warning }) },
    options.check ? `Checked ${what}.` : `Restored ${what}, each checked against its hash, to ${cli.dir}.\n${warning}`,
  );
  reportDamage(cli, result.damaged, "could not be restored");
}

export function addOperationCommands(program: Command): void {
  const artifacts = program.command("artifacts").description("list and download files that are in no table");
  artifacts
    .command("list")
    .description("list them")
    .option("--spoke <id>", "of this spoke only")
    .option("--prefix <path>", "whose path starts with this")
    .option("--tables", "with the tables' own files")
    .action(actionOn("hub", listArtifacts));
  artifacts
    .command("get <artifact>")
    .description("write <spoke>/<path> to standard output")
    .action(actionOn("hub", getArtifact));
  program
    .command("audit")
    .description("show admin actions and refusals")
    .option("--limit <count>", "how many of the newest", count, 100)
    .action(actionOn("hub", audit));
  program
    .command("backup <folder>")
    .description("add a snapshot of the hub to a folder, copying only what is new")
    .option("--keep <count>", "then delete all but this many snapshots", count)
    .option("--no-secrets", "leave out secrets.yaml, which has the master key")
    .action(actionOn("hub", backup));
  program
    .command("restore <folder>")
    .description("make --dir a hub again from a backup, checking every hash")
    .option("--snapshot <name>", "this snapshot, not the newest")
    .option("--check", "only check the backup")
    .option("--partial", "finish even if some data files in the backup are damaged")
    .action(action(restore));
}
