import fs from "node:fs";
import { parseJsonOr } from "../../protocol/fault.js";
import { tagOf } from "../../protocol/notices.js";
import { keysIn, verifyRelease } from "../../protocol/release/keys.js";
import { deltaName, isSamePackage, misfit, type Release, upgradeOrder } from "../../protocol/release/release.js";
import { ticks } from "../../src/platform/system/clock.js";
import { writeDurably } from "../../src/platform/system/disk.js";
import type { SpokeNode } from "../node.js";
import type { Doing, Errand } from "../orders/errands/errand.js";
import type { Given } from "../orders/kind.js";
import { outcomeOf, type Places, type Request, refusal } from "./handover.js";
import { Installed } from "./installed.js";
import type { Inventory } from "./inventory.js";
import { needRoom } from "./package-file.js";
import type { Readiness } from "./readiness.js";
import { rebuild } from "./rebuild.js";

const pollMs = 1000;
const answerWithinMs = 1_800_000;

export const notPackaged = "The spoke is not the service of a Hubward .deb, so it cannot be upgraded from the hub.";

export const pinnedIn = ({ pinnedKeys }: Places): string[] =>
  fs.existsSync(pinnedKeys) ? keysIn(fs.readFileSync(pinnedKeys, "utf8")) : [];

function requestFor({ name, serial, text }: Given): Request {
  const { release } = parseJsonOr(upgradeOrder, text, (problem) => refusal(`The order is not an upgrade: ${problem}.`));
  return { release, attempt: tagOf(JSON.stringify([name, serial, release])) };
}

/**
 * Rebuilds the package and hands it to the installer, which checks all of it again. The installer then restarts the
 * daemon, so the outcome is mostly written by another process than the one that began.
 */
export class UpgradeErrand implements Errand {
  readonly kind = "upgrade";
  readonly needs = "upgrade";
  #watch?: { attempt: string; stop: AbortController; done: Promise<void> };

  constructor(
    private readonly node: SpokeNode,
    private readonly places: Places,
    private readonly inventory: Inventory,
    private readonly readiness: Readiness,
  ) {}

  vet(order: Given): void {
    const request = requestFor(order);
    if (this.places.progress()?.attempt !== request.attempt) this.#judge(order, request);
  }

  async perform(order: Given, doing: Doing): Promise<void> {
    const request = requestFor(order);
    if (this.#watch?.attempt !== request.attempt) await this.close();
    if (await this.#settleIfOver(request, doing)) return;
    const file = this.places.daemons("request");
    if (!fs.existsSync(file) || !fs.readFileSync(file, "utf8").includes(request.attempt)) {
      const { release, installed } = this.#judge(order, request);
      if (isSamePackage(release, installed.id)) {
        return doing.settle({ outcome: "applied", detail: `It had ${release.version} already.` });
      }
      await this.#rebuild(release, installed, doing);
    }
    await this.readiness.note();
    // It is written each time, since systemd misses a change while the installer runs.
    await writeDurably(this.node.system.disk, file, JSON.stringify(request));
    const stop = new AbortController();
    this.#watch ??= { attempt: request.attempt, stop, done: this.#awaitAnswer(request, doing, stop.signal) };
  }

  async close(): Promise<void> {
    this.#watch?.stop.abort();
    await this.#watch?.done;
    this.#watch = undefined;
  }

  #judge({ files }: Given, request: Request): { release: Release; installed: Installed } {
    const installed = Installed.at(this.places.root);
    if (!installed) throw refusal(notPackaged);
    const release = verifyRelease(pinnedIn(this.places), request.release);
    if (isSamePackage(release, installed.id)) return { release, installed };
    const problem = misfit(release, installed.id);
    if (problem) throw refusal(problem);
    if (!files?.length) throw refusal("The order has no package, since the spoke could not take one at the time.");
    // The most that is on the disk at once: the new package, the old one, and what dpkg unpacks.
    needRoom(this.node.system.disk, this.node.dir, 3 * release.size);
    return { release, installed };
  }

  async #rebuild(release: Release, installed: Installed, { file, signal }: Doing): Promise<void> {
    const { disk } = this.node.system;
    await this.#withdraw();
    disk.makeFolder(this.places.daemons(), 0o700);
    try {
      if (await rebuild(disk, { delta: file(deltaName), installed, release }, this.places.daemons("package"), signal))
        return;
      const differs = await this.inventory.check(signal);
      if (differs.length === 0) throw refusal("The package is not the one that was signed.");
      const some = differs.slice(0, 3).map((start) => `/${start}`);
      throw refusal(
        `Installed files were changed or removed, such as ${some.join(", ")}. The next upgrade will bring them too.`,
      );
    } catch (error) {
      await this.#withdraw();
      throw error;
    }
  }

  /** A refusal comes with no restart. */
  async #awaitAnswer(request: Request, doing: Doing, signal: AbortSignal): Promise<void> {
    const { clock } = this.node.system;
    const deadline = clock.elapsed() + answerWithinMs;
    for await (const _ of ticks(clock, pollMs, signal)) {
      try {
        if (await this.#settleIfOver(request, doing)) return;
        if (clock.elapsed() < deadline || this.places.progress()?.attempt === request.attempt) continue;
        await this.#withdraw();
        const detail = "The installer did not answer. Is hubward-upgrade.path enabled on the device?";
        return await doing.settle({ outcome: "refused", detail });
      } catch (err) {
        return this.node.log.warn({ err }, "cannot report an upgrade's outcome yet");
      }
    }
  }

  async #settleIfOver({ attempt }: Request, doing: Doing): Promise<boolean> {
    const now = this.places.progress();
    const outcome = now?.attempt === attempt && outcomeOf(now);
    if (!outcome) return false;
    const { from, to, reason } = now;
    const detail = {
      applied: `Upgraded from ${from} to ${to}.`,
      reverted: `Went back from ${to} to ${from}. ${reason}`,
      refused: reason,
    };
    await this.#withdraw();
    await doing.settle({ outcome, detail: detail[outcome], result: to ? { from, to } : undefined });
    return true;
  }

  async #withdraw(): Promise<void> {
    for (const name of ["request", "package"] as const) await this.node.system.disk.remove(this.places.daemons(name));
  }
}
