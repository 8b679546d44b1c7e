import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import type { Check } from "../../platform/service.js";
import { type Kernel, realKernel, type Verdict, volumeOf } from "./volumes.js";

const recipe = "tasks/encryption.md in the manual";

/** Ext4, F2FS and UBIFS can encrypt a single folder, which Node has no call to ask about. */
function hasOwnCipher(folder: string): boolean {
  const { stdout } = spawnSync("lsattr", ["-d", `${folder}/.`], { encoding: "utf8", timeout: 5000 });
  return /^\S*E/.test(stdout ?? "");
}

function verdictOn(folder: string, kernel: Kernel): Verdict {
  try {
    const verdict = volumeOf(folder, kernel);
    return verdict.state !== "encrypted" && hasOwnCipher(folder) ? { state: "encrypted", by: "fscrypt" } : verdict;
  } catch (error) {
    return { state: "unknown", by: `a device that cannot be examined (${(error as Error).message})` };
  }
}

function finding(folder: string, { state, by }: Verdict): Check {
  const check = { subject: "encryption", ok: true };
  if (state === "encrypted") return { ...check, message: `${folder} is on an encrypted volume (${by}).` };
  if (state === "memory") return { ...check, message: `${folder} is in memory (${by}), and on no disk.` };
  if (state === "unknown") {
    const remedy = `Check it where that storage is set up, or see ${recipe}.`;
    return { ...check, note: true, message: `Cannot tell whether ${folder} is encrypted: it is on ${by}.`, remedy };
  }
  const remedy = `Unless the disk or a virtual machine's host encrypts it, whoever takes the disk can read it. See ${recipe}.`;
  return {
    ...check,
    note: true,
    message: `${folder} is not on an encrypted volume: it reaches ${by} as it is.`,
    remedy,
  };
}

/** Never a failure, since a node in a locked room needs none. A folder in the node's may be a link or a mount. */
export function checkEncryption(dir: string, kernel: Kernel = realKernel): Check[] {
  const whole = verdictOn(dir, kernel);
  const apart = fs
    .readdirSync(dir)
    .map((name) => path.resolve(dir, name))
    .filter((folder) => fs.existsSync(`${folder}/.`) && path.basename(folder) !== "lost+found")
    .map((folder) => ({ folder, verdict: verdictOn(folder, kernel) }))
    .filter(({ verdict }) => verdict.state !== whole.state);
  return [finding(dir, whole), ...apart.map(({ folder, verdict }) => finding(folder, verdict))];
}
