import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { faultBody } from "../../../protocol/fault-body.js";
import { priorities } from "../../../protocol/names.js";
import { ticks, Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { jitter } from "../../platform/system/system.js";
import type { Delivery } from "../delivery.js";
import { Fact } from "../fact.js";
import { linkChanged } from "../link/channel.js";
import type { LinkHold } from "../link/link.js";
import type { Links } from "../link/links.js";
import type { Meter } from "../link/meter.js";
import type { LinksSettings } from "../link/settings.js";
import { ArcSender } from "./arc-sender.js";
import { CostReport } from "./cost-report.js";
import { HubClient, retryCodes } from "./hub-client.js";
import { Pacer } from "./pacer.js";
import { PackSender } from "./pack-sender.js";
import { heartbeatAt, openWays, type Route, type Ways } from "./route.js";
import type { Sender } from "./sender.js";

const health = z.object({ last_contact_at: z.number().optional(), fault: faultBody.optional() });
const healthFact = new Fact("uplink_health", health);

const routeCheckMs = 5000;
/** Refused credentials rarely mend by themselves, and each try costs bytes. */
const refusedBackoff = { firstMs: 5000, mostMs: 3_600_000 };
const triesWithoutProgress = 3;
const longestPoliteWaitMs = 60_000;
const stillConnectedMs = 3000;
/** How long a little data waits for the rest of a `sync` to be gathered. */
const waitForFeedingMs = 10_000;
const saveHealthEveryMs = 600_000;

/** Keeps the outbox flowing over the best link there is. */
export class Uplink {
  /** The link that a pass is using. */
  active?: Route;
  health: z.infer<typeof health> = {};
  readonly #mutex = new Mutex();
  readonly pacer: Pacer;
  #advancesAtFailure = 0;
  #healthSavedAt = Number.NEGATIVE_INFINITY;

  #isRunning = false;

  private constructor(
    private readonly delivery: Delivery,
    private readonly meters: Map<string, Meter>,
    private ways: Ways,
    readonly sender: Sender,
    readonly costs: CostReport,
  ) {
    this.pacer = new Pacer(delivery);
  }

  static async open(delivery: Delivery, settings: LinksSettings): Promise<Uplink> {
    const { node, identity } = delivery;
    const meters = new Map<string, Meter>();
    const ways = await openWays(delivery, settings, meters);
    const sender =
      identity.hub.protocol === "arc"
        ? new ArcSender(delivery)
        : new PackSender(delivery, await HubClient.open(delivery, settings.sync.compact));
    const uplink = new Uplink(delivery, meters, ways, sender, await CostReport.open(node, ways.links));
    uplink.health = (await healthFact.read(node.db)) ?? {};
    return uplink;
  }

  get settings(): LinksSettings["sync"] {
    return this.ways.settings.sync;
  }

  get links(): Links {
    return this.ways.links;
  }

  get routes(): Route[] {
    return this.ways.routes;
  }

  /** The ways that other settings would give. What they carry counts against the same budgets. */
  waysBy(settings: LinksSettings): Promise<Ways> {
    return openWays(this.delivery, settings, this.meters);
  }

  /** A pass that is under way ends before its next request. */
  async configure({ links, sync }: LinksSettings): Promise<void> {
    if (isDeepStrictEqual({ links, sync }, this.ways.settings)) return;
    const ways = await this.waysBy({ links, sync });
    if (this.#isRunning) await this.pacer.start(ways.routes);
    this.ways = ways;
    this.costs.links = ways.links;
    this.delivery.outbox.events.emit("work");
  }

  /** The links that the routing table offers now, best first. */
  async routed(): Promise<Route[]> {
    const links = await this.links.routed();
    return this.routes.filter(({ channel }) => links.includes(channel.link));
  }

  /** The link that data is expected to leave by: the best that is open and works, or else the best. */
  async likeliest(): Promise<Route | undefined> {
    const open = await this.#open();
    return this.active ?? open.find(({ failures }) => failures === 0) ?? open[0] ?? (await this.routed())[0];
  }

  /** For each of `priorities`, why policy holds its artifacts back now, if it does. */
  async holds(): Promise<(LinkHold | undefined)[]> {
    const route = await this.likeliest();
    return priorities.map((_, priority) => route?.channel.link.hold(priority));
  }

  /** Whether what is not urgent has to wait for a batch, a window or the end of an outage. */
  async isPaused(): Promise<boolean> {
    const route = await this.likeliest();
    return !!route && (route.failures > 1 || route.channel.link.isGathering || !route.channel.link.isInWindow());
  }

  /** The daemon's loop: at once when there is something to send, with jittered backoff when the link fails. */
  async run(signal: AbortSignal): Promise<void> {
    const { node, outbox } = this.delivery;
    const wakeup = new Wakeup(node.system.clock);
    outbox.events.on("work", () => wakeup.wake());
    this.#isRunning = true;
    await this.#mutex.run(() => this.pacer.start(this.routes));
    await node.loops.repeat({ job: "sync", everyMs: routeCheckMs, wakeup }, signal, () =>
      this.#mutex.run(() => this.#turn(signal)),
    );
  }

  /** Returns the wait until the next. */
  async #turn(signal: AbortSignal): Promise<number> {
    const { clock } = this.delivery.node.system;
    this.pacer.goBy(await this.likeliest());
    const route = (await this.#open()).find(({ retryAt }) => retryAt <= clock.elapsed());
    if (route) {
      const { link } = route.channel;
      await this.pacer.openBatch(route);
      const heartbeat = heartbeatAt(route) <= clock.elapsed() || (route.failures > 0 && !link.spent);
      const isDue = heartbeat || (await this.pacer.hasWork(link));
      const fault = isDue ? await this.#attempt(route, signal, heartbeat) : undefined;
      if (!fault) this.pacer.closeBatch(route);
    }
    await this.#tellCosts(signal);

    const open = await this.#open();
    const next = open.find(({ retryAt }) => retryAt <= clock.elapsed());
    if (next && next !== route) return 0;
    // Only the links down to the first that works need watching.
    const watched = open.slice(0, open.findIndex(({ failures }) => failures === 0) + 1 || undefined);
    const dueAt = (one: Route): number => {
      if (one.retryAt > clock.elapsed() || (one.failures > 0 && !one.channel.link.spent)) return one.retryAt;
      return one === next ? Math.min(heartbeatAt(one), one.batchAt ?? Infinity) : Infinity;
    };
    const isHeld = this.routes.some(({ channel: { link } }) => link.hold() || link.spent);
    const checkMs = this.links.dependOnRoute || isHeld ? routeCheckMs : Infinity;
    return Math.min(Math.min(...watched.map(dueAt)) - clock.elapsed(), checkMs);
  }

  /** Makes a contact for no other reason than that a budget has run out, or that the hub's bill is far out. */
  async #tellCosts(signal: AbortSignal): Promise<void> {
    const { costs, delivery } = this;
    if (delivery.identity.hub.protocol === "arc" || !(costs.hasSpentNews || costs.isBillWorthContact)) return;
    const now = delivery.node.system.clock.elapsed();
    const route = (await this.routed()).find(({ channel: { link }, failures, retryAt, calledAt = -Infinity }) => {
      if (!costs.hasSpentNews)
        return failures === 0 && now - calledAt < stillConnectedMs && !link.hold() && !link.spent;
      const state = failures > 0 ? "failing" : now - calledAt < stillConnectedMs ? "connected" : "idle";
      return (failures === 0 || retryAt <= now) && link.canAffordNews(state);
    });
    if (route && !signal.aborted) await this.#attempt(route, signal, true);
  }

  /**
   * Sends all that policy allows, including what `feeding` adds while it lasts, and goes on through failures for as
   * long as it makes progress. It throws the last failure otherwise.
   */
  drain(feeding: Promise<unknown>, signal: AbortSignal): Promise<void> {
    const { node, outbox } = this.delivery;
    const { clock } = node.system;
    const wakeup = new Wakeup(clock);
    const wake = (): void => wakeup.wake();
    let fed = false;
    const finish = (): void => {
      fed = true;
      wake();
    };
    feeding.then(finish, finish);
    outbox.events.on("work", wake);

    const work = async (): Promise<void> => {
      const { contacts } = this.sender.totals;
      for (const route of this.routes) route.failures = 0;
      const givenUp = new Map<Route, Fault>();
      const patientUntil = clock.elapsed() + waitForFeedingMs;
      for (;;) {
        signal.throwIfAborted();
        // Each time, since an order may have brought new links meanwhile.
        for (const { channel } of this.routes) channel.link.isGathering = false;
        const route = (await this.#open()).find((one) => !givenUp.has(one) || one.failures === 0);
        const failure = [...givenUp].find(([one]) => one.failures > 0)?.[1];
        if (!route && failure) throw failure;
        if (!route) return;
        const politeMs = route.notBefore - clock.elapsed();
        if (politeMs > longestPoliteWaitMs && this.health.fault) {
          givenUp.set(route, Fault.fromJSON(this.health.fault));
          route.failures++;
          continue;
        }
        if (politeMs > 0 || route.failures > 1) await clock.sleep(Math.max(politeMs, 500), signal);
        const last = fed;
        const { link } = route.channel;
        const heartbeat = last && this.sender.totals.contacts === contacts && Number.isFinite(link.reserveHeartbeatMs);
        // While more is coming, entries wait to go with it.
        const patientMs = patientUntil - clock.elapsed();
        const isDue = last || route.failures > 0 || (await this.pacer.isWorthEarlyRequest(link, patientMs > 0));
        const wasSpent = link.spent;
        const fault = isDue ? await this.#attempt(route, signal, heartbeat) : undefined;
        const tries = fault?.code === "link_stalled" ? triesWithoutProgress - 1 : triesWithoutProgress;
        if (fault && (!fault.retryable || route.failures >= tries)) givenUp.set(route, fault);
        if (fault || link.hold() || (link.spent && !wasSpent)) continue;
        if (last) return;
        await wakeup.wait(patientMs > 0 ? patientMs : Number.POSITIVE_INFINITY, signal);
      }
    };
    const workAndTell = async (): Promise<void> => {
      try {
        await work();
        await this.#tellCosts(signal);
      } finally {
        for (const route of this.routes) if (route.failures === 0) this.pacer.closeBatch(route);
      }
    };
    return this.#mutex.run(workAndTell).finally(() => {
      outbox.events.off("work", wake);
      // The daemon's loop has new times to go by.
      outbox.events.emit("work");
    });
  }

  async save(): Promise<void> {
    for (const meter of this.meters.values()) await meter.save();
    await healthFact.write(this.delivery.node.db, this.health);
  }

  /** The links that may be used now, best first. One that has only its reserve left comes last. */
  async #open(): Promise<Route[]> {
    const open = (await this.routed()).filter(({ channel }) => !channel.link.hold());
    return open.sort((a, b) => Number(!!a.channel.link.spent) - Number(!!b.channel.link.spent));
  }

  /** One pass over one link. Returns its failure, if it failed. */
  async #attempt(route: Route, outer: AbortSignal, heartbeat: boolean): Promise<Fault | undefined> {
    const { node } = this.delivery;
    const { channel } = route;
    const before = { ...this.sender.totals, code: this.health.fault?.code };
    const pass = new AbortController();
    const stop = (): void => pass.abort(new Fault("unavailable", linkChanged, "The pass was stopped.", ""));
    const checkRoute = async (): Promise<void> => {
      if (!(this.links.dependOnRoute ? await this.routed() : this.routes).includes(route)) stop();
      pass.signal.throwIfAborted();
    };
    outer.addEventListener("abort", stop);
    if (outer.aborted) stop();
    this.active = route;
    if (this.links.named.length > 1 || this.links.dependOnRoute) void this.#watchForBetter(route, pass.signal, stop);
    let fault: Fault | undefined;
    try {
      await this.costs.during(async () => {
        await this.sender.pass({
          channel,
          signal: pass.signal,
          heartbeat: heartbeat || route.failures > 0,
          checkRoute,
        });
        return this.sender.totals.contacts > before.contacts;
      });
    } catch (error) {
      fault = Fault.from(error);
    } finally {
      outer.removeEventListener("abort", stop);
      pass.abort();
      this.active = undefined;
    }

    const { contacts, advances } = this.sender.totals;
    const now = node.system.clock.elapsed();
    if (contacts > before.contacts) this.health.last_contact_at = node.system.clock.now();
    if (contacts > before.contacts || fault) {
      route.calledAt = now;
      route.hasDelivered = this.sender.totals.sent > before.sent;
    }
    if (fault?.code === linkChanged) return fault;
    if (fault) this.#backOff(route, fault);
    else if (contacts > before.contacts) {
      const wasDown = route.failures > 1;
      route.failures = 0;
      this.health.fault = undefined;
      if (wasDown) this.pacer.tellFollowers();
    }
    const hasChanged = this.health.fault?.code !== before.code;
    if (advances > before.advances || hasChanged) {
      if (fault)
        node.log.warn(
          { link: channel.link.name, code: fault.code, err: fault.kind === "internal" ? fault.cause : undefined },
          fault.message,
        );
      else node.log.info({ link: channel.link.name, artifacts: this.sender.totals.sent - before.sent }, "synced");
    }
    // A contact that changes nothing is seldom written down, and a heartbeat never, which spares the flash.
    if (hasChanged || (advances > before.advances && now - this.#healthSavedAt >= saveHealthEveryMs)) {
      this.#healthSavedAt = now;
      await this.save().catch((err: unknown) => node.log.error({ err }, "cannot save the link's health"));
    }
    return fault;
  }

  #backOff(route: Route, fault: Fault): void {
    const { system } = this.delivery.node;
    const { advances } = this.sender.totals;
    // An adjustment counts as progress, except the clock's twice running, which could go on for ever.
    const isRepeat = fault.code === retryCodes.clock && this.health.fault?.code === retryCodes.clock;
    const hasAdjusted = Object.values(retryCodes).includes(fault.code) && !isRepeat;
    route.failures = advances > this.#advancesAtFailure || hasAdjusted ? 1 : route.failures + 1;
    this.#advancesAtFailure = advances;
    this.health.fault = fault.toJSON();
    // On a metered link, tries that get nowhere come no faster in the end than its heartbeat.
    const { isMetered, policy } = route.channel.link;
    const heartbeatMs = policy.quietMs ? this.settings.heartbeat : policy.heartbeat;
    const mostMs = Math.max(this.settings.max_backoff, isMetered ? heartbeatMs : 0);
    const backoffMs = fault.retryable
      ? Math.min(mostMs, route.failures === 1 ? 0 : 250 * 2 ** route.failures)
      : Math.min(refusedBackoff.mostMs, refusedBackoff.firstMs * 2 ** (route.failures - 1));
    route.notBefore = system.clock.elapsed() + Number(fault.details.retry_after ?? 0) * 1000;
    route.retryAt = route.notBefore + jitter(system, backoffMs);
  }

  /** Stops a pass when its route has gone, or a link that is preferred answers again. */
  async #watchForBetter(current: Route, signal: AbortSignal, stop: () => void): Promise<void> {
    const { clock } = this.delivery.node.system;
    for await (const _ of ticks(clock, routeCheckMs, signal)) {
      const routed = await this.routed();
      if (!routed.includes(current)) return stop();
      for (const better of routed.slice(0, routed.indexOf(current))) {
        if (better.channel.link.hold() || better.channel.link.spent || better.retryAt > clock.elapsed()) continue;
        try {
          await this.sender.probe(better.channel, signal);
          better.failures = 0;
          return stop();
        } catch {
          better.retryAt = clock.elapsed() + jitter(this.delivery.node.system, this.settings.max_backoff);
        }
      }
    }
  }
}
