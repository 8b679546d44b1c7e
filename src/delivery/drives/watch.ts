import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { idInName } from "../../../protocol/bundle/layout.js";
import { Fault } from "../../../protocol/fault.js";
import { isClutter } from "../../../protocol/names.js";
import type { BaseNode } from "../../platform/module.js";
import { writeDurably } from "../../platform/system/disk.js";
import { isoTime, printable } from "../../platform/text/format.js";
import { AllowedPaths } from "./allowed.js";
import { markerName } from "./marker.js";
import { onDrive } from "./modes.js";
import type { DriveSettings } from "./settings.js";

/** A role's side of a visit. */
export interface DriveHandler {
  reportName: string;
  /** The report's first line. */
  title: string;
  /** Keeps a failure's details, which may name a path, off the drive. */
  discreet: boolean;
  /** Whether a bundle with these files in it is this role's to act on. */
  isDue(names: string[]): boolean;
  handle(drive: string, signal: AbortSignal): Promise<{ ok: boolean; lines: string[] }>;
}

/** Deep enough for /media/USER/LABEL. */
const mountDepth = 2;
const mostFolders = 200;
const onDoneMs = 60_000;

/** Prepared drives at or below a folder, each with a stamp that changes when another takes its place. */
async function drivesIn(folder: string, depth = 0): Promise<[folder: string, stamp: string][]> {
  const marker = await fs.promises.lstat(path.join(folder, markerName)).catch(() => undefined);
  // FAT makes up its inode numbers, so they may change while the drive stays.
  if (marker?.isFile()) return [[folder, `${marker.dev}:${marker.mtimeMs}`]];
  if (depth === mountDepth) return [];
  const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch(() => []);
  const found: [string, string][] = [];
  for (const entry of entries.filter((one) => one.isDirectory() && !isClutter(one.name)).slice(0, mostFolders)) {
    found.push(...(await drivesIn(path.join(folder, entry.name), depth + 1)));
  }
  return found;
}

/** The drive itself, and each bundle on it that is due. The latter show a round trip that was quicker than one poll. */
async function triggersOn(drive: string, stamp: string, handler: DriveHandler): Promise<string[]> {
  const namesIn = (folder: string): Promise<string[]> => fs.promises.readdir(folder).catch(() => []);
  const triggers = [`${drive}\0${stamp}`];
  for (const name of (await namesIn(drive)).filter(idInName)) {
    if (handler.isDue(await namesIn(path.join(drive, name)))) triggers.push(path.join(drive, name));
  }
  return triggers;
}

/** The drive's path reaches the command only as a variable, so a volume's label cannot become shell text. */
async function signalDone({ system, log, dir }: BaseNode, command: string, drive: string, ok: boolean): Promise<void> {
  const inherited = Object.entries(system.env).filter(([name]) => !name.startsWith("HUBWARD_SECRET_"));
  const env = { ...Object.fromEntries(inherited), HUBWARD_DRIVE: drive, HUBWARD_RESULT: ok ? "ok" : "failed" };
  const child = spawn(command, {
    shell: true,
    cwd: dir,
    env,
    stdio: "ignore",
    timeout: onDoneMs,
    killSignal: "SIGKILL",
  });
  const [code, signal] = await once(child, "exit");
  if (code !== 0) log.warn({ code, signal }, "bundles.on_done failed");
}

async function visit(node: BaseNode, drive: string, handler: DriveHandler, signal: AbortSignal): Promise<boolean> {
  const { system, log } = node;
  const report = (lines: string[]): Promise<void> => {
    const text = [handler.title, isoTime(system.clock.now()) ?? "", "", ...lines].map(printable).join("\n");
    return writeDurably(onDrive(system.disk), path.join(drive, handler.reportName), `${text}\n`);
  };
  const { ok, lines } = await handler.handle(drive, signal).catch((error: unknown) => {
    const { code, message, remedy } = Fault.from(error);
    log.error({ drive, code }, message);
    return { ok: false, lines: [handler.discreet ? `It failed (${code}). The log says more.` : message, remedy] };
  });
  if (signal.aborted) return false;
  log[ok ? "info" : "warn"]({ drive, report: lines }, "finished with a drive");
  const verdict = ok ? "Done. The drive can be pulled out." : "NOT ALL WENT WELL. The drive can be pulled out.";
  return report([verdict, "", ...lines]).then(
    () => ok,
    (err: unknown) => {
      log.warn({ drive, err }, "cannot leave a report on the drive");
      return false;
    },
  );
}

/** Attends once to each prepared drive that appears, until `signal` aborts. */
export async function watchDrives(
  node: BaseNode,
  settings: DriveSettings,
  handler: DriveHandler,
  signal: AbortSignal,
): Promise<void> {
  const allowed = new AllowedPaths(node, settings.allowed_dirs);
  let before = new Set<string>();
  await node.loops.repeat({ job: "watch for drives", everyMs: Math.max(20, settings.poll) }, signal, async () => {
    const present = new Map<string, string>();
    for (const dir of settings.allowed_dirs) {
      const real = await fs.promises.realpath(dir).catch(() => undefined);
      for (const [drive, stamp] of real ? await drivesIn(real) : [])
        if (!allowed.isOwn(drive)) present.set(drive, stamp);
    }
    const seen = new Set<string>();
    for (const [drive, stamp] of present) {
      const triggers = await triggersOn(drive, stamp, handler);
      for (const trigger of triggers) seen.add(trigger);
      if (triggers.every((trigger) => before.has(trigger)) || signal.aborted) continue;
      const ok = await visit(node, drive, handler, signal);
      if (settings.on_done === undefined || signal.aborted) continue;
      await signalDone(node, settings.on_done, drive, ok).catch((err: unknown) =>
        node.log.warn({ err }, "cannot run bundles.on_done"),
      );
    }
    before = seen;
  });
}
