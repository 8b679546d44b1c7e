import { messageOf } from "../../../protocol/fault.js";
import type { MessageParser } from "../../table/formats/format.js";
import { messageParser } from "../../table/formats/message.js";
import { maxDocumentBytes } from "../../table/formats/message-text.js";
import { quarantined } from "../../table/rows/quarantine.js";
import type { Rows } from "../../table/rows/rows.js";
import { type Limits, type TimedRows, Write } from "../../table/rows/write.js";
import { TimeParser } from "../../table/time.js";
import { Misfit } from "../../table/types.js";
import type { Subscription } from "./settings.js";
import type { SparkplugReader } from "./sparkplug/reader.js";
import { matchTopic } from "./topics.js";

export interface Message {
  topic: string;
  payload: Buffer;
  /** When it arrived, in Unix milliseconds. */
  now: number;
}

export interface Read {
  tables: Rows[];
  rejected?: Rows;
}

/** Turns one broker's messages into rows. */
export class MessageReader {
  /** Set before the first message, where a subscription needs it. */
  sparkplug?: SparkplugReader;
  #subscriptions: (Subscription & { times: TimeParser; memory: Record<string, unknown>; parse?: MessageParser })[] = [];

  constructor(
    private readonly source: string,
    private readonly limits: Limits,
  ) {}

  /** Loads the subscriptions' formats, before the first message. */
  async load(subscriptions: Subscription[]): Promise<void> {
    this.#subscriptions = await Promise.all(
      subscriptions.map(async (one) => ({
        ...one,
        times: new TimeParser(one),
        memory: {},
        parse: one.format === "sparkplug" ? undefined : await messageParser(one.format),
      })),
    );
  }

  /** The message's good rows, and its row for quarantine if part of it is unreadable. It throws if all of it is. */
  read(message: Message): Read {
    const { topic, payload, now } = message;
    const subscription = this.#subscriptions.find((one) => matchTopic(one.topic, topic));
    if (!subscription) throw new Misfit("no subscription in the settings matches its topic");
    if (payload.length > maxDocumentBytes) throw new Misfit(`it is over the limit of ${maxDocumentBytes} bytes`);
    const { columns = [] } = subscription;
    const [database = "", table = ""] = (subscription.table ?? subscription.database ?? "").split(".");
    const write = new Write(database, this.limits, now);
    const levels = matchTopic(subscription.topic, topic) ?? [];
    const onRow = (rows: TimedRows, row: number): void => {
      write.spend(1 + Math.ceil(topic.length / 4));
      rows.column("topic", "text", "topic").add(row, topic);
      for (const [at, name] of columns.entries()) {
        if (name !== "_") rows.column(name, "text", `level ${at}`).add(row, levels[at] ?? "");
      }
    };

    if (subscription.parse) subscription.parse(payload, write, { ...subscription, table, onRow });
    else this.sparkplug?.read(message, write, subscription);
    const unit = subscription.parse ? "line" : "metric";
    const reasons = write.rejections.slice(0, 100).map(({ line, reason }) => `${unit} ${line}: ${reason}`);
    return { tables: write.finish(), rejected: reasons[0] ? this.reject(message, reasons.join("; ")) : undefined };
  }

  reject({ topic, payload, now }: Message, why: unknown): Rows {
    return quarantined(now, this.source, messageOf(why), { topic }, payload.subarray(0, maxDocumentBytes));
  }
}
