import { z } from "zod";
import { mac } from "../../../protocol/crypto.js";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { type Greeting, newsIn, tagOf } from "../../../protocol/notices.js";
import { digestOf, type Receipt, signedReceipt, signedTime } from "../../../protocol/receipt.js";
import { type Contact, headersOf, packFields, packHeaders, packRoute, toHeader } from "../../../protocol/request.js";
import type { Delivery } from "../delivery.js";
import { Fact } from "../fact.js";
import type { Channel, Reply } from "../link/channel.js";

export interface Exchange {
  channel: Channel;
  signal: AbortSignal;
  /** Has the hub list all that it holds, if that is not what this node believes. */
  compare?: boolean;
  pack?: { body: AsyncIterable<Buffer>; compressed: boolean };
}

/** What a request went out with. A rotation may have changed it by the time of the reply. */
interface Sent {
  nonce: string;
  secret: string;
  hubKey: string;
}

const offsetFact = new Fact("clock_offset_ms", z.number());
const staleTimestamp = z.object({ signed_time: z.string() });

/** Codes of failures that the sender has already adjusted to, so that the next try can follow at once. */
export const retryCodes = {
  clock: "clock_adjusted",
  size: "request_too_large",
  fork: "ledger_forked",
  secret: "secret_changed",
};
/** Vitals that show no new problem go no more often than this, since a link may be metered. */
const vitalsEveryMs = 600_000;

/** Signed requests to a Hubward hub, and its verified receipts. */
export class HubClient {
  /** The hub refused the secret, so the next request tries the one before it. */
  #tryFormer = false;
  #vitalsTold?: { at: number; news: string };

  private constructor(
    private readonly delivery: Delivery,
    /** What to add to this clock to get the hub's. It adjusts request timestamps and nothing else. */
    public clockOffsetMs: number,
  ) {}

  static async open(delivery: Delivery): Promise<HubClient> {
    return new HubClient(delivery, (await offsetFact.read(delivery.node.db)) ?? 0);
  }

  /** Returns a receipt that the hub signed for this very request, or throws. */
  async exchange({ channel, signal, compare, pack }: Exchange): Promise<Receipt> {
    const { identity, ledger, receipts, notices, node } = this.delivery;
    const greeting = compare ? this.#sparing(await notices.greeting()) : {};
    const head = await ledger.head();
    const hubKey = identity.hub.publicKey;
    const secret = (this.#tryFormer && notices.renewals.formerSecret) || identity.secret;
    const contact: Contact = {
      ...greeting,
      hub_key: tagOf(hubKey),
      key: identity.key.publicKey,
      head,
      epoch: ledger.epoch,
      clock: node.system.clock.now(),
      digest: compare ? digestOf(receipts.known) : undefined,
    };
    const contactText = JSON.stringify(contact);
    const stamp = channel.stamp(this.clockOffsetMs);
    const fields = packFields(stamp, contactText);
    const headers = {
      ...headersOf(stamp, mac(secret, ...fields)),
      [packHeaders.contact]: toHeader(contactText),
      [packHeaders.signature]: identity.key.sign(...fields),
      ...(pack ? { "content-type": "application/x-tar" } : { "content-length": "0" }),
      ...(pack?.compressed && { "content-encoding": "br" }),
    };

    // Buffers on the way can swallow minutes of a slow upload, so only the hub can say whether it is moving.
    let activity: number | undefined;
    const isAlive = async (): Promise<boolean> => {
      const before = activity;
      activity = (await this.exchange({ channel, signal })).receiving?.[stamp.nonce];
      return activity !== undefined && activity !== before;
    };

    const reply = await channel.post({ route: packRoute, headers, signal, body: pack?.body, isAlive: pack && isAlive });
    if (reply.status !== 200) throw await this.#refusal(channel, reply, { nonce: stamp.nonce, secret, hubKey });
    let receipt: Receipt;
    try {
      receipt = signedReceipt.read(hubKey, reply.body, "its receipt");
    } catch (error) {
      throw channel.notTheHub(`it answered 200, but ${messageOf(error).replace(/\.$/, "")}`);
    }
    if (receipt.answers !== stamp.nonce || receipt.spoke !== stamp.spoke || receipt.hub !== stamp.hub) {
      throw channel.notTheHub("its receipt answers another request");
    }
    if (this.#tryFormer && secret !== identity.secret) await notices.renewals.useSecret(secret);
    this.#tryFormer = false;
    if (greeting.vitals)
      this.#vitalsTold = { at: node.system.clock.elapsed(), news: newsIn({ ...greeting.vitals, bill: undefined }) };
    await notices.take(receipt, hubKey);
    return receipt;
  }

  #sparing(greeting: Greeting): Greeting {
    const told = this.#vitalsTold;
    const isRecent = told && this.delivery.node.system.clock.elapsed() - told.at < vitalsEveryMs;
    return isRecent && told.news === newsIn(greeting.vitals) ? { ...greeting, vitals: undefined } : greeting;
  }

  /** Whether there is another secret to try, after the hub refused this one. */
  #hasOtherSecret(refused: string): boolean {
    const { identity, notices } = this.delivery;
    // A rotation overtook the request.
    if (!this.#tryFormer && refused !== identity.secret) return true;
    this.#tryFormer = refused === identity.secret && notices.renewals.formerSecret !== undefined;
    return this.#tryFormer;
  }

  async #refusal(channel: Channel, reply: Reply, { nonce, secret, hubKey }: Sent): Promise<Fault> {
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
    await offsetFact.write(node.db, this.clockOffsetMs);
    node.log.warn({ offset_ms: this.clockOffsetMs }, "this clock differs from the hub's; requests now go by the hub's");
    return new Fault("unavailable", retryCodes.clock, "This clock differs from the hub's.", "Set the device's clock.");
  }
}
