import type { IPublishPacket, MqttClient } from "mqtt";
import type { Hold } from "../../../protocol/declaration.js";
import { Fault } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";
import type { Check } from "../../platform/service.js";
import { Wakeup } from "../../platform/system/clock.js";
import { Mutex } from "../../platform/system/mutex.js";
import { backoff } from "../../platform/system/system.js";
import type { Limits } from "../../table/rows/write.js";
import type { WriteBuffer } from "../buffer/buffer.js";
import type { IngestTables } from "../schema.js";
import { brokerFault, connect, subscribe } from "./connect.js";
import { type Message, MessageReader, type Read } from "./messages.js";
import { SessionRecord } from "./session-record.js";
import type { BrokerSettings } from "./settings.js";
import type { EdgeNodes } from "./sparkplug/edge-nodes.js";
import { matchTopic } from "./topics.js";

/** Past this much that is not yet durable, the socket is left unread. Each message counts a little for itself. */
const maxWaitingBytes = 8 * 2 ** 20;
const messageOverheadBytes = 8192;
/** After a crash, a lost session is reported from up to this long before it. */
const noteConnectedEveryMs = 600_000;
/** Gaps in a sequence are committed this often, so that a flapping sender cannot flood the ledger. */
const saveGapsEveryMs = 2000;
/** The library sends no PUBACK for a message whose handler fails. That lets many messages share one fsync. */
const acknowledgeLater = new Error("acknowledged once durable");

/** Keeps a persistent session with one broker, and acknowledges each message once it is in the write-ahead log. */
export class Subscriber {
  connected = false;
  /** Why it is not connected, or not getting all that it should. */
  problems: Fault[] = [];
  readonly totals = { messages: 0, quarantined: 0 };
  readonly #reader: MessageReader;
  /** How many of `totals.quarantined` the session's record counts, and when that was written. */
  #noted = { quarantined: 0, at: 0 };
  /** When the broker last showed that the session was alive. */
  #lastPacketAt = 0;
  readonly #noting = new Mutex();
  readonly #clientId: string;
  readonly #record: SessionRecord;
  /** Set while it runs with a Sparkplug subscription. */
  #edgeNodes?: EdgeNodes;

  constructor(
    readonly name: string,
    readonly settings: BrokerSettings,
    private readonly node: Node,
    limits: Limits,
  ) {
    this.#reader = new MessageReader(`mqtt.${name}`, limits);
    this.#clientId = settings.client_id ?? `hubward-${node.id}-${name}`;
    this.#record = new SessionRecord(node.db.withTables<IngestTables>(), `${settings.url} ${this.#clientId}`);
  }

  async run(buffer: WriteBuffer, signal: AbortSignal): Promise<void> {
    await this.#reader.load(this.settings.subscribe);
    const loop = { job: `record the gaps of MQTT ${this.name}`, everyMs: saveGapsEveryMs };
    const saving = this.#hasSparkplug && this.node.loops.repeat(loop, signal, async () => this.#edgeNodes?.save());
    await Promise.all([saving, this.#keepConnected(buffer, signal)]);
    this.#edgeNodes = undefined;
  }

  get #hasSparkplug(): boolean {
    return this.settings.subscribe.some(({ format }) => format === "sparkplug");
  }

  async #storedEdgeNodes(): Promise<EdgeNodes> {
    const edgeNodes = new (await import("./sparkplug/edge-nodes.js")).EdgeNodes(this.node, this.#record.session);
    await edgeNodes.load();
    return edgeNodes;
  }

  async #openSparkplug(): Promise<void> {
    const decode = await (await import("../protobuf/decode.js")).loadDecoder();
    this.#edgeNodes = await this.#storedEdgeNodes();
    this.#reader.sparkplug = new (await import("./sparkplug/reader.js")).SparkplugReader(decode, this.#edgeNodes);
  }

