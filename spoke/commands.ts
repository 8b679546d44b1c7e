import { type Command, Option } from "commander";
import { Fault } from "../protocol/fault.js";
import type { Entry } from "../protocol/ledger.js";
import { action, actionOn, type Cli } from "../src/cli/cli.js";
import { becomeOwner } from "../src/cli/directory.js";
import { standardInput } from "../src/cli/standard-input.js";
import { serveCommand } from "../src/platform/settings/service.js";
import { realSystem } from "../src/platform/system/system.js";
import { describeEntry } from "../src/platform/text/entries.js";
import { formatBytes, formatDuration, isoTime, plural, printable, table } from "../src/platform/text/format.js";
import { addExportCommands } from "./courier/commands.js";
import type { OutboxView } from "./routes.js";
import type { SyncResult } from "./sync.js";

const conflictRemedies = {
  signed: "The hub keeps both copies. Settle it there with `hubward conflicts resolve`, or `dismiss` it here.",
  none: "An Arc hub keeps only the first content, so this is the only copy. Move it to another path in data/ to send it.",
};

const base = "/api/v1/spoke-sync";
// Written out, since importing the outbox would slow every command's start.
const listedStates = ["pending", "in_flight", "exported", "synced", "failed", "skipped", "all"];

type InitOptions = { join?: string; keepData?: boolean; arc?: string; id?: string; hubId?: string };

async function init(cli: Cli, { join, keepData, arc, id, hubId }: InitOptions): Promise<void> {
  const { joinArc, joinHub } = await import("./init.js");
  const { decodeJoinCode } = await import("../protocol/join-code.js");
  if ((join === undefined) === (arc === undefined) || (join === undefined ? keepData : (id ?? hubId)) !== undefined) {
    const remedy = "`hubward spokes add ID` on the hub prints a join code.";
    throw new Fault("usage", "bad_usage", "Give either --join CODE, or --arc URL with --id and --hub-id.", remedy);
  }
  const invitation = join === undefined ? undefined : decodeJoinCode(join === "-" ? await standardInput() : join);
  if (invitation?.relay) cli.purpose = { role: "hub" };
  becomeOwner(cli.dir);
  const spoke = invitation
    ? await joinHub(cli.dir, realSystem, invitation, keepData)
    : await joinArc(cli.dir, realSystem, { url: arc ?? "", id, hubId });
  const next = invitation?.relay
    ? "The hub now relays its spokes."
    : keepData
      ? "Its backlog goes under the new ID. Start its daemon again."
      : `Next: put pipelines in pipelines/ or files in data/, and run \`${serveCommand(spoke.dir)}\`.`;
  const message = spoke.rejoined
    ? `Spoke ${spoke.spoke_id} has its new credentials. Restart its daemon if it is running.`
    : `Made spoke ${spoke.spoke_id} of hub ${spoke.hub_id} (${spoke.hub_url}) in ${spoke.dir}.\n${next}`;
  cli.print(spoke, message);
}

async function sync(cli: Cli): Promise<void> {
  const result = await cli.task<SyncResult>(`${base}/run`);
  const { sent, already_present, skipped, failed, held_back, conflicts, unshippable } = result;
  const lines = [
    sent > 0 || result.bytes_sent > 0
      ? `Sent ${plural(sent, "artifact")} (${formatBytes(result.bytes_sent)}) in ${formatDuration(result.duration_ms)}.`
      : failed === 0 && (held_back.artifacts > 0 ? "Nothing was sent." : "Nothing to send."),
    already_present > 0 && `The hub already had ${already_present}.`,
    skipped > 0 && `Skipped ${skipped}; \`hubward outbox --state skipped\` says why.`,
    ...(held_back.reasons ?? []).map(
      ({ artifacts, bytes, message }) => `Policy holds back ${artifacts} (${formatBytes(bytes)}). ${message}`,
    ),
    ...conflicts.map(({ path }) => `Conflict: the hub holds ${path} with other content.`),
    ...unshippable.map(({ path, problem }) => `Cannot ship data/${path}: ${problem}`),
    result.warning,
  ];
  cli.print(result, lines.flatMap((line) => (line ? [printable(line)] : [])).join("\n"));
  if (failed > 0) {
    const remedy =
      conflicts.length > 0
        ? conflictRemedies[result.receipts]
        : "`hubward outbox --state failed` says why, or else `hubward status`. Then `requeue` or `dismiss` the failed ones.";
    const code = conflicts.length > 0 ? "conflict" : "artifacts_failed";
    cli.fail(new Fault("conflict", code, `${plural(failed, "artifact")} could not be delivered.`, remedy));
  } else if (unshippable.length > 0) {
    const message = `${plural(unshippable.length, "file")} in data/ cannot be shipped.`;
    cli.fail(new Fault("bad_data", "unshippable_files", message, "Rename, fix or remove each."));
  }
}

