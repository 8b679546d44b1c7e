import fs from "node:fs";
import type { Command } from "commander";
import { Fault, messageOf } from "../../../protocol/fault.js";
import type { RunRecord } from "../../../protocol/ledger.js";
import { action, actionOn, type Cli } from "../../../src/cli/cli.js";
import { hashFile } from "../../../src/platform/system/hash-file.js";
import { type Cell, formatBytes, isoTime, plural, printable, table } from "../../../src/platform/text/format.js";
import type { Conflict } from "./conflicts.js";
import type { Retracted } from "./retract.js";
import type { Trace } from "./trace.js";

type Fact = [name: string, value: Cell];

const facts = (all: Fact[]): string =>
  all
    .flatMap(([name, value]) =>
      value === null || value === undefined ? [] : `${name.padEnd(10)}${printable(`${value}`)}`,
    )
    .join("\n");

function runFacts(run: RunRecord | { id: string } | null | undefined): Fact[] {
  if (!run || !("pipeline" in run)) return [["run", run?.id]];
  return [
    ["run", `${run.id}, ${run.status}, started ${isoTime(run.started_at)}`],
    ["pipeline", `${run.pipeline}, version ${run.digest}`],
    ...run.sources.map(
      ({ source, from, to }): Fact => ["source", `${source}${from ? ` from ${from}` : ""}${to ? ` to ${to}` : ""}`],
    ),
  ];
}

async function trace(cli: Cli, artifact: string, options: { proof?: string }): Promise<void> {
  const query = new URLSearchParams({ artifact });
  const found = await cli.call<Trace>("GET", `/api/v1/trace?${query}`);
  if (options.proof)
    await opening(
      options.proof,
      fs.promises.writeFile(
        options.proof,
        `${JSON.stringify(await cli.call("GET", `/api/v1/proof?${query}`), null, 2)}\n`,
      ),
    );
  const { ledger, receipt, rows } = found;
  const text = facts([
    ["artifact", found.artifact],
    [
      "content",
      `${formatBytes(found.size)}${rows === null ? "" : `, ${plural(rows, "row")}`}, SHA-256 ${found.sha256}`,
    ],
    ["state", `${found.state}${found.retraction ? `: ${found.retraction}` : ""}`],
    ["erased", found.erased_rows && plural(found.erased_rows, "row")],
    ["file", found.location],
    ["merged in", found.merged_into],
    ...runFacts(found.run),
    ["ledger", ledger && `entry ${ledger.seq} of epoch ${ledger.epoch}, written ${ledger.declared_at}`],
    ["spoke key", ledger?.key_fingerprint],
    ["route", `${found.route}, received ${found.received_at}`],
    ["receipt", receipt && `signed by ${receipt.hub}, key ${receipt.key_fingerprint}`],
    ["proof", options.proof],
  ]);
  cli.print(found, text);
}

function opening<T>(file: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw new Fault("usage", "bad_path", `${file} cannot be used: ${messageOf(error)}`, "Check the path.");
  });
}

async function checkProof(cli: Cli, file: string, options: { fingerprint: string; file?: string }): Promise<void> {
  const { badProof, checkProof } = await import("./proof.js");
  const proven = checkProof(await opening(file, fs.promises.readFile(file, "utf8")), options.fingerprint);
  const { path, sha256 } = proven.artifact;
  if (options.file && (await opening(options.file, hashFile(options.file))).sha256 !== sha256) {
    throw badProof(`it is not about the content of ${options.file}`);
  }
  const text = facts([
    ["artifact", `${proven.spoke}/${path}`],
    ["content", `SHA-256 ${sha256}${options.file ? `, which ${options.file} has` : ""}`],
    ...runFacts(proven.run),
    ["receipt", `signed ${isoTime(proven.receipt_time)} by ${proven.hub}, key ${proven.hub_fingerprint}`],
  ]);
  cli.print({ valid: true, ...proven }, `${text}\nThe proof is valid.`);
}

async function retract(cli: Cli, target: string, options: { reason?: string; undo?: boolean }): Promise<void> {
  const result = await cli.call<Retracted>("POST", "/api/v1/retract", { target, ...options });
  const what = `${plural(result.rows, "row")} in ${plural(result.artifacts, "artifact")}`;
  const kept = result.reruns ? ` Rerun ${result.reruns.join(", ")} still hides the rest: see \`hubward reruns\`.` : "";
  cli.print(result, result.retracted ? `Hid ${what}. --undo shows them again.` : `Queries see ${what} again.${kept}`);
}

function conflictTable(conflicts: Conflict[]): string {
  const rows = conflicts.flatMap(({ artifact, copies }) =>
    copies.map((copy, at) => [
      at === 0 ? artifact : "",
      copy.sha256.slice(0, 12),
      copy.state,
      copy.size,
      copy.received_at,
      copy.location,
    ]),
  );
  return table(["artifact", "copy", "state", "bytes", "received", "file"], rows, "No conflicts.");
}

async function listConflicts(cli: Cli, { all = false }: { all?: boolean }): Promise<void> {
  const list = await cli.call<{ conflicts: Conflict[] }>("GET", `/api/v1/conflicts?all=${all}`);
  cli.print(list, conflictTable(list.conflicts));
}

async function resolve(cli: Cli, artifact: string, { keep }: { keep: string }): Promise<void> {
  const conflict = await cli.call<Conflict>("POST", "/api/v1/conflicts/resolve", { artifact, keep });
  cli.print(conflict, conflictTable([conflict]));
}

export function addProvenanceCommands(program: Command): void {
  program
    .command("trace <artifact>")
    .description("show the run, source, route and receipt behind a row's _artifact")
    .option("--proof <file>", "also write a proof that can be checked offline")
    .action(actionOn("hub", trace));
  program
    .command("check-proof <proof>")
    .description("check a proof from `trace`, on any machine")
    .requiredOption("--fingerprint <hex>", "the spoke's key fingerprint")
    .option("--file <path>", "also check that this file is the artifact")
    .action(action(checkProof));
  program
    .command("retract <artifact-or-run>")
    .description("hide the rows of an artifact or a run")
    .option("--reason <text>", "why, for the record")
    .option("--undo", "show them again")
    .action(actionOn("hub", retract));
  const conflicts = program.command("conflicts").description("settle paths that came with more than one content");
  conflicts
    .command("list")
    .description("list open conflicts")
    .option("--all", "and settled ones")
    .action(actionOn("hub", listConflicts));
  conflicts
    .command("resolve <artifact>")
    .description("pick the copy that the tables use; the others stay on disk")
    .requiredOption("--keep <copy>", "held, latest, or the start of a copy's hash")
    .action(actionOn("hub", resolve));
}
