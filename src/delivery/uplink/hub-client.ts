import { brotliDecompressSync } from "node:zlib";
import { z } from "zod";
import { nonceBytes } from "../../../protocol/compact/envelope.js";
import { mac } from "../../../protocol/crypto.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { type Greeting, newsIn, tagOf } from "../../../protocol/notices.js";
import { type SliceRequest, sliceFields, sliceMac, sliceRoute } from "../../../protocol/order-files.js";
import { digestOf, type Receipt, signedReceipt, signedTime } from "../../../protocol/receipt.js";
import { type Contact, headersOf } from "../../../protocol/request.js";
import type { Delivery } from "../delivery.js";
import { Fact } from "../fact.js";
import type { Channel, Reply } from "../link/channel.js";
import type { OutboxRow } from "../schema.js";
import { CompactWire } from "./compact-wire.js";
import { HubMemory } from "./hub-memory.js";
import { plainRequest } from "./plain-wire.js";
import { ValueSender } from "./value-sender.js";
import type { OutgoingPack } from "./wire.js";

export interface Exchange {
  channel: Channel;
  signal: AbortSignal;
  /** Has the hub list all that it holds, if that is not what this node believes. */
  compare?: boolean;
  /** Asks whether the hub takes the early bytes of a file of this size. */
  early?: number;
  pack?: OutgoingPack;
}

/** What a request went out with. A rotation may have changed it by the time of the reply. */
interface Sent {
  nonce: string;
  secret: string;
  hubKey: string;
  isCompact: boolean;
}

const offsetFact = new Fact("clock_offset_ms", z.number());
const staleTimestamp = z.object({ signed_time: z.string() });

/** Codes of failures that the sender has already adjusted to, so that the next try can follow at once. */
export const retryCodes = {
  clock: "clock_adjusted",
  size: "request_too_large",
  fork: "ledger_forked",
  secret: "secret_changed",
  wire: "compact_refused",
};
/** Vitals that show no new problem go no more often than this, since a link may be metered. */
const vitalsEveryMs = 600_000;
/** The same for the installed package. It is repeated for a hub that was restored from a backup. */
const packageEveryMs = 86_400_000;

const refusedAsCompact = ({ status }: Reply): boolean =>
  status >= 400 && status < 500 && ![407, 408, 429].includes(status);

/** Signed requests to a Hubward hub, and its verified receipts. */
export class HubClient {
  /** The hub refused the secret, so the next request tries the one before it. */
  #tryFormer = false;
  #vitalsTold?: { at: number; news: string };
  #packageTold?: { at: number; text: string };
  /** Compact requests refused in a row. */
  #refusals = 0;
  readonly #compact: CompactWire;
  readonly values: ValueSender;

  private constructor(
    private readonly delivery: Delivery,
    private readonly memory: HubMemory,
    private readonly mayBeCompact: boolean,
    /** What to add to this clock to get the hub's. It adjusts request timestamps and nothing else. */
    public clockOffsetMs: number,
  ) {
    this.values = new ValueSender(delivery);
    this.#compact = new CompactWire(delivery, memory, this.values);
  }

  static async open(delivery: Delivery, mayBeCompact: boolean): Promise<HubClient> {
    const { node, identity } = delivery;
    const memory = await HubMemory.open(node, identity.key.publicKey);
    return new HubClient(delivery, memory, mayBeCompact, (await offsetFact.read(node.db)) ?? 0);
  }

  /** Which wire the next request takes. `unknown` is the plain one, whose receipt will say. */
  get wire(): "compact" | "plain" | "unknown" {
    const { writers } = this.memory;
    return !this.mayBeCompact || writers === null ? "plain" : writers ? "compact" : "unknown";
  }

  async fitsAsValues(row: OutboxRow, bytes: number): Promise<boolean> {
    return this.wire === "compact" && this.values.fits(row, bytes, this.memory.writers ?? []);
  }

