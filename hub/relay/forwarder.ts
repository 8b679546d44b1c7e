import { createHash } from "node:crypto";
import path from "node:path";
import { z } from "zod";
import { declarationLimits } from "../../protocol/declaration.js";
import { Fault } from "../../protocol/fault.js";
import { type Priority, priorities } from "../../protocol/names.js";
import { type OutgoingMember, writePack } from "../../protocol/pack.js";
import { bytesOnlyMark, type ParcelLabel, parcelPath } from "../../protocol/parcel.js";
import { countOf, intersect, type Ranges, subtract, union } from "../../protocol/ranges.js";
import type { Holdings } from "../../protocol/receipt.js";
import { Fact } from "../../src/delivery/fact.js";
import { inBlocks } from "../../src/delivery/uplink/compress.js";
import { workFolder } from "../../src/platform/folders.js";
import { inChunks } from "../../src/platform/state/state.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { believed } from "../identity/holds.js";
import { heartbeatMs, hubsBelow, isRelay, relayingBySpoke } from "../identity/origins.js";
import type { HubNode } from "../receive/node.js";
import type { Epoch } from "../records/ledger/epochs.js";
import { isCurrentEpoch, listEpochs, parseHoldings } from "../records/ledger/epochs.js";
import { verdictsOf } from "../records/reruns/reruns.js";
import { fillParcel, type ParcelContents } from "./parcel-contents.js";
import { artifactsByPriority } from "./priorities.js";
import { discardParcels, progressOf, saveProgress } from "./progress.js";
import { type RelayDb, relayDb } from "./schema.js";
import type { Upstream, UpstreamNode } from "./upstream.js";

const begunFact = new Fact("relay_begun", z.boolean());
const heldNewsEveryMs = 60_000;
/** While parcels cannot leave, a spoke's data gathers for up to this long, since each parcel costs 300 bytes more. */
const gatherAtMostMs = 600_000;

const without = (from: Holdings, taken: Holdings): Holdings => ({
  entries: subtract(from.entries, taken.entries),
  settled: subtract(from.settled, taken.settled),
});

/** Wraps what the hub's own spokes have delivered in parcels, and queues those for the hub above. */
export class Forwarder {
  readonly #mutex = new Mutex();
  readonly #db: RelayDb;
  /** When each spoke last had a parcel with no artifacts in it. */
  readonly #newsAt = new Map<string, number>();
  /** When all that each chain had was last put in parcels. */
  readonly #wrappedAt = new Map<string, number>();
  readonly #gathering = new Map<string, number>();

  constructor(
    private readonly node: HubNode,
    private readonly upstream: Upstream,
  ) {
    this.#db = relayDb(node.db);
  }

