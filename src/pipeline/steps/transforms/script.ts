import fs from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { sha256 } from "../../../../protocol/crypto.js";
import { Fault, messageOf } from "../../../../protocol/fault.js";
import type { Check } from "../../../platform/service.js";
import type { Batch } from "../../../table/batch.js";
import { Reasons } from "../../../table/convert.js";
import type { Type } from "../../../table/types.js";
import type { Step, StepContext } from "../../step.js";
import { batchOfObjects, objectsOf, type Row } from "./objects.js";

type Result = Row | Iterable<Row> | null | undefined;

interface Helpers {
  options: Record<string, unknown>;
  state: Record<string, unknown>;
  reject(row: Row, reason: string): void;
  log(message: unknown): void;
}

interface Script {
  default?(rows: Row[], helpers: Helpers): Result | Promise<Result>;
  row?(row: Row, helpers: Helpers): Result | Promise<Result>;
}

/** The error's message, with its place in the script where the stack has one. */
function describe(error: unknown, file: string): string {
  const line =
    error instanceof Error ? error.stack?.split(path.basename(file))[1]?.match(/^[^:\n]*:(\d+)/)?.[1] : undefined;
  return `${path.basename(file)}${line ? `:${line}` : ""}: ${messageOf(error)}`;
}

function rowsOf(result: Result): Row[] {
  const rows =
    result === null || result === undefined
      ? []
      : typeof result === "object" && Symbol.iterator in result
        ? [...result]
        : [result];
  if (rows.every((row) => typeof row === "object" && row !== null && !Array.isArray(row))) return rows;
  throw new Error("it must return an object, a list of objects or nothing");
}

async function load(file: string): Promise<{ script: Script; digest: string }> {
  const digest = sha256(fs.readFileSync(file));
  const script: Script = await import(`${pathToFileURL(file).href}?${digest}`);
  if (typeof (script.row ?? script.default) === "function") return { script, digest };
  throw new Error("it exports neither a default function nor `row`");
}

const nameIt = "Name a JavaScript module (.mjs), by its path from the node's directory.";

export function doctor({ file: name }: { file: string }, dir: string): Promise<Check[]> {
  const [file, subject] = [path.resolve(dir, name), `script ${path.basename(name)}`];
  return load(file).then(
    () => [{ subject, ok: true, message: "It loads." }],
    (error: unknown) => [{ subject, ok: false, message: describe(error, file), remedy: nameIt }],
  );
}

export async function open(
  { file: name, options = {} }: { file: string; options?: Record<string, unknown> },
  context: StepContext,
): Promise<Step> {
  const file = path.resolve(context.run.dir, name);
  const failed = (error: unknown, remedy = "Correct the script; nothing of this batch was stored."): Fault =>
    new Fault("usage", "script_failed", describe(error, file), remedy);
  const { script, digest } = await load(file).catch((error: unknown) => Promise.reject(failed(error, nameIt)));
  const state = context.state.get<Helpers["state"]>("script") ?? {};
  const types = new Map(context.state.get<[string, Type][]>("types"));
  let used = false;

  async function push(batch: Batch): Promise<void> {
    used = true;
    const rows = objectsOf(batch);
    const places = new Map(rows.map((row, index) => [row, index]));
    const reasons = new Reasons();
    const helpers: Helpers = {
      options,
      state,
      log: (message) => context.log("info", String(message)),
      reject(row, reason) {
        const place = places.get(row);
        if (place === undefined) throw new Error("reject takes one of the rows that the script was given");
        reasons.add(place, String(reason));
      },
    };
    let made: Batch;
    try {
      const results: Row[][] = script.row ? [] : [rowsOf(await script.default?.(rows, helpers))];
      for (const row of script.row ? rows : []) {
        try {
          results.push(rowsOf(await script.row?.(row, helpers)));
        } catch (error) {
          helpers.reject(row, describe(error, file));
        }
      }
      made = batchOfObjects(
        results.flat().filter((row) => !reasons.has(places.get(row) ?? -1)),
        batch,
        types,
      );
    } catch (error) {
      throw failed(error);
    }
    context.reject(batch, reasons);
    await context.emit(made);
  }

  return {
    push,
    async save() {
      if (!used) return;
      context.covered(`script ${name} sha256:${digest}`);
      context.state.set("script", state);
      context.state.set("types", [...types]);
    },
  };
}
