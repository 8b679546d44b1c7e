import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import type { Plan } from "../../src/pipeline/definition/plan.js";
import { redact } from "../../src/pipeline/definition/plan.js";
import type { PlacedReach } from "../../src/pipeline/definition/reach.js";
import type { SourceText } from "../../src/pipeline/definition/source-text.js";
import { matcher } from "../../src/pipeline/files/list.js";
import type { Reach } from "../../src/pipeline/step.js";
import type { BaseNode, SettingsOf } from "../../src/platform/module.js";
import { stateFile } from "../../src/platform/state/state.js";
import { isWithin } from "../../src/platform/system/disk.js";
import { orderFolders } from "./folders.js";

const permit = z.enum(["command", "script", "delete", "settings", "files", "logs", "rerun", "upgrade"]);
export type Permit = z.infer<typeof permit>;

const names = z.array(z.string().min(1)).default([]);

export const deploySettings = {
  deploy: z
    .strictObject({
      enabled: z.boolean().default(true),
      dirs: z.array(z.string().refine(path.isAbsolute, "must be an absolute path")).default([]),
      hosts: z.array(z.string().regex(/^[^/\s]+$/, "must be a host or host:port, not a URL")).default([]),
      secrets: names,
      env: names,
      allow: z.array(permit).default([]),
    })
    .prefault({}),
};

type Allowed = SettingsOf<typeof deploySettings>["deploy"];
/** What a pipeline would do, and the setting that would let it. */
type Refusal = [action: string, setting?: string];

/** Follows the links in as much of a path as exists. */
function realPath(target: string): string {
  return fs.existsSync(target)
    ? fs.realpathSync(target)
    : path.join(realPath(path.dirname(target)), path.basename(target));
}

/** Keeps the hub's orders to what the device's own settings allow. */
export class Fence {
  constructor(
    private readonly node: BaseNode,
    private readonly allowed: Allowed,
    private readonly isOwnPipeline: (name: string) => boolean,
  ) {}

  /** Why the device takes no order that needs this, if it does not. */
  objection(needs?: Permit): string | undefined {
    if (!this.allowed.enabled) return "The device takes no deploys: deploy.enabled is false.";
    if (!needs || this.allowed.allow.includes(needs)) return undefined;
    return `The device does not allow this. Its owner can add ${needs} to deploy.allow.`;
  }

  readonly permit = (scope: "env" | "secret", name: string): void => {
    const setting = scope === "env" ? "env" : "secrets";
    if (this.allowed[setting].includes(name)) return;
    const remedy = `The device's owner can add it to deploy.${setting}.`;
    throw new Fault("forbidden", "not_allowed", `A deployed pipeline may not use \${${scope}.${name}}.`, remedy);
  };

  /** Reports the first thing that each part of the pipeline may not do. */
  readonly vet = (plan: Plan, parts: PlacedReach[], source: SourceText): void => {
    const report = (place: PlacedReach["place"], [action, setting]: Refusal): void => {
      const remedy = setting ? `The device's owner can allow that in deploy.${setting}.` : "";
      source.report(place, redact(`A deployed pipeline may not ${action}.`, plan.hidden), remedy);
    };
    for (const { place, reaches } of parts) {
      const refusal = reaches.map((reach) => this.#refusal(reach)).find(Boolean);
      if (refusal) report(place, refusal);
    }
    for (const hook of ["on_failure", "on_recovery"] as const) {
      const run = plan.settings[hook]?.run;
      if (run && this.isOwnPipeline(run)) report([hook], [`start the device's own pipeline ${run}`]);
    }
  };

  /** The same for one host, path or secret of a setting. */
  whyNot(reach: Reach | { secret: string }): string | undefined {
    const secret = (name: string): Refusal | undefined =>
      this.allowed.secrets.includes(name) ? undefined : [`use \${secret.${name}}`, "secrets"];
    const [action, setting] = ("secret" in reach ? secret(reach.secret) : this.#refusal(reach)) ?? [];
    const remedy = setting ? ` The device's owner can allow that in deploy.${setting}.` : "";
    return action && `A setting from the hub may not ${action}.${remedy}`;
  }

  #refusal(reach: Reach): Refusal | undefined {
    if ("glob" in reach) return this.#files(reach.glob);
    if ("path" in reach) return this.#file(reach.path);
    if ("url" in reach) return this.#host(reach.url);
    if ("forbidden" in reach) return [reach.forbidden];
    if (this.allowed.allow.includes(reach.needs)) return undefined;
    return [reach.needs === "delete" ? "delete files" : `run a ${reach.needs}`, "allow"];
  }

  /** It may be listed itself, so that a serial port does not need all of /dev. */
  #file(given: string): Refusal | undefined {
    const file = path.resolve(this.node.dir, given);
    const isListed = this.allowed.dirs.some((one) => path.resolve(one) === file);
    for (const one of [given, realPath(file)]) {
      const refusal = this.#files(one);
      if (refusal && refusal[1] !== "dirs") return refusal;
      if (refusal && !isListed) return [`read ${path.resolve(this.node.dir, one)}`, "dirs"];
    }
    return undefined;
  }

  #files(glob: string): Refusal | undefined {
    if (/\.\.|\\|\$\{item\./.test(glob)) return [`name files with .., a backslash or an item, as in ${glob}`];
    const { dir, secrets } = this.node;
    const { base, test } = matcher(glob, dir);
    const [real, home] = [realPath(base), realPath(dir)];
    if (Object.values(orderFolders).some((folder) => isWithin(path.join(home, folder), real))) return undefined;
    const reaches = (file: string): boolean =>
      test(path.join(base, path.relative(real, path.join(home, path.relative(dir, file)))));
    if (isWithin(home, real) || (isWithin(real, home) && [secrets.file, stateFile(dir)].some(reaches))) {
      return ["read the spoke's own directory"];
    }
    return this.allowed.dirs.some((folder) => isWithin(realPath(folder), real)) ? undefined : [`read ${base}`, "dirs"];
  }

  #host(url: string): Refusal | undefined {
    // An item is filled in only when the step runs, so it must come after the host.
    if (/^[^/]*\/\/[^/?#]*\$\{/.test(url) || !URL.canParse(url)) return ["take a host's name from an item"];
    const { host, hostname } = new URL(url);
    const isNamed = this.allowed.hosts.some((name) =>
      [host, hostname].some((own) => own.toLowerCase() === name.toLowerCase()),
    );
    return isNamed ? undefined : [`connect to ${host || "a local socket"}`, "hosts"];
  }
}
