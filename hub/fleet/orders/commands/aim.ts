// What every command that gives an order shares: choosing the spokes, and saying what was given.
import fs from "node:fs";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import type { Command } from "commander";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import { orderLimits } from "../../../../protocol/orders.js";
import { type Cli, collectPairs } from "../../../../src/cli/cli.js";
import { formatBytes, plural, printable } from "../../../../src/platform/text/format.js";
import type { KeptFile } from "../files.js";
import type { Given } from "../give.js";
import { orderFilesRoute } from "../routes.js";

export interface AimOptions {
  spoke?: string[];
  to?: Record<string, string>;
  all?: boolean;
  waves?: string;
  watch?: string;
  dryRun?: boolean;
}

export function aimOptions(command: Command): Command {
  return command
    .option("--spoke <id>", "one spoke; repeat it for several", (id, ids: string[] = []) => [...ids, id])
    .option("--to <key=value>", "the spokes with this label; repeat it for those with several", collectPairs)
    .option("--all", "every spoke")
    .option("--waves <sizes>", "go in waves, such as 1,10%, and then the rest; stop if a wave goes wrong")
    .option("--watch <time>", "how long a wave must stay well before the next goes (default: 10m)")
    .option("--dry-run", "list the spokes, and change nothing");
}

/** The aim, as a route takes it. */
export function aimOf({ spoke, to, all, waves, watch }: AimOptions): Record<string, unknown> {
  if ([spoke, to, all].filter(Boolean).length !== 1) {
    const message = "Choose the spokes with one of --spoke ID, --to KEY=VALUE and --all.";
    throw new Fault("usage", "bad_usage", message, "Add --dry-run to see them first.");
  }
  if (watch && !waves) throw new Fault("usage", "bad_usage", "--watch is for --waves.", "Add --waves, such as 1,10%.");
  return { labels: to ?? {}, spokes: spoke, waves: waves?.split(","), watch };
}

/** Opens a file of the admin's. It comes before the first call, after which this process may be the node's user. */
export function openToSend(file: string): fs.ReadStream {
  try {
    const fd = fs.openSync(file, "r");
    const stat = fs.fstatSync(fd);
    if (!stat.isFile()) throw new Error("it is not a plain file");
    if (stat.size > orderLimits.fileBytes) throw new Error(`it is over ${formatBytes(orderLimits.fileBytes)}`);
    return fs.createReadStream(file, { fd });
  } catch (error) {
    throw new Fault("usage", "no_such_file", `${file} cannot be sent: ${messageOf(error)}.`, "Name another file.");
  }
}

export async function uploadFile(cli: Cli, content: Readable): Promise<KeptFile> {
  return (await json(await cli.stream("POST", orderFilesRoute, content))) as KeptFile;
}

export const pairs = (values: Record<string, string>): string =>
  Object.entries(values)
    .map((pair) => pair.join("="))
    .join(" ");

/** `verb` is as in "This would deploy" and "Deployed"; `what` comes between it and "3 spokes". */
export function givenText(given: Given, verb: [would: string, did: string], what: string): string {
  const { version, changed, dry_run, spokes } = given;
  const waves = Math.max(...spokes.map(({ wave = 1 }) => wave));
  const lines = spokes.flatMap(({ spoke, params, wave, note }) => {
    if (!dry_run) return note ? `${spoke}: ${note}` : [];
    return [spoke, waves > 1 && `wave ${wave}`, pairs(params), note].filter(Boolean).join(" ");
  });
  const all = `${what} ${plural(spokes.length, "spoke")}${waves > 1 ? `, in ${waves} waves` : ""}`;
  if (!changed) lines.push(`Nothing has changed since version ${version}.`);
  else if (dry_run) lines.push(`This would ${verb[0]} ${all}.`);
  else lines.push(`${verb[1]} ${all}. Each takes it at its next contact or drive; see \`hubward orders\`.`);
  return lines.map(printable).join("\n");
}