async function outbox(cli: Cli, options: Record<string, string>): Promise<void> {
  const page = await cli.call<{ entries: OutboxView[] }>("GET", `${base}/ledger?${new URLSearchParams(options)}`);
  const rows = page.entries.map((row) => [
    row.state,
    row.priority,
    formatBytes(row.size_bytes),
    row.path,
    row.last_error ?? "",
  ]);
  const none = options.state ? "No such artifacts." : "Nothing is waiting. `--state all` lists every artifact.";
  cli.print(page, table(["state", "priority", "size", "path", "note"], rows, none));
}

async function ledger(cli: Cli, options: Record<string, string>): Promise<void> {
  type Page = { entries: (Entry & { seq: number; on_hub: boolean })[] };
  const page = await cli.call<Page>("GET", `${base}/chain?${new URLSearchParams(options)}`);
  const rows = page.entries.map((entry) => [
    entry.seq,
    isoTime(entry.at),
    entry.on_hub ? "yes" : "no",
    entry.kind,
    describeEntry(entry),
  ]);
  cli.print(page, table(["entry", "time", "on hub", "kind", "what"], rows.reverse(), "The ledger is empty."));
}

export function addSpokeCommands(program: Command, initCommand: Command): void {
  initCommand
    .command("spoke")
    .description("make a spoke from a join code; it needs no network")
    .option("--join <code>", "the code from `spokes add`, or - to read it from standard input")
    .option("--keep-data", "give a spoke's directory, such as a clone's, this identity, and keep its backlog")
    .option("--arc <url>", "join an Arc hub instead, with HUBWARD_SECRET_SYNC_SECRET and HUBWARD_SECRET_SYNC_TOKEN set")
    .option("--id <id>", "with --arc: the spoke's ID")
    .option("--hub-id <id>", "with --arc: the hub's ID")
    .action(action(init));

  program.command("sync").description("send all that may be sent, now").action(actionOn("spoke", sync));

  program
    .command("outbox")
    .description("list artifacts that are not delivered yet")
    .addOption(new Option("--state <state>", "which to list").choices(listedStates))
    .option("--limit <count>", "how many, up to 1000", "100")
    .action(actionOn("spoke", outbox));

  program
    .command("ledger")
    .description("list the signed record of runs, artifacts and losses")
    .option("--before <entry>", "start below this entry")
    .option("--limit <count>", "how many, up to 1000", "100")
    .action(actionOn("spoke", ledger));

  addExportCommands(program);

  const steering = [
    ["requeue", "requeued", "queue a failed or skipped artifact again"],
    ["dismiss", "dismissed", "give up on an artifact, and record it as lost"],
  ] as const;
  for (const [verb, done, description] of steering) {
    program
      .command(`${verb} [path]`)
      .description(description)
      .option("--all", "every failed artifact")
      .action(
        actionOn("spoke", async (cli, path: string | undefined, { all }: { all?: boolean }) => {
          if ((path === undefined) === !all) {
            throw new Fault("usage", "bad_usage", "Give either a path or --all.", "`hubward outbox` lists the paths.");
          }
          const result = await cli.call<Record<string, number>>("POST", `${base}/ledger/${verb}`, { path, all });
          cli.print(result, `${plural(result[done] ?? 0, "artifact")} ${done}.`);
        }),
      );
  }
}
