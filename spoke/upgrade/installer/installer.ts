import fs from "node:fs";
import path from "node:path";
import { messageOf } from "../../../protocol/fault.js";
import { plainPackage } from "../../../protocol/release/contents.js";
import { realClock } from "../../../src/platform/system/clock.js";
import { realDisk, writeDurably } from "../../../src/platform/system/disk.js";
import { formatDuration, printable } from "../../../src/platform/text/format.js";
import {
  longestReason,
  outcomeOf,
  type Places,
  type Progress,
  type Request,
  refusal,
  request,
  type Word,
  word,
} from "../handover.js";
import { Installed } from "../installed.js";
import { needRoom, writePackage } from "../package-file.js";
import { readNote, takeIn } from "./intake.js";
import type { Machine } from "./machine.js";
import { dropSpare, makeSpare } from "./spare.js";

const pollMs = 100;
const mostInterruptions = 2;
const mostRestarts = 3;

export interface InstallerOptions {
  places: Places;
  machine: Machine;
  /** How long the new version has to become ready. */
  readyWithinMs: number;
  log(line: string): void;
}

/** Root's part of an upgrade. Each phase is on the disk before it starts, and can be run again from its start. */
export class Installer {
  private readonly places: Places;
  private readonly machine: Machine;

  constructor(private readonly options: InstallerOptions) {
    this.places = options.places;
    this.machine = options.machine;
  }

  /** Finishes an upgrade that was cut off, or does the one that is asked for. If it throws, run it again. */
  async run(): Promise<void> {
    let now = this.places.progress();
    if (now && !outcomeOf(now)) now = await this.#record(this.#resumed(now));
    else {
      const asked = readNote(this.places, "request", request);
      if (asked && asked.attempt !== now?.attempt) now = await this.#record(await this.#prepare(asked));
    }
    while (now && !outcomeOf(now)) now = await this.#record({ ...now, ...(await this.#do(now)) });
    await this.#tidy();
  }

  #resumed(now: Progress): Progress {
    if (now.phase === "reverting") return now;
    const interruptions = (now.interruptions ?? 0) + 1;
    if (interruptions <= mostInterruptions) return { ...now, interruptions };
    const reason = `It was cut off ${interruptions} times, by power cuts or restarts.`;
    return { ...now, reason, phase: now.phase === "keeping" ? "refused" : "reverting" };
  }

  /** All that can be done while the spoke still runs. */
  async #prepare(asked: Request): Promise<Progress> {
    const { places } = this;
    const { attempt } = asked;
    for (const changed of realDisk.makeFolder(places.installers())) await realDisk.sync(changed);
    try {
      const installed = Installed.at(places.root);
      if (!installed) throw refusal("dpkg does not have Hubward's package as installed.");
      if (fs.existsSync(path.join(places.root, "var/lib/hubward-hub/hubward.yaml"))) {
        throw refusal("The machine also runs a hub, whose state could not be put back. Upgrade it by hand.");
      }
      const release = await takeIn(places, asked, installed);
      await writePackage(realDisk, places.installers("old.deb"), plainPackage(installed.contents()));
      await makeSpare(places.root);
      return { attempt, phase: "keeping", from: installed.id.version, to: release.version };
    } catch (error) {
      // There must be room to say so.
      await this.#tidy();
      return { attempt, phase: "refused", reason: messageOf(error) };
    }
  }

  async #do(now: Progress): Promise<Partial<Progress>> {
    const { places, machine } = this;
    if (now.phase === "reverting") {
      await machine.stopSpoke();
      await realDisk.remove(places.installers("new.deb"));
      await machine.install(places.installers("old.deb"));
      // It waits at its gate for the outcome. The other way round, a crash here would leave it stopped.
      await machine.startSpoke();
      return { phase: "reverted" };
    }
    try {
      await machine.stopSpoke();
      if (now.phase === "installing") {
        await machine.install(places.installers("new.deb"));
        return { phase: "trial" };
      }
      await machine.startSpoke();
      await this.#hear(now.attempt, now.phase === "keeping" ? "keeping" : "trial");
      if (now.phase === "trial") return { phase: "applied" };
      // dpkg unpacks all of it before it removes anything.
      needRoom(realDisk, path.join(places.root, "usr/lib"), fs.statSync(places.installers("new.deb")).size);
      return { phase: "installing" };
    } catch (error) {
      if (now.phase !== "keeping") return { phase: "reverting", reason: messageOf(error) };
      await machine.startSpoke();
      return { phase: "refused", reason: messageOf(error) };
    }
  }

  /** Throws unless the daemon says in time that it has done its part of this phase. */
  async #hear(attempt: string, phase: Word["phase"]): Promise<void> {
    const { readyWithinMs } = this.options;
    const failed = phase === "trial" ? "The new version was not ready" : "The state was not kept";
    const deadline = realClock.elapsed() + readyWithinMs;
    let fewest = Number.POSITIVE_INFINITY;
    for (let turn = 0; realClock.elapsed() < deadline; turn++, await realClock.sleep(pollMs)) {
      const said = readNote(this.places, "word", word);
      if (said?.attempt === attempt && said.phase === phase) {
        if (said.problem === undefined) return;
        throw new Error(`${failed}: ${said.problem}`);
      }
      if (turn % 20 > 0) continue;
      const restarts = await this.machine.restarts();
      fewest = Math.min(fewest, restarts);
      if (restarts - fewest >= mostRestarts) throw new Error(`${failed}: the daemon crashed ${mostRestarts} times.`);
    }
    throw new Error(`${failed} within ${formatDuration(readyWithinMs)}.`);
  }

  async #record(given: Progress): Promise<Progress> {
    const next = { ...given, reason: given.reason && printable(given.reason).slice(0, longestReason) };
    await writeDurably(realDisk, this.places.installers("progress"), JSON.stringify(next), 0o644);
    this.options.log([next.phase, next.to && `${next.from} to ${next.to}`, next.reason].filter(Boolean).join(": "));
    return next;
  }

  async #tidy(): Promise<void> {
    for (const name of ["new.deb", "old.deb"] as const) await realDisk.remove(this.places.installers(name));
    await dropSpare(this.places.root);
  }
}
