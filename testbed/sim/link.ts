import { Readable } from "node:stream";
import { deflateRawSync } from "node:zlib";
import { sized } from "../../protocol/compact/bytes.js";
import { readHead } from "../../protocol/compact/envelope.js";
import { everything } from "../../protocol/ranges.js";
import type { SpokeNode } from "../../spoke/node.js";
import type { Incoming, Network, Outgoing } from "../../src/platform/system/network.js";
import { readerOf } from "../wire/samples.js";
import type { Life } from "./life.js";
import type { Machine } from "./machine.js";
import type { Surroundings } from "./surroundings.js";

/** What can happen to one request. */
export const mishaps = [
  "cut",
  "silence",
  "lost reply",
  "repeated request",
  "repeated reply",
  "late request",
  "flipped bit",
  "flipped bit in the reply",
  "forged refusal",
  "portal",
  "forged receipt",
  "body limit",
] as const;
type Mishap = (typeof mishaps)[number];

interface Reply {
  status: number;
  headers: Record<string, string>;
  bytes: Buffer;
}

/** The hub's end of one request. */
interface Connection {
  incoming: Readable & { complete: boolean };
  reply: Promise<Reply | undefined>;
}

const proxyLimitBytes = 40_000;
/** A new one each time: a shared one would keep every seed's world in memory. */
const never = (): Promise<never> => new Promise(() => {});
const broken = (code: string): Error => Object.assign(new Error(code), { code });
const page = (status: number, text: string): Reply => ({ status, headers: {}, bytes: Buffer.from(text) });

function finish({ incoming }: Connection): void {
  incoming.complete = true;
  incoming.push(null);
}

/** One sender's way to its hub's real HTTP app. */
export class SimLink {
  isDown = false;
  /** Each request meets one of these half of the time. */
  weather: Mishap[] = [];
  bytesPerMs = 1000;
  #lastReply?: Reply;

  constructor(
    private readonly world: Surroundings,
    private readonly from: Machine,
    private readonly hub: Machine,
  ) {}

