// All that passes between the daemon and the installer: three small files and a package. Each side writes only in its
// own folder. One version writes these and another reads them, so fields may be added, and none may change.
import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { Fault, parseJsonOr } from "../../protocol/fault.js";
import { pinnedKeysPath } from "../../protocol/release/keys.js";
import { upgradeOrder } from "../../protocol/release/release.js";
import { packageRoot, serviceAt } from "../../src/platform/settings/service.js";

const attempt = z.string().regex(/^[\da-f]{16}$/);
export const longestReason = 1000;

/** The daemon asks for the package beside it to be installed. */
export const request = upgradeOrder.extend({ attempt });
export type Request = z.infer<typeof request>;

/** The old version says that it has kept the state, and the new one that it is ready. Either may fail. */
export const word = z.object({
  attempt,
  phase: z.enum(["keeping", "trial"]),
  problem: z.string().max(longestReason).optional(),
});
export type Word = z.infer<typeof word>;

const outcome = z.enum(["applied", "refused", "reverted"]);
export const progress = z.object({
  attempt,
  phase: z.enum(["keeping", "installing", "trial", "reverting", ...outcome.options]),
  from: z.string().optional(),
  to: z.string().optional(),
  reason: z.string().optional(),
  /** How often the installer was cut off. */
  interruptions: z.int().optional(),
});
export type Progress = z.infer<typeof progress>;
export const outcomeOf = ({ phase }: Progress): z.infer<typeof outcome> | undefined => outcome.safeParse(phase).data;

export class Places {
  constructor(
    readonly root: string,
    readonly dir: string,
  ) {}

  /** Nothing unless this is the spoke of a package's service. */
  static of(dir: string, env: NodeJS.ProcessEnv): Places | undefined {
    const root = packageRoot(env);
    return root !== "/" || serviceAt(dir)?.role === "spoke" ? new Places(root, dir) : undefined;
  }

  /** In the daemon's folder. */
  daemons(name: "request" | "package" | "word" | "kept" | "" = ""): string {
    return path.join(this.dir, "upgrade", name);
  }

  /** In the installer's, where only root writes. */
  installers(name: "progress" | "new.deb" | "old.deb" | "" = ""): string {
    return path.join(this.root, "var/lib/hubward-upgrade", name);
  }

  get pinnedKeys(): string {
    return path.join(this.root, pinnedKeysPath);
  }

  progress(): Progress | undefined {
    const file = this.installers("progress");
    if (!fs.existsSync(file)) return undefined;
    const remedy = "Install the package by hand, and remove that file.";
    const damaged = (problem: string): Fault => new Fault("integrity", "bad_progress", `${file}: ${problem}.`, remedy);
    return parseJsonOr(progress, fs.readFileSync(file, "utf8"), damaged);
  }
}

export const refusal = (reason: string): Fault =>
  new Fault("forbidden", "upgrade_refused", reason, "Put that right, and give the upgrade again.");
