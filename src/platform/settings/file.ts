// hubward.yaml as a document, before any schema is applied.
import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { Fault } from "../../../protocol/fault.js";
import { isAbsent } from "../system/disk.js";
import { parseYaml } from "../text/yaml.js";

export type RoleName = "hub" | "spoke";

export const settingsFile = (dir: string): string => path.join(dir, "hubward.yaml");

export function badSettings(dir: string, problem: string, remedy: string): Fault {
  return new Fault("usage", "bad_config", `${settingsFile(dir)}: ${problem}`, remedy);
}

export function readDocument(dir: string): YAML.Document {
  let text: string;
  try {
    text = fs.readFileSync(settingsFile(dir), "utf8");
  } catch (error) {
    if (!isAbsent(error)) throw error;
    const remedy = "Run `hubward init hub` or `hubward init spoke --join CODE`, or name another directory with --dir.";
    throw new Fault("usage", "not_initialized", `${dir} is not a Hubward directory: it has no hubward.yaml.`, remedy);
  }
  const document = parseYaml(text);
  // The lines after the first quote the file, which might hold a secret.
  const problem = document.errors[0]?.message.split("\n")[0]?.replace(/:$/, "");
  if (problem) throw badSettings(dir, problem, "Correct the YAML at that line.");
  if (!YAML.isMap(document.contents)) throw badSettings(dir, "it holds no settings", "Write one `key: value` a line.");
  // A key with nothing after it, such as a section whose lines are all commented out, is not set.
  document.contents.items = document.contents.items.filter(
    ({ value }) => !YAML.isScalar(value) || value.value !== null,
  );
  return document;
}

export function roleOf(dir: string): RoleName {
  const role = readDocument(dir).get("role");
  if (role === "hub" || role === "spoke") return role;
  throw badSettings(dir, "role must be hub or spoke", "Put back the `role:` line that `init` wrote.");
}