  networkOf(life: Life): Network {
    const unlessOver = <T>(work: Promise<T>): Promise<T> => work.finally(() => (life.isOver ? never() : undefined));
    const request = async (outgoing: Outgoing): Promise<Incoming> => {
      const { signal } = outgoing;
      const aborted = new Promise<never>((_, reject) => signal?.addEventListener("abort", () => reject(signal.reason)));
      signal?.throwIfAborted();
      const { status, headers, bytes } = await unlessOver(Promise.race([this.#exchange(outgoing, life), aborted]));
      async function* body(): AsyncGenerator<Buffer> {
        yield bytes;
      }
      return { status, headers, body: body() };
    };
    return { request, interfaceTo: async () => "sim0" };
  }

  async #exchange(outgoing: Outgoing, life: Life): Promise<Reply> {
    const { dice, timeline } = this.world;
    await timeline.sleep(dice.magnitude(300));
    if (this.isDown || !this.hub.node || life.isOver) throw broken("ECONNREFUSED");
    const mishap = dice.chance(0.5) ? dice.pick(this.weather) : undefined;
    if (mishap) this.world.note(`${this.from.name}'s link: ${mishap}`, mishap);
    if (mishap === "portal") return page(200, dice.pick(["<html>Sign in</html>", "{}", '{"outcome":"committed"}']));
    if (mishap === "forged refusal") return page(dice.pick([400, 401, 404]), "{}");

    const isBuffered = mishap === "late request" || mishap === "repeated request" || mishap === "body limit";
    const breaks = mishap === "cut" || mishap === "silence" || mishap === "forged receipt";
    const at = dice.between(0, dice.pick([100, 600, 4000, 20_000, 400_000]));
    const direct = isBuffered ? undefined : this.#connect(outgoing);
    const chunks: Buffer[] = [];
    let whole: Buffer | undefined;
    let sent = 0;
    let isWhole = false;
    try {
      const { body = [] } = outgoing;
      for await (const reused of body instanceof Uint8Array ? [body] : body) {
        whole ??= Buffer.from(reused);
        const chunk = Buffer.from(reused.subarray(0, breaks ? at - sent : undefined));
        const flipAt = mishap === "flipped bit" ? at - sent : -1;
        if (flipAt >= 0 && flipAt < chunk.length) chunk.writeUInt8(chunk.readUInt8(flipAt) ^ 1, flipAt);
        await timeline.sleep(chunk.length / this.bytesPerMs);
        if (life.isOver) return never();
        if (outgoing.signal?.aborted) throw broken("ECONNRESET");
        sent += chunk.length;
        chunks.push(chunk);
        outgoing.onBytes?.(chunk.length);
        if (!direct?.incoming.destroyed) direct?.incoming.push(chunk);
        if (chunk.length === reused.length) continue;
        if (mishap === "silence") return never();
        if (mishap === "cut") throw broken("ECONNRESET");
        // An impostor passes on part of the request, and then vouches for all of it.
        direct?.incoming.destroy();
        await direct?.reply;
        return this.#impersonate(outgoing, whole);
      }
      isWhole = true;
    } finally {
      // The hub is often not told that a link has gone.
      if (!isWhole && mishap !== "silence" && dice.chance(0.5)) direct?.incoming.destroy();
    }

    const deliver = (connection = this.#connect(outgoing)): Promise<Reply | undefined> => {
      if (connection !== direct) connection.incoming.push(Buffer.concat(chunks));
      finish(connection);
      return connection.reply;
    };
    if (mishap === "body limit" && sent > proxyLimitBytes) return page(413, "<html>Too large</html>");
    if (mishap === "late request") {
      timeline.after(dice.magnitude(200_000), () => void deliver());
      return page(504, "<html>Gateway timeout</html>");
    }
    if (mishap === "repeated request") void deliver();
    const reply = await deliver(direct);
    await timeline.sleep(dice.magnitude(300));
    if (!reply || mishap === "lost reply") throw broken("ECONNRESET");
    if (mishap === "repeated reply" && this.#lastReply) return this.#lastReply;
    if (reply.status === 200) this.#lastReply = reply;
    if (mishap === "flipped bit in the reply") {
      const [bytes, place] = [Buffer.from(reply.bytes), dice.between(0, reply.bytes.length - 1)];
      bytes.writeUInt8(bytes.readUInt8(place) ^ 1, place);
      return { ...reply, bytes };
    }
    return reply;
  }

  /** What someone on the way can make of the hub's last receipt and of the request, without the hub's key. */
  async #impersonate({ url, headers }: Outgoing, start: Buffer): Promise<Reply> {
    const device = this.from.node?.role === "spoke" ? (this.from as Machine<SpokeNode>) : undefined;
    const [head] = device?.read<{ seq: number; hash: string }>("select max(seq) seq, hash from ledger") ?? [];
    if (!this.#lastReply || !head?.seq) throw broken("ECONNRESET");
    const { spoke, hub, epoch } = device?.node?.ledger.chain ?? { spoke: "", hub: "", epoch: "" };
    const compact = url.search ? await readHead(readerOf(start)) : undefined;
    const answers = compact?.nonce ?? headers["x-arc-sync-nonce"];
    const claims = { scope: everything, entries: [[1, head.seq, head.hash]], settled: everything };
    const receipt = { hub, spoke, epoch, answers, time: 0, ...claims, conflicts: [], refused: [], staged: {} };
    const signed = Buffer.from(`${JSON.stringify(receipt)}\n${this.#lastReply.bytes.toString("base64url", 0, 64)}\n`);
    if (!compact) return { ...this.#lastReply, bytes: signed };
    // It refers to nothing that only the two ends know, so it reads the same whatever the request's segments were.
    const outline = deflateRawSync(JSON.stringify(receipt));
    return { ...this.#lastReply, bytes: Buffer.concat([this.#lastReply.bytes.subarray(0, 64), sized(outline)]) };
  }

  #connect({ url, method, headers }: Outgoing): Connection {
    const { world } = this;
    const { node, life } = this.hub;
    const incoming = Object.assign(new Readable({ read() {} }), { complete: false, socket: {} });
    const forget = life.onEnd(() => incoming.destroy());
    async function answer(): Promise<Reply | undefined> {
      const response = await node?.api.app.fetch(new Request(url, { method, headers }), { incoming });
      if (!response) return undefined;
      const bytes = Buffer.from(await response.arrayBuffer());
      if (response.status === 500 && !life.isOver) world.fail(`The hub failed at ${url.pathname}: ${bytes}`);
      return { status: response.status, headers: Object.fromEntries(response.headers), bytes };
    }
    return { incoming, reply: life.outcomeOf(answer()).finally(forget) };
  }
}
