// It uses the session's services, and not the library's subscriptions, which pass over failures and lost messages.
import { promisify } from "node:util";
import {
  AttributeIds,
  DataChangeNotification,
  type MonitoredItemNotification,
  MonitoringMode,
  makeBrowsePath,
  type NodeId,
  PublishRequest,
  StatusChangeNotification,
  TimestampsToReturn,
} from "node-opcua-client";
import { Fault, type FaultBody } from "../../../../../../protocol/fault.js";
import type { Reading } from "../../../../listening/source.js";
import type { OpcuaOptions } from "../options.js";
import { answerMs, type Connection } from "./connection.js";
import { qualityOf, sourceTimeOf, typeName, valueIn } from "./values.js";

/** An alarm must not wait longer for its reading. */
const longestPublishMs = 500;
const keepAliveMs = 2000;
/** How long the server keeps changes for a daemon that is busy. */
const lifetimeMs = 60_000;
const retryMs = 10_000;

export interface Facts {
  /** How long the server keeps a change before it sends it. */
  publishMs: number;
  columns: Record<string, string | null>;
}

export interface News {
  changes: { name: string; reading: Reading }[];
  losses: { agoMs: number; reason: string }[];
  /** All the nodes that give nothing now, by name. */
  refused: Map<string, FaultBody>;
  /** Set when they have changed. */
  facts?: Facts;
}

interface Item {
  name: string;
  id: string;
  isWatched?: boolean;
  unit?: string;
  refusal?: FaultBody;
  /** When the server last told of it, by the monotonic clock. */
  heardAt: number;
}

