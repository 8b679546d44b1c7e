import fs from "node:fs";
import path from "node:path";
import { type Command, Option } from "commander";
import { Fault, messageOf, parseOr } from "../../../protocol/fault.js";
import type { Uploaded } from "../../delivery/drives/upload.js";
import type { Report } from "../../platform/http/progress.js";
import { realSystem } from "../../platform/system/system.js";
import { formatBytes, printable } from "../../platform/text/format.js";
import { action, type Cli } from "../cli.js";
import { ProgressBar } from "../progress-bar.js";

const stallMs = 300_000;

async function mounted(target: string): Promise<string> {
  const { noDrive } = await import("../../delivery/drives/allowed.js");
  const stat = fs.statSync(target, { throwIfNoEntry: false });
  if (!stat) throw noDrive(target);
  if (stat.isDirectory()) return path.resolve(target);
  throw new Fault("usage", "not_a_folder", `${target} is a file.`, "Name the folder where the drive is mounted.");
}

async function init(cli: Cli, target: string, { label }: { label?: string }): Promise<void> {
  const { prepareDrive } = await import("../../delivery/drives/marker.js");
  const folder = await mounted(target);
  const marker = await prepareDrive(realSystem, folder, label?.slice(0, 200));
  const text = `Prepared ${folder}. A hub or spoke with bundles.auto on attends to it when it is plugged in.`;
  cli.print({ path: folder, ...marker }, printable(text));
}

async function show(cli: Cli, target: string): Promise<void> {
  const { driveText, viewDrive } = await import("../../delivery/drives/show.js");
  const view = await viewDrive(await mounted(target));
  cli.print(view, driveText(view));
}

function uploadLine({ bundle_id, outcome, bytes_sent, fault }: Uploaded): string {
  const said = {
    imported: `Uploaded bundle ${bundle_id} (${formatBytes(bytes_sent)} sent), and wrote its ack.`,
    already_imported: `The hub had already imported bundle ${bundle_id}. Wrote its ack again.`,
    forked: `Not imported: bundle ${bundle_id}. Its spoke was cloned or restored, and exports again once it has this ack.`,
    refused: `Refused ${fault?.message}`,
  };
  return printable(said[outcome]);
}

function readAuthority(file: string): string {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (cause) {
    throw new Fault("usage", "bad_tls", `--ca cannot be read: ${messageOf(cause)}`, "Name a PEM certificate.", {
      cause,
    });
  }
}

async function upload(
  cli: Cli,
  target: string,
  options: { url: string; token?: string; ca?: string; ackTo?: string },
): Promise<void> {
  const { DriveUpload } = await import("../../delivery/drives/upload.js");
  const { httpUrl } = await import("../../platform/settings/node.js");
  const url = parseOr(
    httpUrl,
    options.url,
    (problem) => new Fault("usage", "bad_usage", `--url ${problem}.`, "Give the hub's address."),
  );
  const token = options.token?.trim();
  if (!token) {
    const remedy = "Set HUBWARD_TOKEN. `hubward tokens add NAME --level courier` on the hub makes one.";
    throw new Fault("usage", "bad_usage", "An upload needs a token.", remedy);
  }
  const root = await mounted(target);
  const bar = new ProgressBar();
  let shownAt = 0;
  const report: Report = (progress) => {
    if (performance.now() - shownAt < 200) return;
    shownAt = performance.now();
    bar.show(progress);
  };
  const to = { url, token, stallMs, ca: options.ca && readAuthority(options.ca) };
  const bundles: Uploaded[] = [];
  try {
    for await (const bundle of new DriveUpload(
      realSystem,
      to,
      report,
      options.ackTo && path.resolve(options.ackTo),
    ).run(root)) {
      bar.clear();
      bundles.push(bundle);
      if (!cli.json) console.log([uploadLine(bundle), ...(bundle.warnings ?? [])].join("\n"));
    }
  } finally {
    bar.clear();
  }
  const fault = bundles.find((bundle) => bundle.fault)?.fault;
  if (fault) throw Fault.fromJSON({ ...fault, bundles });
  if (bundles.some(({ outcome }) => outcome === "forked")) {
    const message = "A bundle's ledger contradicts the one that the hub has.";
    throw new Fault("conflict", "ledger_fork", message, "Take the drive back to its spoke.", { details: { bundles } });
  }
  cli.print({ bundles }, bundles.length > 0 ? "The drive can be removed." : "The drive carries no bundle.");
}

export function addDriveCommands(program: Command): void {
  const drive = program.command("drive").description("prepare, inspect or upload a courier's drive; it needs no node");
  drive
    .command("init <path>")
    .description("mark a mounted drive, so that daemons with bundles.auto attend to it; it erases nothing")
    .option("--label <text>", "a name for `drive show`")
    .action(action(init));

  drive.command("show <path>").description("list a drive's bundles, and which are answered").action(action(show));

  drive
    .command("upload <path>")
    .description("send a drive's bundles to the hub, resumably, and write the acks back")
    .requiredOption("--url <url>", "the hub's address")
    .addOption(
      new Option("--token <token>", "a courier token; the variable keeps it out of the process list").env(
        "HUBWARD_TOKEN",
      ),
    )
    .option("--ca <file>", "the PEM certificate of the hub's authority, if it is a private one")
    .option("--ack-to <dir>", "write the acks here, for a drive that is read-only")
    .action(action(upload));
}
