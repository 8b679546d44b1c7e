import YAML from "yaml";
import { z } from "zod";
import { Fault, parseOr } from "../../../protocol/fault.js";
import { type Disk, writeDurably } from "../system/disk.js";
import { badSettings, readDocument, settingsFile } from "./file.js";
import { secretIn } from "./secret-variable.js";

type Tree = Record<string, unknown>;

const envName = (key: string): string => `HUBWARD_${key.replaceAll(".", "_").toUpperCase()}`;
const secretKey = /(^|_)(secret|token|password)$|^(master|signing|private)_key$/;

/** Each single setting under its dotted key. */
function leaves(schema: z.ZodType, prefix = ""): [key: string, schema: z.ZodType][] {
  const inner = schema instanceof z.ZodPrefault || schema instanceof z.ZodOptional ? schema.unwrap() : schema;
  if (!(inner instanceof z.ZodObject)) return [[prefix, schema]];
  return Object.entries(inner.shape).flatMap(([name, child]) => leaves(child, prefix ? `${prefix}.${name}` : name));
}

/** Text from the environment or the command line, as the first reading that the setting takes. */
function fromText(schema: z.ZodType, text: string): unknown {
  const document = YAML.parseDocument(text);
  const structured: unknown = document.errors.length > 0 ? text : document.toJS();
  const list = text === "" ? [] : text.split(",").map((item) => item.trim());
  // Where none fits, the error should be about the reading that was meant.
  const meant = schema.safeParse([]).success && !Array.isArray(structured) ? list : (structured ?? text);
  return [text, structured, list].find((reading) => schema.safeParse(reading).success) ?? meant;
}

/** A database's or mail server's URL with its password hidden. Any other value stays as it is. */
function withoutPassword(value: unknown): unknown {
  if (typeof value !== "string" || !/^(postgres(ql)?|smtps?):/i.test(value) || !URL.canParse(value)) return value;
  const url = new URL(value);
  if (!url.password && !url.searchParams.has("password")) return value;
  url.searchParams.delete("password");
  url.password = "***";
  return url.href;
}

function refuseSecrets(dir: string, tree: unknown, prefix = ""): void {
  if (typeof tree !== "object" || tree === null) return;
  for (const [name, value] of Object.entries(tree)) {
    if (secretKey.test(name) && !secretIn(String(value))) {
      const remedy = "Move it to secrets.yaml (mode 0600), a HUBWARD_SECRET_* variable or a systemd credential.";
      throw badSettings(dir, `${prefix}${name} is a secret, which this file must not hold`, remedy);
    }
    if (withoutPassword(value) !== value) {
      const remedy = `Take it out of the URL, and give it as the secret ${prefix.replace(".", "_")}password.`;
      throw badSettings(dir, `${prefix}${name} holds a password`, remedy);
    }
    refuseSecrets(dir, value, `${prefix}${name}.`);
  }
}

function check<T>(dir: string, schema: z.ZodType<T>, document: YAML.Document, env: NodeJS.ProcessEnv): T {
  refuseSecrets(dir, document.toJS());
  for (const [key, leaf] of leaves(schema)) {
    const text = env[envName(key)];
    if (text === undefined) continue;
    const value = fromText(leaf, text);
    const remedy = "Correct or unset that variable.";
    parseOr(leaf, value, (problem) => new Fault("usage", "bad_config", `${envName(key)}: ${problem}`, remedy));
    document.setIn(key.split("."), value);
  }
  return parseOr(schema, document.toJS(), (problem) =>
    badSettings(dir, problem, "Correct that setting; docs/reference/settings.md lists them all."),
  );
}

/** The file's settings, with the environment's laid over them. */
export function loadSettings<T>(dir: string, schema: z.ZodType<T>, env: NodeJS.ProcessEnv): T {
  return check(dir, schema, readDocument(dir), env);
}

/** Every setting in force, defaults included, spelled as a user would write it. */
export function showSettings(dir: string, schema: z.ZodType, env: NodeJS.ProcessEnv): Tree {
  const document = readDocument(dir);
  check(dir, schema, document, env);
  for (const [key, leaf] of leaves(schema)) {
    const hasDefault = leaf instanceof z.ZodPrefault || leaf instanceof z.ZodDefault;
    if (hasDefault && !document.hasIn(key.split("."))) document.setIn(key.split("."), leaf.def.defaultValue);
  }
  return document.toJS({ reviver: (_, value) => withoutPassword(value) });
}

/** Changes one setting in the file, keeping its comments, and only if the result is valid. */
export async function changeSetting(
  disk: Disk,
  dir: string,
  schema: z.ZodType,
  key: string,
  text: string,
): Promise<unknown> {
  const name = key.slice(key.lastIndexOf(".") + 1);
  refuseSecrets(dir, { [name]: text }, key.slice(0, -name.length));
  const leaf = leaves(schema).find(([other]) => other === key)?.[1];
  if (!leaf) {
    const { suggestion } = await import("../text/suggest.js");
    const keys = leaves(schema).map(([other]) => other);
    const remedy = `${suggestion(key, keys)}docs/reference/settings.md lists them all.`;
    throw new Fault("usage", "bad_config", `There is no setting ${key}.`, remedy);
  }
  const document = readDocument(dir);
  const value = fromText(leaf, text);
  document.setIn(key.split("."), value);
  check(dir, schema, document.clone(), {});
  await writeDurably(disk, settingsFile(dir), document.toString());
  return value;
}
