import { codeOf, Fault } from "../../../protocol/fault.js";
import { countOf, subtract } from "../../../protocol/ranges.js";
import type { Receipt } from "../../../protocol/receipt.js";
import { Wakeup } from "../../platform/system/clock.js";
import { wireOverhead } from "../../platform/system/network.js";
import type { Delivery } from "../delivery.js";
import type { Hashing } from "../hashing.js";
import { requestRoomBytes } from "../link/budget.js";
import type { Channel } from "../link/channel.js";
import { urgent } from "../link/link.js";
import { byRank } from "../outbox.js";
import { Downloader } from "./downloader.js";
import { earlyFileFor, earlyPack } from "./early.js";
import { type Exchange, type HubClient, retryCodes } from "./hub-client.js";
import { type Limits, type PackPlan, Planner } from "./planner.js";
import type { Pass, Sender, Totals, WireStatus } from "./sender.js";
import type { OutgoingPack } from "./wire.js";

/** A request under way. */
interface Flight {
  plan: PackPlan;
  asValues: boolean;
  /** The most that it can take on the link. A file's values may fit where its bytes do not. */
  mostBytes: number;
  startedAt: number;
  wireBytes: number;
  /** Time spent reading, compressing and giving way, when the link was not the limit. */
  ownMs: number;
  /** When the link should have carried the last of it. Unset until all of it has been written. */
  clearsAt?: number;
  done: Promise<void>;
}

const mostFlights = 4;
/** The next request starts this long before the link should run dry, which covers a satellite's round trips. */
const leadMs = 1500;
/** A link with no budget that is faster than this carries many files sooner as bytes than they can be coded. */
const codingRate = 4e6;
const quicklyCodedBytes = 1 << 20;
const priorityOf = ({ plan }: Flight): number => plan.parts[0]?.row.priority ?? Number.POSITIVE_INFINITY;

/** Delivers to a Hubward hub: packs back to back, with no question asked first unless a request's fate is unknown. */
export class PackSender implements Sender {
  readonly totals: Totals = { contacts: 0, advances: 0, sent: 0, bytes_sent: 0 };
  readonly #downloader: Downloader;
  #staged: Receipt["staged"] = {};
  /** Whether the hub may hold something that this node has no receipt for. Unset until the outbox has been asked. */
  #inDoubt?: boolean;
  /** The last request that broke off, until the hub has said what it kept. */
  #broken?: { channel: Channel; bytes: number; wireBytes: number; advances: number };

  constructor(
    private readonly delivery: Delivery,
    private readonly client: HubClient,
  ) {
    this.#downloader = new Downloader(delivery.notices.downloads, client, () => delivery.node.system.clock.elapsed());
  }

  async wireStatus(): Promise<WireStatus> {
    return { wire: this.client.wire, sent_as_bytes: await this.client.values.fallbacks() };
  }

  async probe(channel: Channel, signal: AbortSignal): Promise<void> {
    await this.client.exchange({ channel, signal });
  }

  async pass(pass: Pass): Promise<void> {
    const { channel, signal } = pass;
    const { contacts } = this.totals;
    const askFirst = await this.#mustAskFirst();
    this.#inDoubt = true;
    if (askFirst) {
      await this.#exchange({ channel, signal, compare: true });
      const broken = this.#broken;
      if (broken?.advances === this.totals.advances)
        broken.channel.gauge.madeNoProgress(broken.bytes, broken.wireBytes);
      this.#broken = undefined;
    }
    await this.#drain(pass, !askFirst);
    if (pass.heartbeat && this.totals.contacts === contacts) {
      await this.#exchange({ channel, signal, compare: true });
      await this.#drain(pass, false);
    }
    this.#inDoubt = false;
    // Data goes between the slices, so a large file delays it by one slice at most.
    while (await this.#downloader.step(pass)) {
      this.totals.advances++;
      this.#inDoubt = true;
      await this.#drain(pass, false);
      this.#inDoubt = false;
    }
  }

