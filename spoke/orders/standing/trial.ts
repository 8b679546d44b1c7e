import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf } from "../../../protocol/fault.js";
import { Fact } from "../../../src/delivery/fact.js";
import type { LinkSettings, LinksSettings } from "../../../src/delivery/link/settings.js";
import type { Route, Ways } from "../../../src/delivery/uplink/route.js";
import { Wakeup } from "../../../src/platform/system/clock.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import type { SpokeNode } from "../../node.js";
import { runningOrder } from "../book.js";
import type { Running } from "../kind.js";
import type { Orders } from "../orders.js";
import type { SettingsOrders } from "./settings.js";

/** The last settings orders that are known to reach the hub, and the ways that have worked since. */
const provenFact = new Fact("settings_proven", z.object({ orders: z.array(runningOrder), ways: z.array(z.string()) }));
type Proven = { orders: Running[]; ways: string[] };

const lookEveryMs = 5000;
/** The waits between comparisons double from the first to the second, since each may cost bytes. */
const compareAfterMs = { first: 10_000, most: 3_600_000 };

const linksOf = ({ links, sync }: LinksSettings): LinksSettings => ({ links, sync });

/**
 * Undoes settings that cut the spoke off. A link may just be down, so they are blamed only when the hub answers by the
 * old settings and not by the new, tried before and after. They are on trial until each new address has worked.
 */
export class Trial {
  readonly #mutex = new Mutex();
  readonly #wakeup: Wakeup;
  #compareAt = 0;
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
      await change();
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
      if (!uplink.settings.enabled || (await this.#isProven())) return false;
      const hasWorked = uplink.routes.some(({ channel }) => channel.hasWorked);
      const routed = await uplink.routed();
      const open = routed.filter(({ channel }) => !channel.link.hold());
      // A window opens again within a day, and so does a daily budget.
      const isShut = ({ channel: { link } }: Route): boolean =>
        link.hold()?.reason === "budget" && link.spent?.period === "monthly";
      const isFailing =
        open.length > 0 ? open.every(({ failures }) => failures > 0) : !hasWorked && routed.every(isShut);
      if (!isFailing || (!isAsked && system.clock.elapsed() < this.#compareAt)) return true;
      this.#compareAt = system.clock.elapsed() + this.#waitMs;
      this.#waitMs = Math.min(compareAfterMs.most, this.#waitMs * 2);
      const old = await uplink.waysBy(this.settings.with(this.proven.orders));
      if ((await this.#failureOf(old, signal)) !== undefined) return true;
      const why = await this.#failureOf(uplink, signal);
      if (why !== undefined && !signal.aborted && inForce === this.settings.inForce) await this.#revert(inForce, why);
      return true;
    });
  }

  /** Notes which ways have worked, and ends the trial once all the new ones have. */
  async #isProven(): Promise<boolean> {
    const { uplink, delivery } = this.node;
    const { inForce } = this.settings;
    if (isDeepStrictEqual(inForce, this.proven.orders)) return true;
    const [before, now] = [linksOf(this.settings.with(this.proven.orders)), linksOf(this.settings.with(inForce))];
    const wayOf = ({ url = delivery.identity.hub.url, interface: name = "" }: Partial<LinkSettings>): string =>
      `${url} ${name}`;
    const worked = uplink.routes
      .filter(({ channel }) => channel.hasWorked)
      .map(({ channel }) => wayOf(channel.link.policy));
    const ways = [...new Set([...this.proven.ways, ...worked])];
    const waysIn = ({ links }: LinksSettings): string[] => (links.length > 0 ? links : [{}]).map(wayOf);
    const isKnown = (way: string): boolean => ways.includes(way) || waysIn(before).includes(way);
    const isProven = isDeepStrictEqual(before, now) || (worked.length > 0 && waysIn(now).every(isKnown));
    const proven = isProven ? { orders: inForce, ways: [] } : { ...this.proven, ways };
    if (!isDeepStrictEqual(proven, this.proven)) await provenFact.write(this.node.db, proven);
    this.proven = proven;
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
      const hold = route.channel.link.hold();
      why = hold?.message ?? (await this.node.uplink.sender.probe(route.channel, signal).then(() => "", messageOf));
      if (why === "") return undefined;
    }
    return why;
  }

  async #revert(inForce: Running[], why: string): Promise<void> {
    const message = `These settings cut the spoke off from its hub, so it has gone back to the earlier ones. ${why}`;
    const setsLinks = (order: Running | undefined): unknown => linksOf(this.settings.with(order ? [order] : []));
    for (const name of new Set([...inForce, ...this.proven.orders].map((one) => one.name))) {
      const [now, earlier] = [inForce, this.proven.orders].map((all) => all.find((one) => one.name === name));
      if (!isDeepStrictEqual(setsLinks(now), setsLinks(earlier))) await this.orders.revert(name, now, earlier, message);
    }
  }
}