export class Subscription {
  /** An item's place is its handle. */
  readonly #items: Item[];
  #id = 0;
  #publishMs = 0;
  #silenceMs = 0;
  #triedAt = 0;
  #heardAt = 0;
  #expected = Number.POSITIVE_INFINITY;
  #unacknowledged: number[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly options: OpcuaOptions,
  ) {
    this.#items = Object.entries(options.nodes ?? {}).map(([name, id]) => ({ name, id, heardAt: performance.now() }));
  }

  async start(): Promise<Facts> {
    const interval = Math.min(this.options.every, longestPublishMs);
    const made = await this.connection.session.createSubscription({
      requestedPublishingInterval: interval,
      requestedMaxKeepAliveCount: Math.ceil(keepAliveMs / interval),
      requestedLifetimeCount: Math.ceil(lifetimeMs / interval),
      ...{ maxNotificationsPerPublish: 10_000, publishingEnabled: true },
    });
    [this.#id, this.#publishMs, this.#heardAt] = [
      made.subscriptionId,
      made.revisedPublishingInterval,
      performance.now(),
    ];
    this.#silenceMs = Math.ceil(this.#publishMs * made.revisedMaxKeepAliveCount) + answerMs;
    await this.#watch();
    return this.#facts();
  }

  /** Waits for the server's next message. One comes every few seconds, even when nothing has changed. */
  async next(): Promise<News> {
    const news: News = { changes: [], losses: [], refused: new Map() };
    if (this.#items.some(({ isWatched }) => !isWatched) && performance.now() - this.#triedAt > retryMs) {
      await this.connection.readNamespaces();
      await this.#watch();
      news.facts = this.#facts();
    }
    const { session } = this.connection;
    const request = new PublishRequest({
      requestHeader: { timeoutHint: this.#silenceMs },
      subscriptionAcknowledgements: this.#unacknowledged.map((sequenceNumber) => ({
        subscriptionId: this.#id,
        sequenceNumber,
      })),
    });
    const response = await promisify(session.publish.bind(session))(request);
    if (!response) throw new Error("it gave an empty answer");
    const { sequenceNumber, notificationData } = response.notificationMessage;
    const parts = notificationData ?? [];
    if (sequenceNumber > this.#expected)
      news.losses.push({ agoMs: performance.now() - this.#heardAt, reason: "the server skipped a message" });
    // A message with nothing in it bears the number of the next.
    this.#unacknowledged = parts.length > 0 ? [sequenceNumber] : [];
    [this.#expected, this.#heardAt] = [sequenceNumber + this.#unacknowledged.length, performance.now()];
    for (const part of parts) {
      if (part instanceof StatusChangeNotification) throw new Error(`it ended the subscription (${part.status.name})`);
      if (part instanceof DataChangeNotification)
        for (const change of part.monitoredItems ?? []) this.#take(change, news);
    }
    for (const { name, refusal } of this.#items) if (refusal) news.refused.set(name, refusal);
    return news;
  }

  #facts(): Facts {
    const columns = Object.fromEntries(this.#items.map(({ name, unit }) => [name, unit ?? null]));
    return { publishMs: this.#publishMs, columns };
  }

  #take({ clientHandle, value: given }: MonitoredItemNotification, news: News): void {
    const item = this.#items[clientHandle];
    if (!item) return;
    const { name } = item;
    if (given.statusCode.hasOverflowBit)
      news.losses.push({ agoMs: performance.now() - item.heardAt, reason: `the server dropped changes of ${name}` });
    item.heardAt = performance.now();
    const [value, time] = [valueIn(given), sourceTimeOf(given)];
    if (value === undefined) {
      this.#refuse(
        item,
        `it is a structure (${typeName(given.value)})`,
        "List its members, which `hubward browse` shows.",
      );
      return;
    }
    item.refusal = undefined;
    news.changes.push({
      name,
      reading: { ...(time && { time }), node: name, quality: qualityOf(given), [name]: value },
    });
  }

  #refuse(
    item: Item,
    why: string,
    remedy = "Check its ID with `hubward browse`, and that the user may read it.",
  ): void {
    item.refusal = new Fault(
      "unavailable",
      "node_refused",
      `${item.name}, at ${item.id}, cannot be read: ${why}.`,
      remedy,
    ).toJSON();
  }

  /** Asks for the items that the server does not watch yet. */
  async #watch(): Promise<void> {
    const { connection, options } = this;
    const wanted = this.#items.flatMap((item, clientHandle) => {
      const nodeId = item.isWatched ? undefined : connection.nodeId(item.id);
      if (!item.isWatched && !nodeId) this.#refuse(item, "the server has no such namespace");
      return nodeId ? { item, clientHandle, nodeId } : [];
    });
    const queueSize = Math.max(100, Math.ceil(answerMs / options.every));
    const results = await connection.inParts(wanted, async (part) => {
      const itemsToCreate = part.map(({ nodeId, clientHandle }) => ({
        itemToMonitor: { nodeId, attributeId: AttributeIds.Value },
        monitoringMode: MonitoringMode.Reporting,
        requestedParameters: { clientHandle, samplingInterval: options.every, queueSize, discardOldest: true },
      }));
      const request = { subscriptionId: this.#id, timestampsToReturn: TimestampsToReturn.Both, itemsToCreate };
      return (await connection.session.createMonitoredItems(request)).results;
    });
    for (const [at, { item }] of wanted.entries()) {
      const status = results[at]?.statusCode;
      item.isWatched = status?.isBad() === false;
      if (!item.isWatched) this.#refuse(item, String(status?.name));
    }
    // A server need not offer this service. If it is the connection that has failed, the next request shows that.
    await this.#readUnits(wanted.filter(({ item }) => item.isWatched)).catch(() => {});
    this.#triedAt = performance.now();
  }

  async #readUnits(watched: { item: Item; nodeId: NodeId }[]): Promise<void> {
    const { connection } = this;
    const paths = watched.map(({ nodeId }) => makeBrowsePath(nodeId, ".EngineeringUnits"));
    const found = await connection.inParts(paths, (part) => connection.session.translateBrowsePath(part));
    const having = watched.flatMap(
      ({ item }, at) => found[at]?.targets?.slice(0, 1).map(({ targetId }) => ({ item, targetId })) ?? [],
    );
    const units = await connection.inParts(having, (part) =>
      connection.session.read(part.map(({ targetId }) => ({ nodeId: targetId }))),
    );
    for (const [at, { item }] of having.entries()) item.unit = units[at]?.value.value?.displayName?.text || undefined;
  }
}
