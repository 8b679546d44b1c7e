import fs from "node:fs";
import { Fault } from "../../../protocol/fault.js";
import { checkMachine, failure } from "../../node/checks/machine.js";
import { checkLines, type Examination } from "../../node/doctor.js";
import { settingsSchema } from "../../node/modules.js";
import type { Check } from "../../platform/service.js";
import { settingsFile } from "../../platform/settings/file.js";
import type { NodeSettings } from "../../platform/settings/node.js";
import { loadSettings } from "../../platform/settings/settings.js";
import { realSystem } from "../../platform/system/system.js";
import { plural, printable } from "../../platform/text/format.js";
import type { Cli } from "../cli.js";
import { becomeOwner } from "../directory.js";

/** Reads the file as it is now, which a running daemon has not done since it started. */
async function checkSettings(cli: Cli): Promise<{ check: Check; settings?: NodeSettings }> {
  try {
    const settings = loadSettings(cli.dir, settingsSchema(await cli.role()), process.env);
    const message = `${settingsFile(cli.dir)} is valid, for ${settings.role} ${settings.id}.`;
    return { check: { subject: "config", ok: true, message }, settings };
  } catch (error) {
    // There is no node to examine, or it is not this user's.
    if (Fault.from(error).code === "not_initialized" || !isOwner(cli.dir)) throw error;
    return { check: failure("config", error) };
  }
}

const isOwner = (dir: string): boolean => [0, fs.statSync(dir).uid].includes(process.getuid?.() ?? 0);

async function findings(cli: Cli): Promise<Check[]> {
  if (fs.existsSync(cli.dir)) becomeOwner(cli.dir);
  const { check: config, settings } = await checkSettings(cli);
  try {
    return [config, ...(await cli.call<Examination>("POST", "/api/v1/doctor")).checks];
  } catch (error) {
    if (!isOwner(cli.dir)) throw error;
    const checks = [config, ...checkMachine(cli.dir, realSystem, settings)];
    const { message, remedy } = failure("node", error);
    const isKnown = checks.some((check) => check.message === message);
    const unopened = "It cannot be opened, so its hub, pipelines and sources are not checked.";
    const why = isKnown ? { remedy: "Mend what is listed above, and run `doctor` again." } : { remedy };
    return [...checks, { subject: "node", ok: false, message: isKnown ? unopened : `${unopened} ${message}`, ...why }];
  }
}

export async function doctor(cli: Cli): Promise<void> {
  const checks = await findings(cli);
  const failed = checks.filter(({ ok }) => !ok).length;
  const lines = checks.flatMap(checkLines);
  cli.print({ ok: failed === 0, checks } satisfies Examination, lines.map(printable).join("\n"));
  if (failed === 0) return;
  cli.fail(new Fault("usage", "doctor_failed", `${plural(failed, "check")} failed.`, "Each has its remedy."));
}
