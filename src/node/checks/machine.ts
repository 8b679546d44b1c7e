import fs from "node:fs";
import { Fault } from "../../../protocol/fault.js";
import type { Check } from "../../platform/service.js";
import type { NodeSettings } from "../../platform/settings/node.js";
import { stateFile } from "../../platform/state/state.js";
import type { System } from "../../platform/system/system.js";
import { formatBytes, formatDuration, isoTime } from "../../platform/text/format.js";
import { checkEncryption } from "./encryption.js";
import { checkPermissions } from "./permissions.js";
import { checkTls } from "./tls.js";

const littleSpaceBytes = 200e6;
const fewInodes = 1000;
/** No clock that has been set shows less. */
const earliestTime = Date.UTC(2025, 0);
const toleratedStepMs = 3_600_000;

export function failure(subject: string, error: unknown): Check {
  const { message, remedy } = Fault.from(error);
  return { subject, ok: false, message, remedy };
}

function checkDisk(dir: string): Check[] {
  const { bavail, bsize, files, ffree } = fs.statfsSync(dir);
  const free = `${formatBytes(bavail * bsize)} free`;
  // Some filesystems have no fixed number of inodes, and report none.
  if (files > 0 && ffree < fewInodes) {
    const remedy = `Delete small files from the filesystem of ${dir}; \`du --inodes\` finds them.`;
    return [{ subject: "disk", ok: false, message: `${free}, but room for only ${ffree} more files.`, remedy }];
  }
  if (bavail * bsize >= littleSpaceBytes) return [{ subject: "disk", ok: true, message: `${free}.` }];
  const remedy = `Free some space on the filesystem of ${dir}, or shorten retention.`;
  return [{ subject: "disk", ok: false, message: `Only ${free}.`, remedy }];
}

function checkClock(dir: string, now: number): Check[] {
  const remedy = "Run `timedatectl set-ntp true`, or without a network `timedatectl set-time`.";
  const says = `It says ${isoTime(now)}`;
  if (now < earliestTime) return [{ subject: "clock", ok: false, message: `${says}, so it was never set.`, remedy }];
  const written = fs.existsSync(stateFile(dir)) ? fs.statSync(stateFile(dir)).mtimeMs : 0;
  if (written - now < toleratedStepMs) return [{ subject: "clock", ok: true, message: `${says}.` }];
  const message = `${says}, which is ${formatDuration(written - now)} before the node's last write.`;
  return [{ subject: "clock", ok: false, message, remedy }];
}

/** The checks that need no open node. One that cannot be made is itself a finding, and stops no other. */
export function checkMachine(dir: string, { clock }: System, settings?: NodeSettings): Check[] {
  const checks: Record<string, () => Check[]> = {
    permissions: () => checkPermissions(dir),
    disk: () => checkDisk(dir),
    encryption: () => checkEncryption(dir),
    clock: () => checkClock(dir, clock.now()),
    tls: () => (settings ? checkTls(dir, settings, clock.now()) : []),
  };
  return Object.entries(checks).flatMap(([subject, check]) => {
    try {
      return check();
    } catch (error) {
      return [failure(subject, error)];
    }
  });
}
