import { z } from "zod";
import { Fault, faultBody } from "../../../protocol/fault.js";
import { ticks, Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { jitter } from "../../platform/system/system.js";
import type { Delivery } from "../delivery.js";
import { Fact } from "../fact.js";
import { Channel, linkChanged } from "../link/channel.js";
import { Gauge } from "../link/gauge.js";
import { Links } from "../link/links.js";
import type { DeliverySettings } from "../link/settings.js";
import { ArcSender } from "./arc-sender.js";
import { HubClient, retryCodes } from "./hub-client.js";
import { PackSender } from "./pack-sender.js";
import type { Sender } from "./sender.js";

const health = z.object({ last_contact_at: z.number().optional(), fault: faultBody.optional() });
const healthFact = new Fact("uplink_health", health);

/** A link, and how it has been doing. Times are by the monotonic clock. */
export interface Route {
  channel: Channel;
  /** Failures in a row with no progress in between. */
  failures: number;
  retryAt: number;
  /** The end of a `Retry-After`, which even `sync` keeps to. */
  notBefore: number;
  heartbeatAt: number;
}

const routeCheckMs = 5000;
/** Refused credentials rarely mend by themselves, and each try costs bytes. */
const refusedBackoff = { firstMs: 5000, mostMs: 3_600_000 };
const triesWithoutProgress = 3;
const longestPoliteWaitMs = 60_000;

/** Keeps the outbox flowing over the best link there is. */
export class Uplink {
  /** The link that a pass is using. */
  active?: Route;
  health: z.infer<typeof health> = {};
  readonly #mutex = new Mutex();
  #advancesAtFailure = 0;

  private constructor(
    private readonly delivery: Delivery,
    readonly settings: DeliverySettings["sync"],
    readonly links: Links,
    readonly routes: Route[],
    readonly sender: Sender,
  ) {}

  static async open(delivery: Delivery, settings: DeliverySettings): Promise<Uplink> {
    const { node, identity } = delivery;
    const links = await Links.open(node, identity.hub.url, settings);
    const routes: Route[] = [];
    for (const link of [...links.named, links.unknown]) {
      const channel = new Channel(delivery, link, await Gauge.open(node, link), settings.sync.stall_timeout);
      routes.push({ channel, failures: 0, retryAt: 0, notBefore: 0, heartbeatAt: 0 });
    }
    const sender =
      identity.hub.protocol === "arc"
        ? new ArcSender(delivery)
        : new PackSender(delivery, await HubClient.open(delivery));
    const uplink = new Uplink(delivery, settings.sync, links, routes, sender);
    uplink.health = (await healthFact.read(node.db)) ?? {};
    return uplink;
  }

  /** The links that the routing table offers now, best first. */
  async routed(): Promise<Route[]> {
    const links = await this.links.routed();
    return this.routes.filter(({ channel }) => links.includes(channel.link));
  }

  /** The daemon's loop: at once when there is something new, with jittered backoff when the link fails. */
  async run(signal: AbortSignal): Promise<void> {
    const { node, outbox } = this.delivery;
    const { clock } = node.system;
    const wakeup = new Wakeup(clock);
    outbox.events.on("work", () => wakeup.wake());
    await node.loops.repeat({ job: "sync", everyMs: routeCheckMs, wakeup }, signal, () =>
      this.#mutex.run(async () => {
        const open = await this.#open();
        const route = open.find(({ retryAt }) => retryAt <= clock.elapsed());
        if (route) await this.#attempt(route, signal, route.heartbeatAt <= clock.elapsed());
        if (route && route.retryAt > clock.elapsed() && open.at(-1) !== route) return 0;
        // Only the links down to the first that works need watching.
        const watched = open.slice(0, open.findIndex(({ failures }) => failures === 0) + 1 || undefined);
        const dueAt = Math.min(
          ...watched.map((one) => (one.failures > 0 ? one.retryAt : Math.max(one.retryAt, one.heartbeatAt))),
        );
        const policyMayChange = this.links.dependOnRoute || this.routes.some(({ channel }) => channel.link.hold());
        return Math.min(dueAt - clock.elapsed(), policyMayChange ? routeCheckMs : Number.POSITIVE_INFINITY);
      }),
    );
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
      for (;;) {
        signal.throwIfAborted();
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
        const fault = await this.#attempt(route, signal, last && this.sender.totals.contacts === contacts);
        const tries = fault?.code === "link_stalled" ? triesWithoutProgress - 1 : triesWithoutProgress;
        if (fault && (!fault.retryable || route.failures >= tries)) givenUp.set(route, fault);
        if (fault || route.channel.link.hold()) continue;
        if (last) return;
        await wakeup.wait(Number.POSITIVE_INFINITY, signal);
      }
    };
    return this.#mutex.run(work).finally(() => {
      outbox.events.off("work", wake);
      // The daemon's loop has new times to go by.
      outbox.events.emit("work");
    });
  }

  saveHealth(): Promise<void> {
    return healthFact.write(this.delivery.node.db, this.health);
  }

  async #open(): Promise<Route[]> {
    return (await this.routed()).filter(({ channel }) => !channel.link.hold());
  }

  /** One pass over one link. Returns its failure, if it failed. */
  async #attempt(route: Route, outer: AbortSignal, heartbeat: boolean): Promise<Fault | undefined> {
    const { node } = this.delivery;
    const { channel } = route;
    const before = { ...this.sender.totals, code: this.health.fault?.code };
    const pass = new AbortController();
    const stop = (): void => pass.abort(new Fault("unavailable", linkChanged, "The pass was stopped.", ""));
    const checkRoute = async (): Promise<void> => {
      if (this.links.dependOnRoute && !(await this.routed()).includes(route)) stop();
      pass.signal.throwIfAborted();
    };
    outer.addEventListener("abort", stop);
    if (outer.aborted) stop();
    this.active = route;
    if (this.links.named.length > 1 || this.links.dependOnRoute) void this.#watchForBetter(route, pass.signal, stop);
    let fault: Fault | undefined;
    try {
      await this.sender.pass({ channel, signal: pass.signal, heartbeat: heartbeat || route.failures > 0, checkRoute });
    } catch (error) {
      fault = Fault.from(error);
    } finally {
      outer.removeEventListener("abort", stop);
      pass.abort();
      this.active = undefined;
    }

    const { contacts, advances } = this.sender.totals;
    if (contacts > before.contacts) {
      this.health.last_contact_at = node.system.clock.now();
      route.heartbeatAt = node.system.clock.elapsed() + channel.link.policy.heartbeat;
    }
    if (fault?.code === linkChanged) return fault;
    if (fault) this.#backOff(route, fault);
    else if (contacts > before.contacts) {
      route.failures = 0;
      this.health.fault = undefined;
    }
    // A heartbeat that changes nothing is not written down, which spares an idle device's flash.
    if (advances > before.advances || this.health.fault?.code !== before.code) {
      if (fault)
        node.log.warn(
          { link: channel.link.name, code: fault.code, err: fault.kind === "internal" ? fault.cause : undefined },
          fault.message,
        );
      else node.log.info({ link: channel.link.name, artifacts: this.sender.totals.sent - before.sent }, "synced");
      await this.saveHealth().catch((err: unknown) => node.log.error({ err }, "cannot save the link's health"));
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
    const { budget, policy } = route.channel.link;
    const mostMs = Math.max(this.settings.max_backoff, budget ? policy.heartbeat : 0);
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
        if (better.channel.link.hold() || better.retryAt > clock.elapsed()) continue;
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
