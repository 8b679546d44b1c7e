import fs from "node:fs";
import { Fault, parseJsonOr, parseOr } from "../../protocol/fault.js";
import { spokeId } from "../../protocol/names.js";
import { readPack } from "../../protocol/pack.js";
import { isParcelPath, maxParcelLabelBytes, type ParcelLabel, parcelLabel } from "../../protocol/parcel.js";
import { rangesOf, subtract } from "../../protocol/ranges.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { believed } from "../identity/holds.js";
import { addOrigin, broughtBy, isRelay, originOf } from "../identity/origins.js";
import { labels } from "../identity/registry.js";
import type { HubNode } from "../receive/node.js";
import { PackReceiver } from "../receive/pack-receiver.js";
import type { Original } from "../records/artifacts.js";
import { originalsUnder } from "../records/artifacts.js";
import { isHolder } from "../records/holdings.js";
import { type EpochName, listEpochs } from "../records/ledger/epochs.js";
import { abandonLedgers } from "../records/ledger/losses.js";
import { takeVerdicts } from "../records/reruns/reruns.js";
import { discardParcels, progressOf, saveProgress } from "./progress.js";
import { type RelayDb, relayDb } from "./schema.js";
import { hasUpstream } from "./upstream.js";

/** Relays within relays. */
const deepest = 8;

function badParcel(problem: string): Fault {
  return new Fault("integrity", "bad_parcel", `The parcel is not valid: ${problem}.`, "Check the relay that made it.");
}

async function labelOf(file: string): Promise<{ label: ParcelLabel; packAt: number }> {
  for await (const block of readBlocks(file, 0, maxParcelLabelBytes)) {
    const end = block.indexOf("\n");
    if (end > 0) return { label: parseJsonOr(parcelLabel, block.toString("utf8", 0, end), badParcel), packAt: end + 1 };
  }
  throw badParcel("it has no label");
}

/** Opens the parcels that relays have delivered, and takes their packs in as if each spoke had sent its own. */
export class Opener {
  readonly #mutex = new Mutex();
  readonly #db: RelayDb;

  constructor(private readonly node: HubNode) {
    this.#db = relayDb(node.db);
  }

  /** Opens what this spoke has delivered, if it is a relay. A parcel that is refused is kept, and tried again. */
  async open(spoke: string, maxArtifactBytes: number, onWork?: () => void): Promise<void> {
    if (await isRelay(this.node, spoke))
      await this.#mutex.run(() => this.#openAll(spoke, { maxArtifactBytes, onWork }, 1));
  }

