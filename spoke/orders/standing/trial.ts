import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf } from "../../../protocol/fault.js";
import { Fact } from "../../../src/delivery/fact.js";
import type { LinkSettings, LinksSettings } from "../../../src/delivery/link/settings.js";
import type { Route, Ways } from "../../../src/delivery/uplink/route.js";
import { writtenSettings } from "../../../src/node/ordered-settings.js";
import { Wakeup } from "../../../src/platform/system/clock.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import type { SpokeNode } from "../../node.js";
import { runningOrder } from "../book.js";
import type { Running } from "../kind.js";
import type { Orders } from "../orders.js";
import type { SettingsOrders } from "./settings.js";

const provenRecord = z.object({
  /** The last settings orders that have passed their trial, and the ways that have worked since. */
  orders: z.array(runningOrder),
  ways: z.array(z.string()),
  /** The last orders by which the hub was reached, while they are on trial. */
  reached: z.array(runningOrder).optional(),
  /** Since when those in force have not reached it, and when earlier ones first did after a day of that. */
  silence: z.object({ since: z.number(), answered_at: z.number().optional() }).optional(),
});
type Proven = z.infer<typeof provenRecord>;
const provenFact = new Fact("settings_proven", provenRecord);

const lookEveryMs = 5000;
/** The waits between comparisons double from the first to the second, since each may cost bytes. */
const compareAfterMs = { first: 10_000, most: 3_600_000 };
/** From one opening of a window to the next, in which time every other has opened too. Some days lack an hour. */
const fullDayMs = 23 * 3_600_000;
const closedForMs = 60_000;
/** On a link that loses requests, fewer answers by the old settings alone would often be chance. */
const answersNeeded = 5;
const mostTurns = 12;

/** It will make no contact by itself for the rest of the month. */
const isShut = ({ channel: { link } }: Route): boolean =>
  link.spent?.period === "monthly" && !Number.isFinite(link.reserveHeartbeatMs);

const serialsOf = (all: Running[]): string => all.map(({ name, serial }) => `${name} ${serial}`).join();
const isSame = (some: Running[], others: Running[]): boolean => serialsOf(some) === serialsOf(others);

const linksOf = ({ links, sync }: LinksSettings): LinksSettings => ({ links, sync });

/**
 * Undoes settings that cut the spoke off. A link may just be down, so they are blamed only when the hub answers by the
 * old settings and not by the new, tried in turn. They are on trial until each new address has worked.
 */
export class Trial {
  readonly #mutex = new Mutex();
  readonly #wakeup: Wakeup;
  #compareAt = 0;
  /** The links may still be those of the settings before. */
  #isChanging = false;
  #waitMs = compareAfterMs.first;

