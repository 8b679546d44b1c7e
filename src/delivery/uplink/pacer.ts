import type { Entry } from "../../../protocol/ledger.js";
import { intersect, subtract } from "../../../protocol/ranges.js";
import type { Pace, PaceFollower } from "../../platform/module.js";
import type { Delivery } from "../delivery.js";
import { type Link, urgent } from "../link/link.js";
import { mayDownload } from "./downloader.js";
import { earlyFileFor } from "./early.js";
import type { Route } from "./route.js";

/** Of a long run of unsent entries, only the newest are looked through for one that cannot wait. */
const lookedThroughBytes = 256 << 10;
/** Enough to keep a link busy, and to make the cost of one more request a trifle. */
const plenty = { artifacts: 200, bytes: 512 << 10 };

/** An answer to the hub's order never waits. Trouble waits for a batch, and all else for any contact. */
function cannotWait(entry: Entry, link: Link): boolean {
  if (entry.kind === "deploy" || entry.kind === "fork") return true;
  const isTrouble = entry.kind === "source_gap" || (entry.kind === "run" && entry.run.status === "failed");
  return isTrouble && !link.isGathering && !link.spent;
}

/** Decides when what is waiting is worth a contact, and has the write buffer keep the same pace. */
export class Pacer implements Pace {
  batchMs = 0;
  readonly #followers = new Set<PaceFollower>();
  /** The entries up to this one can wait. */
  #quietThrough = 0;

  constructor(private readonly delivery: Delivery) {
    delivery.outbox.events.on("rules", () => this.tellFollowers());
  }

  isUrgent(table: string): boolean {
    return this.delivery.outbox.isUrgent(table);
  }

  follow(follower: PaceFollower): void {
    this.#followers.add(follower);
  }

  /** The first batch counts from the oldest artifact that waits, so that restarts neither put it off nor hurry it. */
  async start(routes: Route[]): Promise<void> {
    const { clock } = this.delivery.node.system;
    const batching = routes.filter(({ channel }) => channel.link.policy.batch);
    for (const { channel } of batching) channel.link.isGathering = true;
    for (const route of batching) {
      const { batch = 0 } = route.channel.link.policy;
      const oldest = await this.delivery.outbox.oldestWaiting(route.channel.link.lowestEver);
      // A time in the future says nothing of the wait.
      const waitedMs = oldest === undefined ? 0 : oldest > clock.now() ? batch : clock.now() - oldest;
      route.batchAt = clock.elapsed() + batch - waitedMs;
    }
  }

  /** Names the link that data is expected to leave by. */
  goBy(route: Route | undefined): void {
    const batchMs = route?.channel.link.policy.batch ?? 0;
    if (batchMs === this.batchMs) return;
    this.batchMs = batchMs;
    this.tellFollowers();
  }

  /** Lets a batch go, if one is due. It stays open through failures, until `closeBatch`. */
  async openBatch(route: Route): Promise<void> {
    const { link } = route.channel;
    const now = this.delivery.node.system.clock.elapsed();
    if (route.batchAt === undefined || route.batchAt > now) return;
    route.batchAt = now + (link.policy.batch ?? 0);
    for (const follower of this.#followers) await follower.beforeBatch();
    link.isGathering = false;
  }

  closeBatch(route: Route): void {
    route.channel.link.isGathering = route.batchAt !== undefined;
  }

  /** Whether there is something to send that the link should be woken for. */
  async hasWork(link: Link): Promise<boolean> {
    const { outbox, ledger, receipts, identity, notices } = this.delivery;
    const [first] = await outbox.next(1);
    if (first && first.priority <= link.lowest) return true;
    if (identity.hub.protocol === "arc") return false;
    if (earlyFileFor(this.delivery, link) || mayDownload(notices.downloads, link)) return true;
    const unsent = subtract(await ledger.kept(), receipts.known.entries);
    const newest = unsent.at(-1)?.[1];
    if (newest === undefined) return false;
    if (!first && !link.isGathering && !link.spent) return true;
    if (newest <= this.#quietThrough) return false;
    const fresh = await ledger.read(intersect(unsent, [[this.#quietThrough + 1, newest]]), lookedThroughBytes);
    if (fresh.some(({ text }) => cannotWait(JSON.parse(text), link))) return true;
    this.#quietThrough = newest;
    return false;
  }

  /**
   * Whether to send while a `sync` is still gathering. Such a request cannot declare what is gathered after it, so
   * another must follow, which would be a large share of the cost of a few readings.
   */
  async isWorthEarlyRequest(link: Link, isPatient: boolean): Promise<boolean> {
    if (earlyFileFor(this.delivery, link)) return true;
    const rows = await this.delivery.outbox.next(isPatient ? plenty.artifacts : 1, link.lowest);
    if (rows.length === 0) return false;
    if (!isPatient || rows[0]?.priority === urgent || rows.length === plenty.artifacts) return true;
    return rows.reduce((sum, { size }) => sum + size, 0) >= plenty.bytes;
  }

  tellFollowers(): void {
    for (const follower of this.#followers) follower.changed();
  }
}
