import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { Fault } from "../../protocol/fault.js";
import type { InnerStep } from "../../src/pipeline/definition/graph.js";
import type { Plan } from "../../src/pipeline/definition/plan.js";
import { redact } from "../../src/pipeline/definition/plan.js";
import type { SourceText } from "../../src/pipeline/definition/source-text.js";
import { matcher } from "../../src/pipeline/files/list.js";
import { addressOf, engineOf } from "../../src/pipeline/steps/sources/read-database/url.js";
import type { BaseNode, SettingsOf } from "../../src/platform/module.js";
import { stateFile } from "../../src/platform/state/state.js";
import { isWithin } from "../../src/platform/system/disk.js";

const names = z.array(z.string().min(1)).default([]);

export const deploySettings = {
  deploy: z
    .strictObject({
      enabled: z.boolean().default(true),
      dirs: z.array(z.string().refine(path.isAbsolute, "must be an absolute path")).default([]),
      hosts: z.array(z.string().regex(/^[^/\s]+$/, "must be a host or host:port, not a URL")).default([]),
      secrets: names,
      env: names,
      allow: z.array(z.enum(["command", "script", "delete"])).default([]),
    })
    .prefault({}),
};

type Allowed = SettingsOf<typeof deploySettings>["deploy"];
type Options = Record<string, unknown>;
/** What a pipeline would do, and the setting that would let it. */
type Trespass = [deed: string, setting?: string];

/** Steps that touch nothing but rows and the spoke's own tables. Any kind that is not named here is refused. */
const harmless = new Set(
  "read_system read_table write filter select rename drop derive cast dedupe sort union join aggregate window deadband check".split(
    " ",
  ),
);

/** Follows the links in as much of a path as exists. */
function realPath(target: string): string {
  return fs.existsSync(target)
    ? fs.realpathSync(target)
    : path.join(realPath(path.dirname(target)), path.basename(target));
}

/** Keeps deployed pipelines to what the device's own settings allow. */
export class Fence {
  constructor(
    private readonly node: BaseNode,
    private readonly allowed: Allowed,
    private readonly isOwnPipeline: (name: string) => boolean,
  ) {}

  readonly permit = (scope: "env" | "secret", name: string): void => {
    const setting = scope === "env" ? "env" : "secrets";
    if (this.allowed[setting].includes(name)) return;
    const remedy = `The device's owner can add it to deploy.${setting}.`;
    throw new Fault("forbidden", "not_allowed", `A deployed pipeline may not use \${${scope}.${name}}.`, remedy);
  };

  readonly vet = ({ steps, triggers, settings, hidden }: Plan, source: SourceText): void => {
    const report = (place: (string | number)[], trespass: Trespass | undefined): void => {
      if (!trespass) return;
      const [deed, setting] = trespass;
      const remedy = setting ? `The device's owner can allow that in deploy.${setting}.` : "";
      source.report(place, redact(`A deployed pipeline may not ${deed}.`, hidden), remedy);
    };
    for (const { index, kind, options } of steps) report(["steps", index], this.#step(kind, options as Options));
    if (triggers.on_file) report(["on_file"], this.#files(String(triggers.on_file)));
    for (const hook of ["on_failure", "on_recovery"] as const) {
      const { notify, run } = settings[hook] ?? {};
      if (notify) report([hook], this.#host(notify.url));
      if (run && this.isOwnPipeline(run)) report([hook], [`start the device's own pipeline ${run}`]);
    }
  };

  #step(kind: string, options: Options): Trespass | undefined {
    const { allow } = this.allowed;
    switch (kind) {
      case "map": {
        const inner = options.step as InnerStep;
        return this.#step(inner.kind, inner.options as Options);
      }
      case "command":
      case "script":
        return allow.includes(kind) ? undefined : [`run a ${kind}`, "allow"];
      case "ship":
        if (options.after === "delete" && !allow.includes("delete")) return ["delete files", "allow"];
        return this.#files(String(options.glob));
      case "read_files":
        return this.#files(String(options.glob));
      case "read_http":
      case "notify":
        return this.#host(String(options.url));
      case "read_database":
        return this.#database(String(options.url));
      default:
        return harmless.has(kind) ? undefined : [`use the step ${kind}`];
    }
  }

  #files(glob: string): Trespass | undefined {
    if (/\.\.|\\|\$\{item\./.test(glob)) return [`name files with .., a backslash or an item, as in ${glob}`];
    const { dir, secrets } = this.node;
    const { base, test } = matcher(glob, dir);
    const [real, home] = [realPath(base), realPath(dir)];
    const reaches = (file: string): boolean =>
      test(path.join(base, path.relative(real, path.join(home, path.relative(dir, file)))));
    if (isWithin(home, real) || (isWithin(real, home) && [secrets.file, stateFile(dir)].some(reaches))) {
      return ["read the spoke's own directory"];
    }
    return this.allowed.dirs.some((folder) => isWithin(realPath(folder), real)) ? undefined : [`read ${base}`, "dirs"];
  }

  #host(url: string): Trespass | undefined {
    // An item is filled in only when the step runs, so it must come after the host.
    if (/^[^/]*\/\/[^/?#]*\$\{/.test(url) || !URL.canParse(url)) return ["take a host's name from an item"];
    const { host, hostname } = new URL(url);
    const isNamed = this.allowed.hosts.some((name) =>
      [host, hostname].some((own) => own.toLowerCase() === name.toLowerCase()),
    );
    return isNamed ? undefined : [`connect to ${host || "a local socket"}`, "hosts"];
  }

  #database(url: string): Trespass | undefined {
    if (engineOf(url) === "sqlite") {
      const file = addressOf(url).database;
      return this.#files(file) ?? this.#files(realPath(path.resolve(this.node.dir, file)));
    }
    // Drivers take other hosts, sockets and files from a URL's parameters.
    const extra = URL.canParse(url) && [...new URL(url).searchParams.keys()].find((key) => key !== "sslmode");
    return extra || url.includes("${") ? [`set ${extra || "an item"} in a database's URL`] : this.#host(url);
  }
}