  private constructor(
    private readonly node: SpokeNode,
    private readonly orders: Orders,
    private readonly settings: SettingsOrders,
    private proven: Proven,
  ) {
    this.#wakeup = new Wakeup(node.system.clock);
    settings.around = async (change) => {
      // The contact that brought the next order may be the first by the settings that it replaces.
      await this.#isProven();
      await this.#note({ ...this.proven, silence: undefined });
      this.#isChanging = true;
      await change().finally(() => {
        this.#isChanging = false;
      });
      [this.#compareAt, this.#waitMs] = [0, compareAfterMs.first];
      this.#wakeup.wake();
    };
  }

  static async open(node: SpokeNode, orders: Orders, settings: SettingsOrders): Promise<Trial> {
    return new Trial(node, orders, settings, (await provenFact.read(node.db)) ?? { orders: [], ways: [] });
  }

  run(signal: AbortSignal): Promise<void> {
    const loop = { job: "try the hub's settings", everyMs: lookEveryMs, wakeup: this.#wakeup };
    return this.node.loops.repeat(loop, signal, async () => ((await this.judge(signal)) ? lookEveryMs : Infinity));
  }

  /** Returns whether the trial goes on. `isAsked` compares now, whenever that was last done. */
  judge(signal: AbortSignal, isAsked = false): Promise<boolean> {
    return this.#mutex.run(async () => {
      const { uplink, system } = this.node;
      const { inForce } = this.settings;
      if (this.#isChanging) return true;
      if (!uplink.settings.enabled || (await this.#isProven())) return false;
      const { orders, reached, silence } = this.proven;
      const routed = await uplink.routed();
      const open = routed.filter((route) => !route.channel.link.hold() && !isShut(route));
      const isFailing =
        open.length > 0 ? open.every(({ failures }) => failures > 0) : silence !== undefined && routed.every(isShut);
      // Old and new may never be open at one time, and then only days of silence tell.
      const now = system.clock.now();
      const isOverdue = silence !== undefined && now - (silence.answered_at ?? silence.since) > fullDayMs;
      if (!(isFailing || isOverdue) || (!isAsked && system.clock.elapsed() < this.#compareAt)) return true;
      const earlier = await this.#answering(reached && silence ? [reached, orders] : [orders], signal);
      if (!earlier) return true;
      if (silence && !isFailing && silence.answered_at === undefined) {
        await this.#note({ ...this.proven, silence: { ...silence, answered_at: now } });
        return true;
      }
      const why = await this.#failureBeside(earlier, signal);
      if (why !== undefined && !signal.aborted && inForce === this.settings.inForce) {
        await this.#revert(inForce, earlier, isFailing ? why : "They have not reached it for two days.");
      }
      return true;
    });
  }

  /** The first of these sets of orders by which the hub answers now. */
  async #answering(candidates: Running[][], signal: AbortSignal): Promise<Running[] | undefined> {
    const { uplink, system } = this.node;
    const all = await Promise.all(candidates.map((orders) => uplink.waysBy(this.settings.with(orders))));
    // A look that cost nothing must not lengthen the wait, or a short window would be missed.
    const isOpen = all.some(({ links }) => links.named.some((link) => !link.hold()));
    this.#compareAt = system.clock.elapsed() + (isOpen ? this.#waitMs : closedForMs);
    if (isOpen) this.#waitMs = Math.min(compareAfterMs.most, this.#waitMs * 2);
    for (const [at, ways] of all.entries())
      if ((await this.#failureOf(ways, signal)) === undefined) return candidates[at];
    return undefined;
  }

  /** Why the hub never answers by the settings in force, while it goes on answering by `earlier`. */
  async #failureBeside(earlier: Running[], signal: AbortSignal): Promise<string | undefined> {
    const { uplink } = this.node;
    const ways = await uplink.waysBy(this.settings.with(earlier));
    for (let [turn, answers] = [0, 1]; turn < mostTurns; turn++) {
      const why = await this.#failureOf(uplink, signal);
      if (why === undefined || answers === answersNeeded) return why;
      if ((await this.#failureOf(ways, signal)) === undefined) answers++;
    }
    return undefined;
  }

  async #note(proven: Proven): Promise<void> {
    const isNew = JSON.stringify(proven) !== JSON.stringify(this.proven);
    this.proven = proven;
    if (isNew) await provenFact.write(this.node.db, proven);
  }

  /** Notes which ways have worked, and ends the trial once all the new ones have. */
  async #isProven(): Promise<boolean> {
    const { uplink, delivery, system } = this.node;
    const { inForce } = this.settings;
    // Once later settings have reached the hub, those before may be the ones that no longer do.
    const hasMovedOn = this.proven.reached !== undefined;
    if (!hasMovedOn && isSame(inForce, this.proven.orders)) {
      await this.#note({ orders: this.proven.orders, ways: [] });
      return true;
    }
    const [before, now] = [linksOf(this.settings.with(this.proven.orders)), linksOf(this.settings.with(inForce))];
    const wayOf = ({ url = delivery.identity.hub.url, interface: name = "" }: Partial<LinkSettings>): string =>
      `${url} ${name}`;
    const worked = uplink.routes
      .filter((route) => route.channel.hasWorked && !isShut(route))
      .map(({ channel }) => wayOf(channel.link.policy));
    const ways = [...new Set([...this.proven.ways, ...worked])];
    const waysIn = ({ links }: LinksSettings): string[] => (links.length > 0 ? links : [{}]).map(wayOf);
    const isKnown = (way: string): boolean => ways.includes(way) || waysIn(before).includes(way);
    const isProven =
      (!hasMovedOn && isDeepStrictEqual(before, now)) || (worked.length > 0 && waysIn(now).every(isKnown));
    const reached = worked.length > 0 ? inForce : this.proven.reached;
    const silence =
      reached && isSame(reached, inForce) ? undefined : (this.proven.silence ?? { since: system.clock.now() });
    await this.#note(isProven ? { orders: inForce, ways: [] } : { orders: this.proven.orders, ways, reached, silence });
    return isProven;
  }

  /** Why the hub answers by none of these, unless it does. */
  async #failureOf(
    { links, routes }: Pick<Ways, "links" | "routes">,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const routed = await links.routed();
    let why = "";
    for (const route of routes.filter(({ channel }) => routed.includes(channel.link))) {
      const { link } = route.channel;
      const hold = isShut(route) ? `Link ${link.name} has used its monthly budget.` : link.hold()?.message;
      why = hold ?? (await this.node.uplink.sender.probe(route.channel, signal).then(() => "", messageOf));
      if (why === "") return undefined;
    }
    return why;
  }

  async #revert(inForce: Running[], before: Running[], why: string): Promise<void> {
    const message = `These settings cut the spoke off from its hub, so it has gone back to the earlier ones. ${why}`;
    const setsLinks = (order: Running | undefined): boolean =>
      order !== undefined && writtenSettings(order.text).some(([key]) => /^(links|sync)\b/.test(key));
    for (const name of new Set([...inForce, ...before].map((one) => one.name))) {
      const [now, earlier] = [inForce, before].map((all) => all.find((one) => one.name === name));
      if (now?.serial === earlier?.serial || ![now, earlier].some(setsLinks)) continue;
      await this.orders.revert(name, now, earlier, message);
    }
  }
}
