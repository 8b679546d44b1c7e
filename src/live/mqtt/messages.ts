import { messageOf } from "../../../protocol/fault.js";
import { exactNumber, maxDocumentBytes, readJson, textOf } from "../../table/formats/writes/json.js";
import { readLineProtocol } from "../../table/formats/writes/line-protocol.js";
import { precisions } from "../../table/formats/writes/text.js";
import { quarantined } from "../../table/rows/quarantine.js";
import type { Rows } from "../../table/rows/rows.js";
import { type Limits, type TimedRows, Write } from "../../table/rows/write.js";
import { TimeParser } from "../../table/time.js";
import { Misfit, type Type, type Value } from "../../table/types.js";
import type { Subscription } from "./settings.js";
import { matchTopic } from "./topics.js";

export interface Message {
  topic: string;
  payload: Buffer;
  /** When it arrived, in Unix milliseconds. */
  now: number;
}

/** `007` is a code, and stays text. */
function bareValue(text: string): [Type, NonNullable<Value>] {
  const word = text.trim();
  if (/^(true|false)$/i.test(word)) return ["boolean", /^t/i.test(word)];
  return /^-?(0|[1-9]\d{0,99})(\.\d{1,100})?(e[+-]?\d{1,3})?$/i.test(word) ? exactNumber(word) : ["text", text];
}

/** Turns one broker's messages into rows. */
export class MessageReader {
  readonly #subscriptions: (Subscription & { times: TimeParser })[];

  constructor(
    private readonly source: string,
    subscriptions: Subscription[],
    private readonly limits: Limits,
  ) {
    this.#subscriptions = subscriptions.map((one) => ({ ...one, times: new TimeParser(one) }));
  }

  /** The message's good rows, and its row for quarantine if part of it is unreadable. It throws if all of it is. */
  read(message: Message): { tables: Rows[]; rejected?: Rows } {
    const { topic, payload, now } = message;
    const subscription = this.#subscriptions.find((one) => matchTopic(one.topic, topic));
    if (!subscription) throw new Misfit("no subscription in the settings matches its topic");
    if (payload.length > maxDocumentBytes) throw new Misfit(`it is over the limit of ${maxDocumentBytes} bytes`);
    const { format, columns = [], precision = "ns" } = subscription;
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

    if (format === "line_protocol") readLineProtocol(payload, write, { unit: precisions[precision], onRow });
    else if (format === "json") readJson(textOf(payload), write, { ...subscription, table, onRow });
    else {
      const [rows, [type, value]] = [write.table(table), bareValue(textOf(payload))];
      rows.setMicros(0, now * 1000);
      rows.column("value", type).add(0, value);
      onRow(rows, rows.count++);
    }
    const reasons = write.rejections.slice(0, 100).map(({ line, reason }) => `line ${line}: ${reason}`);
    return { tables: write.finish(), rejected: reasons[0] ? this.reject(message, reasons.join("; ")) : undefined };
  }

  reject({ topic, payload, now }: Message, why: unknown): Rows {
    return quarantined(now, this.source, messageOf(why), { topic }, payload.subarray(0, maxDocumentBytes));
  }
}