  async #mustAskFirst(): Promise<boolean> {
    const rows = this.delivery.outbox.db.selectFrom("outbox").select("seq").limit(1);
    const offered = rows.where("state", "=", "pending").where("bytes_sent", "is not", null);
    this.#inDoubt ??= (await offered.executeTakeFirst()) !== undefined;
    // Readings are worth one small question, whose answer may make them several times cheaper.
    const readings = rows.where("state", "=", "pending").where("generated", "=", 1);
    if (this.client.wire === "unknown" && (await readings.executeTakeFirst())) return true;
    return this.#inDoubt || (await rows.where("state", "=", "exported").executeTakeFirst()) !== undefined;
  }

  async #exchange(exchange: Exchange): Promise<Receipt> {
    const { receipts } = this.delivery;
    const before = receipts.known;
    const receipt = await this.client.exchange(exchange);
    this.totals.contacts++;
    const stagedMore = Object.entries(receipt.staged).some(
      ([id, held]) => countOf(held) > countOf(this.#staged[id] ?? []),
    );
    this.#staged = receipt.staged;
    const { synced, forked } = await receipts.apply(receipt, before);
    if (forked) throw new Fault("unavailable", retryCodes.fork, "The ledger has forked.", "It goes on in a new epoch.");
    if (stagedMore || synced > 0 || subtract(receipts.known.entries, before.entries).length > 0) this.totals.advances++;
    return receipt;
  }

  async #drain(pass: Pass, compare: boolean): Promise<void> {
    const { outbox, node } = this.delivery;
    const { clock } = node.system;
    const planner = new Planner(this.delivery, () => this.#staged);
    const flights = new Set<Flight>();
    const wakeup = new Wakeup(clock);
    const wake = (): void => wakeup.wake();
    const failures: unknown[] = [];
    const pace = { busySince: clock.elapsed(), bytes: this.totals.bytes_sent, lastAnswerAt: 0 };
    let launched = 0;
    const giveUpEarly = new AbortController();
    let early: { hashing: Hashing; done: Promise<void> } | undefined;

    const fly = async (flight: Flight): Promise<void> => {
      const { channel, signal } = pass;
      const pack: OutgoingPack = {
        ...this.#packOf(flight, channel),
        watch: (chunks) => this.#watched(chunks, flight, flights, channel.gauge.rate, wake),
      };
      const receipt = await this.#exchange({ channel, signal, pack, compare: compare && launched++ === 0 });
      // Requests overlap, so this one had the link only from when the one before was answered.
      const linkMs = clock.elapsed() - Math.max(flight.startedAt, pace.lastAnswerAt);
      pace.lastAnswerAt = clock.elapsed();
      const ownShare = (flight.ownMs + (receipt.busy_ms ?? 0)) / Math.max(1, clock.elapsed() - flight.startedAt);
      channel.gauge.carried(flight.wireBytes, linkMs * Math.max(0.05, 1 - ownShare), flight.mostBytes);
      const { plan, wireBytes } = flight;
      const facts = { parts: plan.parts.length, wireBytes, quality: plan.quality, rate: channel.gauge.rate };
      node.log.debug(
        { ...facts, ms: clock.elapsed() - flight.startedAt, hub_ms: receipt.busy_ms },
        "a pack was answered",
      );
      const synced = await planner.answered(flight.plan, receipt);
      this.totals.sent += synced;
    };

    outbox.events.on("work", wake);
    try {
      while (failures.length === 0) {
        const { limits, waitMs } = this.#room(pass.channel, [...flights]);
        if (limits) await pass.checkRoute();
        const isDear = pass.channel.link.isMetered || (pass.channel.gauge.rate ?? 0) <= codingRate;
        const fitsAsValues = isDear ? this.client.fitsAsValues.bind(this.client) : undefined;
        // The receipt for a file's early bytes says where the rest begins.
        const plan = limits && !early?.hashing.isOver && (await planner.next({ ...limits, fitsAsValues }));
        const hashing = limits && !plan && !early && flights.size === 0 && (await this.#takeEarlyFile(pass));
        if (plan) {
          const asValues = isDear || plan.bytes <= quicklyCodedBytes;
          const mostBytes = Math.min(plan.bytes, limits.maxBytes);
          const flight: Flight = {
            plan,
            asValues,
            mostBytes,
            startedAt: clock.elapsed(),
            wireBytes: 0,
            ownMs: 0,
            done: Promise.resolve(),
          };
          flights.add(flight);
          flight.done = fly(flight)
            .catch(async (error: unknown) => void failures.push(await this.#learnFrom(error, flight, pass.channel)))
            .catch((error: unknown) => void failures.push(error))
            .finally(() => {
              flights.delete(flight);
              const artifacts = plan.parts.map(({ row, length }) => ({ path: row.path, weight: length }));
              pass.channel.link.meter.charge(flight.wireBytes * wireOverhead.ratio, artifacts);
              wake();
            });
        } else if (hashing) {
          const done = this.#sendEarly(pass, hashing, flights, giveUpEarly)
            .catch((error: unknown) => void failures.push(error))
            .finally(() => {
              early = undefined;
              wake();
            });
          early = { hashing, done };
        } else if (flights.size > 0 || early) await wakeup.wait(waitMs);
        else if (!(await wakeup.wait(0))) break;
      }
    } finally {
      outbox.events.off("work", wake);
      giveUpEarly.abort();
      await Promise.all([...flights, early].map((request) => request?.done));
      await this.client.values.rest();
      await outbox.unclaim();
    }
    if (failures.length > 0) throw failures[0];
    await pass.channel.gauge.delivered(this.totals.bytes_sent - pace.bytes, clock.elapsed() - pace.busySince);
  }

  /** The file that is being hashed, if sending its start now saves time, and the hub has signed that it takes it. */
  async #takeEarlyFile({ channel, signal }: Pass): Promise<Hashing | undefined> {
    const hashing = earlyFileFor(this.delivery, channel.link);
    if (!hashing) return undefined;
    hashing.isTaken = true;
    const { rate = Infinity, maxRequestBytes } = channel.gauge;
    // Beside a slow link's time the hashing is nothing, and its bytes are worth compressing.
    if (this.client.wire === "plain" || rate <= codingRate || maxRequestBytes < hashing.size) return undefined;
    const compare = this.client.wire === "unknown";
    const { early } = await this.#exchange({ channel, signal, compare, early: hashing.size });
    return early && this.client.wire === "compact" && !hashing.isOver ? hashing : undefined;
  }

  async #sendEarly(pass: Pass, hashing: Hashing, flights: Set<Flight>, giveUp: AbortController): Promise<void> {
    const giveWay = async (): Promise<void> => {
      while (flights.size > 0) await Promise.all([...flights].map(({ done }) => done));
    };
    const pack = earlyPack(hashing, giveWay, (count) => {
      this.totals.bytes_sent += count;
    });
    const stop = (): void => giveUp.abort(pass.signal.reason);
    pass.signal.addEventListener("abort", stop);
    if (pass.signal.aborted) stop();
    try {
      await this.#exchange({ channel: pass.channel, signal: giveUp.signal, pack });
    } finally {
      pass.signal.removeEventListener("abort", stop);
    }
  }

  /** What a new request may hold now, if one may start, and when to ask again. */
  #room({ link, gauge }: Channel, flights: Flight[]): { limits?: Limits; waitMs: number } {
    const now = this.delivery.node.system.clock.elapsed();
    const promised = flights.reduce(
      (sum, { plan, wireBytes, clearsAt }) => sum + (clearsAt ? 0 : plan.bytes - wireBytes),
      0,
    );
    const roomFor = (priority: number): number =>
      (link.bytesLeftFor(priority) - requestRoomBytes * (flights.length + 1)) / wireOverhead.ratio - promised;
    const hasRoom = (priority: number): boolean => roomFor(priority) >= requestRoomBytes * 0.9;
    // What is under way may have been promised all but the reserve.
    const affordable = hasRoom(link.lowest) ? link.lowest : urgent;
    const freeAt = Math.max(...flights.map(({ clearsAt = Number.POSITIVE_INFINITY }) => clearsAt - leadMs));
    const waitMs = freeAt > now ? freeAt - now : Number.POSITIVE_INFINITY;
    if (link.hold() || !hasRoom(affordable) || flights.length >= mostFlights + 2) return { waitMs };
    const limits = {
      maxBytes: Math.floor(Math.min(gauge.maxRequestBytes, roomFor(affordable))),
      entryBytes: link.bytesLeftForEntries - promised,
      lowest: affordable,
      rate: gauge.rate,
    };
    if (freeAt <= now && flights.length < mostFlights) return { limits, waitMs };
    // The link is full. Something newer may still go beside what is under way, and something more urgent always.
    const ahead = flights.flatMap(({ plan }) => plan.parts[0]?.row ?? []).sort(byRank)[0];
    if (!ahead) return { waitMs };
    const lowest = flights.length < mostFlights ? affordable : Math.min(affordable, ahead.priority - 1);
    return { limits: { ...limits, ahead, lowest }, waitMs };
  }

  #packOf(flight: Flight, { gauge }: Channel): Omit<OutgoingPack, "watch"> {
    const { plan } = flight;
    const { rate } = gauge;
    return {
      ...plan,
      blockBytes: Math.min(plan.bytes, Math.max(16 << 10, Math.min(512 << 10, Math.ceil(rate ?? 128 << 10)))),
      asValues: flight.asValues,
      staged: this.#staged,
      onSent: (count) => {
        this.totals.bytes_sent += count;
      },
    };
  }

  /** Counts a request's body, and holds it while a more urgent one is under way. */
  async *#watched(
    chunks: AsyncIterable<Buffer>,
    flight: Flight,
    flights: Set<Flight>,
    rate: number | undefined,
    onWritten: () => void,
  ): AsyncGenerator<Buffer> {
    const { clock } = this.delivery.node.system;
    let resumedAt = clock.elapsed();
    for await (const chunk of chunks) {
      const isUrgent = (other: Flight): boolean => priorityOf(other) < priorityOf(flight);
      for (let first = [...flights].find(isUrgent); first; first = [...flights].find(isUrgent)) await first.done;
      flight.ownMs += clock.elapsed() - resumedAt;
      yield chunk;
      flight.wireBytes += chunk.length;
      resumedAt = clock.elapsed();
    }
    const linkFreeAt = Math.max(flight.startedAt, ...[...flights].map(({ clearsAt = 0 }) => (rate ? clearsAt : 0)));
    // With no idea of the link's speed, only the answer shows that it is free.
    flight.clearsAt = rate ? linkFreeAt + (flight.wireBytes / rate) * 1000 : Number.MAX_SAFE_INTEGER;
    onWritten();
  }

  async #learnFrom(error: unknown, { mostBytes, wireBytes }: Flight, channel: Channel): Promise<unknown> {
    const code = codeOf(error);
    if (code === retryCodes.size && !(await channel.gauge.refusedAsTooLarge(mostBytes))) {
      return channel.notTheHub("it refuses even the smallest request as too large");
    }
    if (code === "link_down" || code === "link_stalled") {
      this.#broken = { channel, bytes: mostBytes, wireBytes, advances: this.totals.advances };
    }
    return error;
  }
}
