import fs from "node:fs";
import path from "node:path";
import { sha256 } from "../../../protocol/crypto.js";
import { messageOf } from "../../../protocol/fault.js";
import type { Order } from "../../../protocol/orders.js";
import type { DeliverySettings } from "../../../src/delivery/link/settings.js";
import type { Brokers } from "../../../src/live/mqtt/settings.js";
import { type OrderedSettings, parseOrderedSettings, writtenSettings } from "../../../src/node/ordered-settings.js";
import type { NodeSettings } from "../../../src/platform/settings/node.js";
import { secretIn } from "../../../src/platform/settings/secret-variable.js";
import type { SpokeNode } from "../../node.js";
import type { Fence } from "../fence.js";
import { orderFolders } from "../folders.js";
import { type Given, type Running, refusal, type Standing } from "../kind.js";

type Settings = NodeSettings & DeliverySettings & { mqtt: Brokers; retention: { keep_synced: number } };

function laidOver(under: Settings, { links, priorities, sync, retention, storage, mqtt }: OrderedSettings): Settings {
  return {
    ...{ ...under, links: links ?? under.links, priorities: priorities ?? under.priorities },
    sync: { ...under.sync, ...sync },
    retention: { ...under.retention, ...retention },
    storage: { ...under.storage, ...storage },
    mqtt: Object.fromEntries(
      Object.entries({ ...under.mqtt, ...mqtt }).flatMap(([name, one]) => (one ? [[name, one]] : [])),
    ),
  };
}

/** Settings from the hub. They are laid over the device's own, the latest on top, and `hubward.yaml` is left as it is. */
export class SettingsOrders implements Standing {
  readonly kind = "settings";
  readonly needs = "settings";
  /** Each change is made through this, so that a trial can follow it. */
  around = (change: () => Promise<void>): Promise<void> => change();
  inForce: Running[] = [];
  readonly #own: Settings;

  constructor(
    private readonly node: SpokeNode,
    private readonly fence: Fence,
  ) {
    this.#own = node.settings as Settings;
  }

  /** By dotted key, as the admin wrote them. */
  get written(): Record<string, unknown> {
    return Object.fromEntries(this.inForce.flatMap(({ text }) => writtenSettings(text)));
  }

  /** The node's settings with these orders. One that the device no longer allows counts for nothing. */
  with(orders: Running[]): Settings {
    return this.#allowed(orders).reduce((under, order) => laidOver(under, this.#read(order)), this.#own);
  }

  waitsFor({ text }: Given, other: Order): boolean {
    return other.kind === "file" && text.includes(`${orderFolders.inbox}/${other.text}`);
  }

  async prepare(order: Given): Promise<Pick<Running, "text" | "digest">> {
    for (const one of Object.values(this.#read(order).mqtt ?? {})) {
      if (one?.password) this.node.secrets.require(secretIn(one.password) ?? "");
      // It could never connect, and must not take the place of a broker that does.
      const missing = [one?.ca, one?.cert, one?.key].find(
        (file) => file && !fs.existsSync(path.resolve(this.node.dir, file)),
      );
      if (missing) throw refusal(`It needs ${missing}, which the device does not have.`);
    }
    return { text: order.text, digest: sha256(order.text) };
  }

  async whyStopped(running: Running): Promise<string | undefined> {
    return this.#objectionTo(running);
  }

  async enforce(all: Running[]): Promise<void> {
    if (all.length === 0 && this.inForce.length === 0) return;
    await this.around(async () => {
      this.inForce = this.#allowed(all);
      this.node.settings = this.with(all);
      for (const service of this.node.services) await service.configure?.(this.node.settings);
    });
  }

  #allowed(orders: Running[]): Running[] {
    const allowed = orders.filter((order) => order.kind === this.kind && !this.#objectionTo(order));
    return allowed.sort((a, b) => a.serial - b.serial);
  }

  #objectionTo(order: Given): string | undefined {
    try {
      return void this.#read(order);
    } catch (error) {
      return messageOf(error);
    }
  }

  /** Throws what the device does not allow. */
  #read({ name, text }: Given): OrderedSettings {
    const settings = parseOrderedSettings(name, text);
    const { links, storage } = this.#own;
    const known = [this.node.delivery.identity.hub.url, ...links.flatMap(({ url }) => url ?? [])];
    const isKnown = (url: string): boolean => known.some((own) => new URL(own).origin === new URL(url).origin);
    const reaches = [
      ...(settings.links ?? []).flatMap(({ url }) => (url && !isKnown(url) ? { url } : [])),
      ...Object.values(settings.mqtt ?? {}).flatMap((broker) => {
        const { url, password, ca, cert, key } = broker ?? {};
        const paths = [ca, cert, key].flatMap((file) => (file ? { path: file } : []));
        return [...(url ? [{ url }] : []), ...(password ? [{ secret: secretIn(password) ?? "" }] : []), ...paths];
      }),
    ];
    const drops = storage.when_full !== "refuse" && (settings.storage?.quota ?? Infinity) < (storage.quota ?? Infinity);
    const objection = drops
      ? `The hub may not lower storage.quota here: with when_full ${storage.when_full}, that deletes data which has no receipt.`
      : reaches.map((reach) => this.fence.whyNot(reach)).find(Boolean);
    if (objection) throw refusal(objection);
    return settings;
  }
}
