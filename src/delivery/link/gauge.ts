import { z } from "zod";
import type { BaseNode } from "../../platform/module.js";
import { Fact } from "../fact.js";
import type { Link } from "./link.js";

const learned = z.object({ url: z.string(), ceiling: z.number().optional(), goodput: z.number().optional() });
type Learned = z.infer<typeof learned>;

const smallestRequestBytes = 16 << 10;
/** Just under nginx's default limit of 1 MiB, which is the one most often met. */
const usualProxyLimit = 1_000_000;
const cheapBytes = 64 << 10;
const blend = (old: number | undefined, sample: number): number => (old ? Math.sqrt(old * sample) : sample);

/** What has been found out about a link: how fast it is, and how large a request it lets through. */
export class Gauge {
  #rate?: number;
  /** A size that requests are kept under because larger ones got nowhere. It grows back. */
  #cautious = Number.POSITIVE_INFINITY;
  /** What the last request that got nowhere had put on the link, until one as large gets through. */
  #brokeAt = Number.POSITIVE_INFINITY;

  private constructor(
    private readonly node: BaseNode,
    private readonly link: Link,
    private readonly fact: Fact<Learned>,
    private readonly learned: Learned,
  ) {}

  static async open(node: BaseNode, link: Link): Promise<Gauge> {
    const fact = new Fact(`link:${link.name}`, learned);
    const saved = await fact.read(node.db);
    return new Gauge(node, link, fact, saved?.url === link.url ? saved : { url: link.url });
  }

  /** Bytes a second on the wire, if anything is known. */
  get rate(): number | undefined {
    const cap = this.link.policy.rate;
    return cap && this.#rate ? Math.min(cap, this.#rate) : (cap ?? this.#rate);
  }

  /** Artifacts' bytes a second, after compression and round trips. */
  get goodput(): number | undefined {
    return this.learned.goodput ?? this.link.policy.rate;
  }

  get maxRequestBytes(): number {
    return Math.min(this.#cautious, this.learned.ceiling ?? Number.POSITIVE_INFINITY);
  }

  /** A request was answered after its bytes had spent `ms` on the link. It had `bytes` before they were coded. */
  carried(wireBytes: number, ms: number, bytes = wireBytes): void {
    const sample = (wireBytes / Math.max(1, ms)) * 1000;
    // A small request measures the round trip, not the link: it can show only that the link is faster than thought.
    if (wireBytes >= 64 << 10 || ms > 4000 || sample > (this.#rate ?? Number.POSITIVE_INFINITY)) {
      this.#rate = blend(this.#rate, sample);
    }
    if (bytes >= smallestRequestBytes / 4) this.#cautious = Math.ceil(this.#cautious * 1.1);
    if (wireBytes >= this.#brokeAt) this.#brokeAt = Number.POSITIVE_INFINITY;
  }

  async delivered(bytes: number, ms: number): Promise<void> {
    if (bytes < 64 << 10 && ms < 4000) return;
    this.learned.goodput = Math.ceil(blend(this.learned.goodput, (bytes / Math.max(1, ms)) * 1000));
    await this.fact.write(this.node.db, this.learned);
  }

  /** Something on the way answered 413. False when requests cannot get any smaller. */
  async refusedAsTooLarge(bytes: number): Promise<boolean> {
    if (bytes <= smallestRequestBytes / 4) return false;
    const smaller = bytes > usualProxyLimit ? usualProxyLimit : Math.floor(bytes / 2);
    this.learned.ceiling = Math.min(this.learned.ceiling ?? smaller, smaller);
    await this.fact.write(this.node.db, this.learned);
    return true;
  }

  /** A request this large broke off and left nothing on the hub, as happens behind a proxy that buffers. */
  madeNoProgress(bytes: number, wireBytes = bytes): void {
    // Every outage breaks one request, and small requests make its backlog dear. So a cheap one gets a second try.
    const isFirst = this.#brokeAt === Number.POSITIVE_INFINITY;
    this.#brokeAt = wireBytes;
    if (isFirst && wireBytes < cheapBytes) return;
    this.#cautious = Math.max(smallestRequestBytes, Math.floor(Math.min(bytes, this.#cautious, 16 << 20) / 2));
  }
}
