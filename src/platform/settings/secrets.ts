import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { writeDurably } from "../system/disk.js";
import type { System } from "../system/system.js";
import { parseYaml } from "../text/yaml.js";
import { variableFor } from "./secret-variable.js";

/** Named secrets: from the environment, else a systemd credential, else the node's 0600 file. */
export class Secrets {
  readonly file: string;

  constructor(
    dir: string,
    private readonly system: System,
  ) {
    this.file = path.join(dir, "secrets.yaml");
  }

  find(name: string): string | undefined {
    return this.system.env[variableFor(name)] ?? this.#credential(path.basename(name)) ?? this.#read().get(name);
  }

  require(name: string): string {
    const value = this.find(name);
    if (value) return value;
    const remedy = `Put it in ${this.file}, in ${variableFor(name)} or in a systemd credential named ${name}.`;
    throw new Fault("usage", "missing_secret", `The secret ${name} is missing.`, remedy);
  }

  /** Every value there is, from wherever it comes, to be kept out of what leaves the node. */
  values(): string[] {
    const { env } = this.system;
    const folder = env.CREDENTIALS_DIRECTORY;
    const credentials = folder && fs.existsSync(folder) ? fs.readdirSync(folder) : [];
    return [
      ...Object.entries(env).flatMap(([name, value]) => (name.startsWith(variableFor("")) && value) || []),
      ...credentials.flatMap((name) => this.#credential(name) ?? []),
      ...this.#read().values(),
    ];
  }

  async store(values: Record<string, string>): Promise<void> {
    const text = YAML.stringify({ ...Object.fromEntries(this.#read()), ...values }, { lineWidth: 0 });
    await writeDurably(this.system.disk, this.file, text, 0o600);
  }

  #credential(name: string): string | undefined {
    const folder = this.system.env.CREDENTIALS_DIRECTORY;
    // The units load a whole folder as `secret`, and systemd puts that before each file's name.
    const file = folder && [name, `secret_${name}`].map((one) => path.join(folder, one)).find(fs.existsSync);
    return file ? fs.readFileSync(file, "utf8").trim() : undefined;
  }

  #read(): Map<string, string> {
    const stat = fs.statSync(this.file, { throwIfNoEntry: false });
    if (!stat) return new Map();
    if (stat.mode & 0o077) {
      throw new Fault("usage", "exposed_secrets", `Others can read ${this.file}.`, `Run: chmod 600 ${this.file}`);
    }
    // The failsafe schema keeps a password of digits as it was typed.
    const document = parseYaml(fs.readFileSync(this.file, "utf8"), { schema: "failsafe" });
    const values = z.record(z.string(), z.string()).safeParse(document.toJS() ?? {});
    if (document.errors.length === 0 && values.success) return new Map(Object.entries(values.data));
    throw new Fault("usage", "bad_config", `${this.file} cannot be read.`, "Write one `name: value` a line.");
  }
}