  async #keepConnected(buffer: WriteBuffer, signal: AbortSignal): Promise<void> {
    const { system, log } = this.node;
    for (let failures = 0; !signal.aborted; failures++) {
      const startedAt = system.clock.elapsed();
      const fault = await this.#session(buffer, signal).catch((error: unknown) => brokerFault(error, this.settings));
      if (!fault || signal.aborted) return;
      if (fault.message !== this.problems[0]?.message)
        log.warn({ broker: this.name, remedy: fault.remedy }, fault.message);
      this.problems = [fault];
      if (system.clock.elapsed() - startedAt > 60_000) failures = 0;
      await system.clock.sleep(backoff(system, failures + 1, 500, 30_000), signal);
    }
  }

  /** Where there is no live connection to ask, it tries one under another ID, so that the session is left alone. */
  async doctor(): Promise<Check[]> {
    const problems = this.connected ? this.problems : await this.#probe();
    const subject = `mqtt.${this.name}`;
    if (problems.length === 0) return [{ subject, ok: true, message: `${this.settings.url} grants every topic.` }];
    return problems.map(({ message, remedy }) => ({ subject, ok: false, message, remedy }));
  }

  async holds(): Promise<Hold[]> {
    const isStale = this.connected && this.node.system.clock.elapsed() - this.#noted.at > noteConnectedEveryMs;
    if (isStale || this.totals.quarantined > this.#noted.quarantined) await this.#note(this.connected);
    const { quarantined: rows } = await this.#record.state();
    const edgeNodes = this.#hasSparkplug ? (this.#edgeNodes ?? (await this.#storedEdgeNodes())) : undefined;
    // With replicas, the one that is connected may be another.
    const offline = edgeNodes?.holds(this.connected || (!this.#edgeNodes && this.node.coordination.hasPeers)) ?? [];
    return rows > 0
      ? [{ reason: "quarantined", name: `MQTT ${this.name}`, tables: this.#tables, rows }, ...offline]
      : offline;
  }

  /** Unset where messages name their own tables. */
  get #tables(): string[] | undefined {
    const tables = this.settings.subscribe.flatMap(({ table }) => table ?? []);
    return tables.length === this.settings.subscribe.length ? [...new Set(tables)] : undefined;
  }

  #note(isConnected: boolean): Promise<void> {
    const { clock } = this.node.system;
    return this.#noting.run(async () => {
      const [before, { quarantined }] = [await this.#record.state(), this.totals];
      await this.#record.saveState({
        connected_at: isConnected ? this.#lastPacketAt : before.connected_at,
        quarantined: before.quarantined + quarantined - this.#noted.quarantined,
      });
      this.#noted = { quarantined, at: clock.elapsed() };
    });
  }

  /** The broker has forgotten the session, and with it whatever was published while this node was away. */
  async #reportLostSession(): Promise<void> {
    const { connected_at } = await this.#record.state();
    const [from, until] = [connected_at || undefined, Math.ceil(this.node.system.clock.now())];
    const reason = "the broker had forgotten the session";
    this.node.log.warn({ broker: this.name }, `${reason}, so what was published meanwhile is lost`);
    await this.node.commit({
      files: [],
      gaps: [{ source: `MQTT ${this.name}`, tables: this.#tables, from, until, reason }],
    });
  }

  async #probe(): Promise<Fault[]> {
    try {
      const connection = await connect(this.node, this.settings, {
        clientId: `${this.#clientId}-doctor`,
        keepalive: 10,
      });
      const granted = connection.accepted.then(() => subscribe(connection, this.settings));
      return await granted.finally(() => connection.client.end(true));
    } catch (error) {
      return [brokerFault(error, this.settings)];
    }
  }

  /** One connection. Returns why it ended, unless `signal` ended it. */
  async #session(buffer: WriteBuffer, signal: AbortSignal): Promise<Fault | undefined> {
    const { clock } = this.node.system;
    const oldTopics = await this.#record.load();
    if (this.#hasSparkplug && !this.#edgeNodes) await this.#openSparkplug();
    let unstoredSince: number | undefined;
    const over = new AbortController();
    const room = new Wakeup(clock);
    let [resumed, waitingBytes, acknowledged] = [false, 0, Promise.resolve()];

    const take = async (client: MqttClient, packet: IPublishPacket): Promise<void> => {
      const { topic, qos, messageId = 0, retain, dup } = packet;
      const payload = Buffer.from(packet.payload);
      const weight = payload.length + messageOverheadBytes;
      // Each subscribe makes the broker repeat its retained messages, and an empty message only clears one.
      const repeated = retain && resumed && !dup && oldTopics.some((filter) => matchTopic(filter, topic));
      const wanted = payload.length > 0 && !repeated;
      waitingBytes += weight;
      const now = Math.floor(clock.now());
      const stored = wanted ? this.#store({ topic, payload, now }, buffer, over.signal) : true;
      // MQTT wants acknowledgements in the order of their messages.
      acknowledged = acknowledged.then(async () => {
        const puback = Buffer.of(0x40, 2, messageId >> 8, messageId & 255);
        if (!(await stored)) unstoredSince ??= now;
        else if (qos === 1 && client.stream.writable) client.stream.write(puback);
        waitingBytes -= weight;
        room.wake();
      });
      while (waitingBytes > maxWaitingBytes && !over.signal.aborted) await room.wait(1000, over.signal);
    };

    const connection = await connect(this.node, this.settings, { clientId: this.#clientId, clean: false }, (client) => {
      client.on("packetreceive", (packet) => {
        if (packet.cmd === "connack") resumed = packet.sessionPresent;
        this.#lastPacketAt = Math.floor(clock.now());
      });
      if (this.#reader.sparkplug)
        this.#reader.sparkplug.publish = (topic, bytes) => client.publish(topic, bytes, () => {});
      client.handleMessage = (packet, next) => {
        if (over.signal.aborted) next(acknowledgeLater);
        else void take(client, packet).then(() => next(acknowledgeLater));
      };
    });
    const { client, accepted, closed } = connection;
    const setUp = accepted.then(async () => {
      const topics = this.settings.subscribe.map(({ topic }) => topic);
      // The broker remembers subscriptions that the settings no longer have.
      for (const topic of oldTopics.filter((old) => !topics.includes(old))) await client.unsubscribeAsync(topic);
      // Before subscribing too: the broker has a session again, and would not show the loss a second time.
      const isLost = !resumed && oldTopics.length > 0;
      if (isLost) await this.#reportLostSession();
      this.problems = await subscribe(connection, this.settings);
      if (isLost) await this.#reportLostSession();
      await this.#note(true);
      if (JSON.stringify(topics.toSorted()) !== JSON.stringify(oldTopics.toSorted())) await this.#record.save(topics);
      this.connected = !over.signal.aborted;
      for (const { message, remedy } of this.problems) this.node.log.warn({ broker: this.name, remedy }, message);
      return closed;
    });
    const stopped = new Promise<undefined>((resolve) => {
      signal.addEventListener("abort", () => resolve(undefined), { signal: over.signal });
      if (signal.aborted) resolve(undefined);
    });
    try {
      return await Promise.race([setUp, closed, stopped]);
    } finally {
      over.abort();
      const wasConnected = this.connected;
      this.connected = false;
      // What is durable is acknowledged before leaving, so that an orderly stop repeats nothing.
      await acknowledged;
      const warn = (err: unknown): void => this.node.log.warn({ err }, "cannot note an MQTT session");
      await this.#edgeNodes?.leave(unstoredSince).catch(warn);
      if (wasConnected) await this.#note(true).catch(warn);
      const left = new AbortController();
      if (client.connected) client.end(false, () => left.abort());
      else left.abort();
      await clock.sleep(2000, left.signal);
      client.end(true).stream.destroy();
    }
  }

  /** False if the connection ended before there was room. The broker then sends the message again. */
  async #store(message: Message, buffer: WriteBuffer, over: AbortSignal): Promise<boolean> {
    // Reading moves a format's memory on, so it is done only once.
    const read = this.#read(message);
    let waitedFor: Fault | undefined;
    try {
      while (!over.aborted) {
        try {
          const { tables, rejected } = await this.#admit(read, message, buffer);
          if (this.#edgeNodes?.isPressing) await this.#edgeNodes.save();
          if (tables.length > 0 || rejected) await buffer.append(rejected ? [...tables, rejected] : tables);
          this.totals.messages++;
          if (rejected) this.totals.quarantined++;
          return true;
        } catch (error) {
          waitedFor ??= Fault.from(error);
          if (!this.problems.some(({ code }) => code === waitedFor?.code)) this.problems.push(waitedFor);
          await this.node.system.clock.sleep(1000, over);
        }
      }
      return false;
    } finally {
      if (waitedFor) this.problems = this.problems.filter(({ code }) => code !== waitedFor?.code);
    }
  }

  #read(message: Message): Read {
    try {
      return this.#reader.read(message);
    } catch (error) {
      return { tables: [], rejected: this.#reader.reject(message, error) };
    }
  }

  async #admit(read: Read, message: Message, buffer: WriteBuffer): Promise<Read> {
    try {
      await buffer.names.admit(read.tables);
      return read;
    } catch (error) {
      // A failure of the node's own state is no fault of the message.
      if (!(error instanceof Fault)) throw error;
      return { tables: [], rejected: this.#reader.reject(message, error) };
    }
  }
}
