import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import YAML from "yaml";
import { codeOf, Fault } from "../../../protocol/fault.js";
import type { Finding } from "../../platform/service.js";
import { realDisk } from "../../platform/system/disk.js";
import { realSystem } from "../../platform/system/system.js";
import { plural, printable } from "../../platform/text/format.js";
import { action, type Cli } from "../cli.js";
import { becomeOwner } from "../directory.js";

async function serve(cli: Cli): Promise<void> {
  const stop = new AbortController();
  const stopped = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]).then(() => stop.abort());
  const host = await cli.connect("daemon", stop.signal).then(
    (connection) => connection.host,
    (error: unknown) => (stop.signal.aborted && codeOf(error) === "upgrading" ? undefined : Promise.reject(error)),
  );
  if (!host) return;
  const { role, id, url, log } = host.node;
  cli.print({ role, id, url }, `Hubward ${role} ${id} is serving on ${url}`);
  await Promise.race([stopped, host.running.then(() => stopped)]);
  log.info("stopping");
}

async function status(cli: Cli): Promise<void> {
  const accept = cli.json ? "application/json" : "text/plain";
  console.log(await text(await cli.stream("GET", "/api/v1/status", undefined, { accept })));
}

async function verify(cli: Cli, { repair }: { repair?: boolean }): Promise<void> {
  if (repair) {
    const role = await cli.role();
    becomeOwner(cli.dir);
    await role.beforeRepair?.(cli.dir, realSystem);
  }
  type Verified = { checked: Record<string, number>; problems: Finding[]; repaired: string[] };
  const result = await cli.task<Verified>("/api/v1/verify", { repair });
  const counts = Object.entries(result.checked).map(([kind, count]) => `${kind.replaceAll("_", " ")}: ${count}`);
  const lines = result.problems.map(({ subject, problem, remedy }) => printable(`${subject}: ${problem} ${remedy}`));
  const summary = `Checked ${counts.join(", ")}.${lines.length === 0 ? " All is well." : ""}`;
  cli.print(result, [...result.repaired.map(printable), ...lines, summary].join("\n"));
  if (lines.length === 0) return;
  const message = `Verification found ${plural(lines.length, "problem")}.`;
  cli.fail(new Fault("integrity", "verify_failed", message, "Each problem is listed with its remedy."));
}

async function doctor(cli: Cli): Promise<void> {
  await (await import("./doctor.js")).doctor(cli);
}

/** What a hub has laid over the file's settings, by dotted key. */
async function setByHub(cli: Cli, own: Record<string, unknown>): Promise<[key: string, value: unknown][]> {
  const { allow = [] } = (own.deploy ?? {}) as { allow?: string[] };
  if (!allow.includes("settings")) return [];
  const status = await cli.call<{ hub_settings?: object }>("GET", "/api/v1/status").catch(() => undefined);
  return Object.entries(status?.hub_settings ?? {});
}

// These two work on the file itself, since a node with a broken setting cannot be opened.
async function showConfig(cli: Cli): Promise<void> {
  const { settingsSchema } = await import("../../node/modules.js");
  const { showSettings } = await import("../../platform/settings/settings.js");
  const schema = settingsSchema(await cli.role());
  // This also takes up a packaged service's variables.
  becomeOwner(cli.dir);
  const own = showSettings(cli.dir, schema, process.env);
  const document = new YAML.Document(own);
  const fromHub = await setByHub(cli, own);
  for (const [key, value] of fromHub) document.setIn(key.split("."), value);
  if (fromHub.length > 0) document.commentBefore = ` Set by the hub: ${fromHub.map(([key]) => key).join(", ")}`;
  cli.print(document.toJS(), document.toString().trimEnd());
}

async function setConfig(cli: Cli, key: string, input: string): Promise<void> {
  const { settingsSchema } = await import("../../node/modules.js");
  const { changeSetting, showSettings } = await import("../../platform/settings/settings.js");
  const schema = settingsSchema(await cli.role());
  becomeOwner(cli.dir);
  const value = await changeSetting(realDisk, cli.dir, schema, key, input);
  const fromHub = await setByHub(cli, showSettings(cli.dir, schema, {}));
  const effect = fromHub.some(([other]) => other.startsWith(key))
    ? "The hub has set it too, and its value counts for as long as deploy.allow has `settings`."
    : "A running daemon takes it up when it is restarted.";
  cli.print({ key, value }, `Set ${key}. ${effect}`);
}

export function addNodeCommands(program: Command): void {
  program.command("serve").description("run the daemon").action(action(serve));
  program.command("status").description("show what is held, what waits and why").action(action(status));
  program.command("doctor").description("test what the node depends on").action(action(doctor));
  program
    .command("verify")
    .description("recheck every hash and the ledger's chain")
    .option("--repair", "first rebuild what can be, from the node's files and its peer")
    .action(action(verify));
  const config = program.command("config").description("show or change settings");
  config.command("show").description("show every setting in force").action(action(showConfig));
  config.command("set <key> <value>").description("change a setting in hubward.yaml").action(action(setConfig));
}