  /** Returns a receipt that the hub signed for this very request, or throws. */
  async exchange({ channel, signal, compare, early, pack }: Exchange): Promise<Receipt> {
    const { identity, ledger, receipts, notices, node } = this.delivery;
    const greeting = compare ? this.#sparing(await notices.greeting()) : {};
    const declaring = await notices.declarer.forRequest(!compare && !pack);
    const head = await ledger.head();
    const hub = { ...identity.hub };
    const hubKey = hub.publicKey;
    const isCompact = this.wire === "compact";
    const secret = (this.#tryFormer && notices.renewals.formerSecret) || identity.secret;
    const contact: Contact = {
      ...greeting,
      declared: declaring.declared,
      hub_key: tagOf(hubKey),
      key: identity.key.publicKey,
      head,
      epoch: ledger.epoch,
      clock: node.system.clock.now(),
      digest: compare ? digestOf(receipts.known) : undefined,
      compact: compare && this.mayBeCompact ? (this.memory.writers ?? []) : undefined,
      early,
    };
    const stamp = channel.stamp(this.clockOffsetMs, isCompact ? nonceBytes : undefined);
    const draft = { stamp, contact, secret, hub, pack };
    const request = isCompact ? this.#compact.request(draft) : plainRequest(this.delivery.files, identity.key, draft);

    // Buffers on the way can swallow minutes of a slow upload, so only the hub can say whether it is moving.
    let activity: number | undefined;
    const isAlive = async (): Promise<boolean> => {
      const before = activity;
      activity = (await this.exchange({ channel, signal })).receiving?.[stamp.nonce];
      return activity !== undefined && activity !== before;
    };

    const reply = await channel.post({ ...request, signal, isAlive: pack && isAlive });
    if (reply.status !== 200)
      throw await this.#refusal(channel, reply, { nonce: stamp.nonce, secret, hubKey, isCompact });
    let receipt: Receipt;
    try {
      receipt = signedReceipt.read(hubKey, request.receiptIn(reply.body), "its receipt");
    } catch (error) {
      throw channel.notTheHub(
        `it answered 200, but ${codeOf(error) === "bad_pack" ? "not with a receipt" : messageOf(error).replace(/\.$/, "")}`,
      );
    }
    if (receipt.answers !== stamp.nonce || receipt.spoke !== stamp.spoke || receipt.hub !== stamp.hub) {
      throw channel.notTheHub("its receipt answers another request");
    }
    channel.hasWorked = true;
    if (this.#tryFormer && secret !== identity.secret) await notices.renewals.useSecret(secret);
    this.#tryFormer = false;
    await request.answered?.(receipt);
    // Only a receipt changes the wire, so nobody on the link can make it dearer by saying that the hub is old.
    if (receipt.compact || (contact.compact && !isCompact)) await this.memory.setWriters(receipt.compact ?? null);
    if (this.wire === "plain" || (isCompact && (pack || compare))) this.#refusals = 0;
    const at = node.system.clock.elapsed();
    if (greeting.vitals)
      this.#vitalsTold = { at, news: newsIn({ ...greeting.vitals, bill: undefined, package: undefined }) };
    if (greeting.vitals?.package) this.#packageTold = { at, text: JSON.stringify(greeting.vitals.package) };
    await notices.declarer.answered(declaring, receipt);
    await notices.take(receipt, hubKey);
    return receipt;
  }

  /** Part of an order's file, and what it took on the link. It is empty if the hub has no such file for this spoke. */
  async slice(
    channel: Channel,
    signal: AbortSignal,
    part: Omit<SliceRequest, "hub_key">,
  ): Promise<{ bytes: Buffer; wireBytes: number }> {
    const { secret, hub } = this.delivery.identity;
    const stamp = channel.stamp(this.clockOffsetMs);
    const slice = { ...part, hub_key: tagOf(hub.publicKey) };
    const query = new URLSearchParams(Object.entries(slice).map(([key, value]): [string, string] => [key, `${value}`]));
    const headers = { ...headersOf(stamp, mac(secret, ...sliceFields(stamp, slice))), "content-length": "0" };
    const reply = await channel.post({ route: `${sliceRoute}?${query}`, headers, signal });
    if (reply.status !== 200)
      throw await this.#refusal(channel, reply, {
        nonce: stamp.nonce,
        secret,
        hubKey: hub.publicKey,
        isCompact: false,
      });
    const [given, rest] = [reply.body.subarray(0, 32), reply.body.subarray(32)];
    if (!given.equals(sliceMac(secret, stamp.nonce, rest))) throw channel.notTheHub("a file's slice has the wrong MAC");
    const content = rest.subarray(1);
    const bytes = rest[0] === 1 ? brotliDecompressSync(content, { maxOutputLength: part.length }) : content;
    return { bytes, wireBytes: reply.body.length };
  }