  async #openAll(relay: string, options: Options, depth: number): Promise<void> {
    for (const { epoch, held } of await listEpochs(this.#db, { spoke: relay })) {
      const name = { spoke: relay, epoch };
      const before = await progressOf(this.#db, "open", name);
      const { settled } = held;
      const fresh = subtract(settled, before.settled);
      if (fresh.length === 0) continue;
      const refused: number[] = [];
      let note: string | null = null;
      for await (const parcel of originalsUnder(this.#db, name, fresh)) {
        if (!isParcelPath(parcel.path)) continue;
        await this.#openOne(relay, parcel, options, depth).catch((error: unknown) => {
          const { message, remedy } = Fault.from(error);
          refused.push(parcel.seq);
          note = `${parcel.path}: ${message} ${remedy}`;
        });
      }
      if (note !== null && note !== before.note) this.node.log.warn({ relay }, note);
      await saveProgress(this.#db, "open", name, { ...before, note, settled: subtract(settled, rangesOf(refused)) });
      const goesUp = hasUpstream(this.node) && !(await originOf(this.node, relay));
      if (!goesUp) await discardParcels(this.node, name, subtract(fresh, rangesOf(refused)));
    }
  }

  async #openOne(relay: string, { location }: Original, options: Options, depth: number): Promise<void> {
    const { node } = this;
    const file = await node.store.localFile(location);
    const { label, packAt } = await labelOf(file);
    if (label.hub === node.id || label.through.includes(node.id) || depth > deepest) {
      const message = `It has been through hub ${node.id} already, or through over ${deepest} relays.`;
      throw new Fault("conflict", "relay_loop", message, "Hubs must not relay in a circle: remove one relay.");
    }
    const spoke = await this.#admit(relay, label);
    const name = { spoke, epoch: label.epoch };
    const signer = { ...name, publicKey: label.key, head: label.head, signedAs: label };
    const receiver = new PackReceiver(node, signer, { ...options, route: `relay:${relay}` });
    async function* pack(): AsyncGenerator<Buffer> {
      for await (const chunk of fs.createReadStream(file, { start: packAt, highWaterMark: 256 << 10 })) {
        options.onWork?.();
        yield chunk;
      }
    }
    if (await takeVerdicts(this.#db, { spoke, relay }, label.reruns ?? [], node.system.clock.now()))
      node.events.emit("artifacts", { spoke, paths: [] });
    await receiver.take(readPack(pack()));
    await this.#noteNews(relay, name, label);
    if (await isRelay(node, spoke)) await this.#openAll(spoke, options, depth + 1);
    if (receiver.refused[0]) throw badParcel(receiver.refused[0].message.replace(/\.$/, ""));
  }

  /** The spoke's ID on this hub, which is its own unless that is taken. A relay speaks only for spokes that it brought. */
  async #admit(relay: string, label: ParcelLabel): Promise<string> {
    const known = await broughtBy(this.node, relay, label.spoke);
    if (known && known.origin_hub !== label.hub) {
      throw badParcel(`${label.spoke} was a spoke of hub ${known.origin_hub}, and it names hub ${label.hub}`);
    }
    const id = known?.spoke_id ?? (await this.#freeId(label.spoke, `${label.spoke}@${relay}`));
    const origin = { spoke_id: id, via: relay, origin_spoke: label.spoke, origin_hub: label.hub };
    if (!known) await addOrigin(this.node, origin);
    const spoke = { id, name: label.name, labels: parseOr(labels, label.labels, badParcel), relay: label.relay };
    await this.node.registry.addNew([spoke], relay);
    await this.node.registry.credentials(id);
    const [chain] = await listEpochs(this.#db, { spoke: id, epoch: label.epoch });
    if (chain && chain.publicKey !== label.key) throw badParcel(`it names another key for epoch ${label.epoch}`);
    return id;
  }

  async #freeId(...choices: string[]): Promise<string> {
    for (const id of choices) {
      let isTaken = id === this.node.id || !spokeId.safeParse(id).success;
      isTaken ||= !!(await this.node.registry.find(id));
      // A removed spoke's files stay, and so its name stays its own.
      isTaken ||= (await isHolder(this.#db, id)) || (await listEpochs(this.#db, { spoke: id })).length > 0;
      isTaken ||= !!(await originOf(this.node, id));
      if (!isTaken) return id;
    }
    throw new Fault("conflict", "spoke_exists", `${choices.join(" and ")} are taken.`, "Give the spoke another ID.");
  }

  async #noteNews(relay: string, { spoke, epoch }: EpochName, label: ParcelLabel): Promise<void> {
    const { node } = this;
    if (label.abandoned) return abandonLedgers(this.#db, spoke, epoch);
    // Parcels arrive in any order.
    const { heard_through } = await node.registry.get(spoke);
    const now = node.system.clock.now();
    if (label.heard_through === undefined || label.heard_through < (believed(heard_through, now) ?? 0)) return;
    await node.registry.setKey(spoke, label.key);
    await node.registry.seen(spoke, {
      route: `relay:${relay}`,
      // A relay whose clock is ahead cannot say when its spoke declared.
      heardThrough:
        label.declared && !believed(label.declared.through, now) ? undefined : Math.min(label.heard_through, now),
      skewMs: label.clock_skew_ms,
      greeting: label,
    });
  }
}

interface Options {
  maxArtifactBytes: number;
  onWork?(): void;
}