  /** How many artifacts wait for a later parcel. */
  get gathering(): number {
    return [...this.#gathering.values()].reduce((sum, count) => sum + count, 0);
  }

  /** `eager` also reports each spoke that has been heard from at all since its last parcel. */
  forward(eager: boolean, wrapsAll = eager): Promise<void> {
    return this.#mutex.run(async () => {
      const up = await this.upstream.node();
      const through = await hubsBelow(this.node);
      const above = up.delivery.identity.hub.id;
      if (through.includes(above)) {
        const message = `Hub ${above} is this hub or delivers to it, so it cannot be its upstream.`;
        throw new Fault("conflict", "relay_loop", message, `Stop the hub, and delete ${up.dir}.`);
      }
      await this.#startOverIfNew(up);
      await this.#review(up);
      if (wrapsAll) for (const times of [this.#newsAt, this.#wrappedAt]) times.clear();
      const relaying = await relayingBySpoke(this.node);
      for (const epoch of await listEpochs(this.#db)) {
        if (relaying.get(epoch.spoke)?.via !== undefined) continue;
        await this.#forwardChain(up, epoch, await this.#labelOf(epoch, through), eager);
      }
    });
  }

  /** Artifacts that were received before this time have a receipt from above, or are not forwarded. */
  async receiptedBefore(): Promise<number> {
    const now = this.node.system.clock.now();
    await this.forward(false, true);
    const open = this.#db.selectFrom("parcels").select(({ fn }) => fn.min("oldest").as("oldest"));
    return Math.min(now, (await open.executeTakeFirst())?.oldest ?? now);
  }

  /** What was queued in an upstream spoke that has since been deleted may never have left. */
  async #startOverIfNew({ db }: UpstreamNode): Promise<void> {
    if (await begunFact.read(db)) return;
    await this.#db.deleteFrom("relay_progress").where("job", "=", "forward").execute();
    await this.#db.deleteFrom("parcels").execute();
    await begunFact.write(db, true);
  }

  /** Forgets the parcels that have a receipt, and takes back what was in those that were lost on this hub. */
  async #review({ delivery, db }: UpstreamNode): Promise<void> {
    for (const some of inChunks(await this.#db.selectFrom("parcels").selectAll().execute())) {
      const rows = await delivery.outbox.onPaths(
        db,
        some.map((parcel) => parcel.path),
      );
      const states = new Map(rows.map((row) => [row.path, row.state]));
      for (const parcel of some) {
        // The outbox prunes only what is synced.
        const state = states.get(parcel.path) ?? "synced";
        const name = { spoke: parcel.spoke_id, epoch: parcel.epoch };
        if (state === "skipped") {
          const progress = await progressOf(this.#db, "forward", name);
          await saveProgress(this.#db, "forward", name, {
            ...progress,
            ...without(progress, parseHoldings(parcel)),
            note: null,
          });
        } else if (state !== "synced") continue;
        else if (await isRelay(this.node, name.spoke))
          await discardParcels(this.node, name, parseHoldings(parcel).settled);
        await this.#db.deleteFrom("parcels").where("path", "=", parcel.path).execute();
      }
    }
  }

  async #labelOf(chain: Epoch, hubs: string[]): Promise<ParcelLabel> {
    const { spoke: id, epoch, publicKey: key, abandoned } = chain;
    // A removed spoke's ledger still goes up.
    const spoke = await this.node.registry.find(id);
    // A moment is good only with the head that the hub had by then, and the chain may have been read before it.
    const [{ head } = chain] = await listEpochs(this.#db, { spoke: id, epoch });
    const through =
      (isCurrentEpoch(chain) && believed(spoke?.heard_through ?? null, this.node.system.clock.now())) || undefined;
    const reruns = await verdictsOf(this.#db, id);

    return {
      ...{ version: 1, through: hubs, spoke: id, hub: this.node.id, epoch, key, head, abandoned },
      ...{ relay: await isRelay(this.node, id), name: spoke?.name ?? id, labels: spoke?.labels ?? {} },
      heard_through: through,
      declared: through && spoke?.holds ? { through, holds: spoke.holds } : undefined,
      clock_skew_ms: spoke?.clock_skew_ms ?? undefined,
      vitals: spoke?.vitals,
      reruns: reruns.length > 0 ? reruns : undefined,
    };
  }

  async #forwardChain(up: UpstreamNode, chain: Epoch, label: ParcelLabel, eager: boolean): Promise<void> {
    const { spoke, hub, epoch, heard_through = null } = label;
    const held = { ...chain.held };
    // A parcel that was refused here goes no further, which is also what ends a loop.
    if (label.relay) held.settled = intersect(held.settled, (await progressOf(this.#db, "open", label)).settled);
    let progress = await progressOf(this.#db, "forward", label);
    // A hold's moment moves with every run, which is no more news than a later contact is.
    const holds = label.declared?.holds?.map(({ since, rows, ...hold }) =>
      since === undefined ? { ...hold, rows } : hold,
    );
    const note = JSON.stringify([
      label.head,
      label.abandoned,
      label.vitals?.problems,
      holds,
      label.vitals?.budget?.spent,
      ...(label.reruns ?? []),
    ]);
    const unheardMs = Math.abs((heard_through ?? 0) - (progress.heard_through ?? 0));
    let isNews = note !== progress.note || unheardMs >= (eager ? 1 : heartbeatMs);

    const waiting = without(held, progress);
    const artifacts = await artifactsByPriority(this.#db, label, waiting.settled, up.delivery.outbox);
    const linkHolds = await up.uplink.holds();
    const isHeld = (rank: number): boolean => ["priority", "budget"].includes(linkHolds[rank]?.reason ?? "");

    // Data that is held back must not cause a contact each time that more of it comes.
    const now = this.node.system.clock.elapsed();
    const hasHeld = artifacts.some((seqs, rank) => seqs.length > 0 && isHeld(rank));
    const isQuiet = hasHeld && now - (this.#newsAt.get(spoke) ?? Number.NEGATIVE_INFINITY) < heldNewsEveryMs;
    const wrappedAt = this.#wrappedAt.get(`${spoke} ${epoch}`) ?? Number.NEGATIVE_INFINITY;
    const isGathering = now - wrappedAt < gatherAtMostMs && (await up.uplink.isPaused());
    const wait = linkHolds.findLast((_, rank) => isHeld(rank));
    if (wait && label.declared && (hasHeld || (await this.#hasHeldParcels(spoke)))) {
      const name = `${this.node.id} relay's ${wait.link}`.slice(0, declarationLimits.name);
      label.declared.holds = [...(label.declared.holds ?? []), { reason: wait.reason, name }].slice(
        0,
        declarationLimits.holds,
      );
    }

    const wrap = async (contents: ParcelContents, priority: Priority, tellsNews: boolean): Promise<void> => {
      const { entries, settled } = contents.covers;
      progress = {
        ...progress,
        entries: union(progress.entries, entries),
        settled: union(progress.settled, settled),
        ...(tellsNews && { note, heard_through }),
      };
      isNews &&= !tellsNews;
      const row = {
        ...{ spoke_id: spoke, epoch, entries: JSON.stringify(entries), settled: JSON.stringify(settled) },
        oldest: contents.files.length > 0 ? Math.min(...contents.files.map(({ received_at }) => received_at)) : null,
        // A crash after this only makes the parcel again, which the hub above takes as a repeat.
        path: await this.#queue(up, label, contents, priority, tellsNews ? "" : bytesOnlyMark),
      };
      await this.node.db.transaction().execute(async (trx) => {
        await relayDb(trx).insertInto("parcels").values(row).execute();
        await saveProgress(relayDb(trx), "forward", label, progress);
      });
    };

    for (const [rank, priority] of priorities.entries()) {
      if ((isQuiet && isHeld(rank)) || (isGathering && priority !== "urgent")) continue;
      for (let settled = artifacts[rank] ?? []; settled.length > 0; ) {
        const contents = await fillParcel(this.node, { spoke, hub, epoch }, { entries: [], settled });
        settled = subtract(settled, union(contents.covers.settled, contents.damaged));
        if (contents.covers.settled.length === 0) continue;
        // What a parcel that is held back says must go up without it as well.
        if (!isHeld(rank)) {
          const carried = union(
            ...contents.segments.map(({ first, texts }): Ranges => [[first, first + texts.length - 1]]),
          );
          const others = intersect(subtract(waiting.settled, union(...artifacts)), carried);
          contents.covers = {
            entries: intersect(waiting.entries, carried),
            settled: union(contents.covers.settled, others),
          };
        }
        await wrap(contents, priority, !isHeld(rank));
      }
    }

    const left = isGathering ? countOf(subtract(union(...artifacts), progress.settled)) : 0;
    if (left > 0) this.#gathering.set(`${spoke} ${epoch}`, left);
    else this.#gathering.delete(`${spoke} ${epoch}`);
    if (isGathering) return;
    this.#wrappedAt.set(`${spoke} ${epoch}`, now);
    if (isQuiet) return;
    let due = without(held, { ...progress, settled: union(progress.settled, ...artifacts) });
    while (isNews || due.entries.length + due.settled.length > 0) {
      const contents = await fillParcel(this.node, { spoke, hub, epoch }, due);
      due = without(due, contents.covers);
      // News of what is declared goes ahead of a backlog, so that the hub above knows what it is missing.
      await wrap(contents, "high", true);
      this.#newsAt.set(spoke, now);
    }
  }

  async #hasHeldParcels(spoke: string): Promise<boolean> {
    const parcels = this.#db.selectFrom("parcels").select("path").where("spoke_id", "=", spoke);
    return (await parcels.where("path", "like", `%${bytesOnlyMark}.parcel`).limit(1).executeTakeFirst()) !== undefined;
  }

  /** Returns the parcel's path. */
  async #queue(
    up: UpstreamNode,
    label: ParcelLabel,
    { segments, files }: ParcelContents,
    priority: Priority,
    mark: string,
  ): Promise<string> {
    const { store, system } = this.node;
    async function* members(): AsyncGenerator<OutgoingMember> {
      for (const segment of segments) yield { segment };
      for (const { seq, size, location } of files) {
        yield { seq, offset: 0, length: size, body: readBlocks(await store.localFile(location)) };
      }
    }
    const file = path.join(workFolder(up.dir), "parcel");
    const hash = createHash("sha256");
    let size = 0;
    const handle = await system.disk.open(file, "w");
    try {
      const write = async (chunk: Buffer): Promise<void> => {
        hash.update(chunk);
        size += chunk.length;
        await handle.write(chunk);
      };
      await write(Buffer.from(`${JSON.stringify(label)}\n`));
      for await (const block of inBlocks(writePack(members()), 256 << 10)) await write(block);
    } finally {
      await handle.close();
    }
    const parcel = {
      file,
      path: parcelPath(label.spoke, system.random(12).toString("hex") + mark),
      sha256: hash.digest("hex"),
      size,
    };
    await up.commit({ files: [{ ...parcel, priority }] });
    return parcel.path;
  }
}