  #sparing(greeting: Greeting): Greeting {
    const now = this.delivery.node.system.clock.elapsed();
    const [told, named] = [this.#vitalsTold, this.#packageTold];
    const isKnown = named && now - named.at < packageEveryMs && named.text === JSON.stringify(greeting.vitals?.package);
    const vitals = isKnown && greeting.vitals ? { ...greeting.vitals, package: undefined } : greeting.vitals;
    const isRecent = told && now - told.at < vitalsEveryMs;
    return { ...greeting, vitals: isRecent && told.news === newsIn(vitals) ? undefined : vitals };
  }

  /** Whether there is another secret to try, after the hub refused this one. */
  #hasOtherSecret(refused: string): boolean {
    const { identity, notices } = this.delivery;
    // A rotation overtook the request.
    if (!this.#tryFormer && refused !== identity.secret) return true;
    this.#tryFormer = refused === identity.secret && notices.renewals.formerSecret !== undefined;
    return this.#tryFormer;
  }

  /** The hub may be older, restored or another one. A contact on the plain wire comes next, and its answer says. */
  async #startOver(fault: Fault): Promise<Fault> {
    await this.memory.forget();
    this.#compact.doubtsLedger = true;
    const remedy = "If this lasts, something in front of the hub refuses the compact wire: set sync.compact to false.";
    return new Fault("unavailable", this.#refusals++ === 0 ? retryCodes.wire : "hub_refused", fault.message, remedy);
  }

  async #refusal(channel: Channel, reply: Reply, { nonce, secret, hubKey, isCompact }: Sent): Promise<Fault> {
    const { node } = this.delivery;
    if (reply.status === 413) {
      const message = `${channel.link.url} refused a request as too large.`;
      return new Fault(
        "unavailable",
        retryCodes.size,
        message,
        "Raise the body limit of the proxy in front of the hub.",
      );
    }
    const stale = staleTimestamp.safeParse(reply.json).data;
    if (!stale && isCompact && refusedAsCompact(reply)) return this.#startOver(channel.refusal(reply));
    if (!stale) {
      const fault = channel.refusal(reply);
      const tryAgain = fault.code === "bad_mac" && this.#hasOtherSecret(secret);
      return tryAgain ? new Fault("unavailable", retryCodes.secret, fault.message, fault.remedy) : fault;
    }
    let time: { answers: string; time: number };
    try {
      time = signedTime.read(hubKey, Buffer.from(stale.signed_time), "its time");
    } catch {
      return channel.notTheHub("its time is not signed by the hub");
    }
    if (time.answers !== nonce) return channel.notTheHub("its time answers another request");
    this.clockOffsetMs = time.time - node.system.clock.now();
    await this.delivery.notices.declarer.hubTime.learn(time.time, node.system.clock.elapsed());
    await offsetFact.write(node.db, this.clockOffsetMs);
    node.log.warn({ offset_ms: this.clockOffsetMs }, "this clock differs from the hub's; requests now go by the hub's");
    return new Fault("unavailable", retryCodes.clock, "This clock differs from the hub's.", "Set the device's clock.");
  }
}
