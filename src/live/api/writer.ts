import { sha256 } from "../../../protocol/crypto.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { allowsDatabase, allowsSpoke, outOfScope } from "../../platform/auth/scope.js";
import { badRequest } from "../../platform/http/api.js";
import type { Node } from "../../platform/module.js";
import { expectBurst } from "../../platform/system/heap.js";
import type { MessageOptions } from "../../table/formats/format.js";
import { messageParser } from "../../table/formats/message.js";
import { formatNamed } from "../../table/formats/registry.js";
import type { Rows } from "../../table/rows/rows.js";
import { faultOf, folderName, type Limits, Write } from "../../table/rows/write.js";
import { TimeParser } from "../../table/time.js";
import type { WriteBuffer } from "../buffer/buffer.js";
import type { WriteKey } from "../buffer/segment.js";
import { Converter } from "../converter/converter.js";
import type { TableOptions } from "../converter/jobs.js";
import type { IngestSettings } from "../settings.js";
import type { Signal } from "../telemetry/replies.js";
import { badLines } from "./bad-lines.js";
import { Bodies } from "./body.js";
import type { Format, WriteCall } from "./routes.js";
import { spellStrayBytes } from "./stray-bytes.js";

const unlimited: Limits = { max_tables: Infinity, max_columns: Infinity };
const burstBytes = 64 * 1024;
const epochFormats: Record<string, string> = { s: "unix", ms: "unix_ms", us: "unix_us", ns: "unix_ns" };

/** The options of the formats that do not name their own table. */
function tableOptions({ table, time, precision = "", time_format, timezone }: WriteCall["query"]): TableOptions {
  if (!table) throw badRequest("it names no table; add ?table=NAME");
  folderName("table", table);
  if (precision && !epochFormats[precision]) throw badRequest("precision must be ns, us, ms or s");
  const options = { table, time, time_format: time_format ?? epochFormats[precision], timezone };
  try {
    new TimeParser(options);
  } catch (error) {
    throw badRequest(messageOf(error).replace(/\.$/, ""));
  }
  return options;
}

function keyOf(
  { c, query }: WriteCall,
  format: Format | Signal,
  database: string,
  body: Buffer,
  ownKey?: string,
): WriteKey | undefined {
  const key = c.req.header("idempotency-key") || ownKey;
  if (!key) return undefined;
  // The format is spelled as in the digests that are stored already.
  const digest = sha256(JSON.stringify([format.replace("_", "-"), query, sha256(body)]));
  return { id: sha256(JSON.stringify([database, key])).slice(0, 32), digest: digest.slice(0, 32) };
}

/** Answers the write routes. */
export class Writer {
  readonly totals = { rejected: 0 };
  readonly #bodies: Bodies;
  readonly #converter = new Converter(10_000, 60_000);

  constructor(
    private readonly node: Node,
    private readonly settings: IngestSettings,
    private readonly buffer: WriteBuffer,
  ) {
    this.#bodies = new Bodies(settings.max_body);
  }

  write(format: Format, call: WriteCall): Promise<void> {
    return this.#accept(call, "default", (database, body) => this.#store(format, call, database, body));
  }

  async telemetry(signal: Signal, call: WriteCall): Promise<Response> {
    const request = new (await import("../telemetry/request.js")).TelemetryRequest(signal, call.c, call.query.table);
    const store = async (database: string, body: Buffer): Promise<Response> => {
      const { tables, write } = await this.#take(database, true, (write, onLine) =>
        request.read(body, write, onLine).then(() => write.finish()),
      );
      // These senders have no keys, and send the same body again when a reply is lost.
      const ownKey = request.isUnique ? JSON.stringify([signal, call.query, sha256(body)]) : undefined;
      if (tables.length > 0) await this.buffer.append(tables, keyOf(call, signal, database, body, ownKey));
      write.free();
      this.totals.rejected += write.rejections.length;
      return request.reply(write.rejections);
    };
    return signal === "prometheus" ? this.#accept(call, signal, store, true) : this.#accept(call, "otel", store);
  }

  async #accept<T>(
    call: WriteCall,
    usualDatabase: string,
    store: (database: string, body: Buffer) => Promise<T>,
    isSnappy = false,
  ): Promise<T> {
    try {
      const database = this.#databaseOf(call, usualDatabase);
      this.buffer.checkRoom();
      return await this.#bodies.use(call.c, (body) => store(database, body), isSnappy);
    } catch (error) {
      const fault = faultOf(error);
      // A collector drops a batch that gets a 4xx. The node's own disk is no fault of the batch.
      if (!fault.retryable && fault.code !== "no_permission") throw fault;
      const options = { cause: error, details: { retry_after: 10, ...fault.details } };
      throw new Fault(fault.retryable ? fault.kind : "unavailable", fault.code, fault.message, fault.remedy, options);
    }
  }

  close(): Promise<void> {
    return this.#converter.close();
  }

  async #store(format: Format, call: WriteCall, database: string, sent: Buffer): Promise<void> {
    const { influx, query } = call;
    if (influx === 3 && sent.length === 0) throw badRequest("the write is empty");
    const body = influx === 1 || influx === 2 ? spellStrayBytes(sent) : sent;
    if (body.length > burstBytes) expectBurst();
    const { tables, write, limit } = await this.#take(database, influx !== undefined, async (write, onLine) => {
      const read = await this.#read(format, body, write, query, onLine);
      return query.accept_partial === "false" && write.rejections.length > 0 ? [] : read;
    });
    if (tables.length > 0) await this.buffer.append(tables, keyOf(call, format, database, sent));
    write.free();
    const { rejections } = write;
    if (rejections.length === 0) return;
    this.totals.rejected += rejections.length;
    throw badLines(call, { body, rejections, limit, stored: tables.reduce((sum, { count }) => sum + count, 0) });
  }

  /** Reads a write and records its names. `limit` is the limit on names for which some of it was left out. */
  async #take(
    database: string,
    isCollector: boolean,
    read: (write: Write, onLine: MessageOptions["onLine"]) => Promise<Rows[]>,
  ): Promise<{ tables: Rows[]; write: Write; limit?: Fault }> {
    const now = Math.floor(this.node.system.clock.now());
    const take = async (limits: Limits, onLine?: MessageOptions["onLine"]) => {
      const write = new Write(database, limits, now);
      const tables = await read(write, onLine);
      await this.buffer.names.admit(tables);
      return { tables, write };
    };
    return take(this.settings).catch(async (error: unknown) => {
      if (!isCollector || !(error instanceof Fault) || !/^too_many_(tables|columns)$/.test(error.code)) throw error;
      // A collector will not send the batch again, so it is read once more, leaving out only what does not fit.
      return { ...(await take(unlimited, this.buffer.names.rationer())), limit: error };
    });
  }

  #databaseOf({ c, query, caller: { scope = {} } }: WriteCall, usual: string): string {
    // InfluxDB 1.8 takes `database/retention-policy` as a bucket.
    const name = c.req.header("x-arc-database") || query.db || query.bucket?.split("/")[0] || usual;
    const database = folderName("database", name);
    if (!allowsDatabase(scope, database)) throw outOfScope(`The database ${database}`);
    if (!allowsSpoke(scope, this.node.id)) throw outOfScope(`Writing as ${this.node.id}`);
    return database;
  }

  async #read(
    format: Format,
    body: Buffer,
    write: Write,
    query: WriteCall["query"],
    onLine: MessageOptions["onLine"],
  ): Promise<Rows[]> {
    const { namesTables, isolated } = formatNamed(format);
    const options: TableOptions = namesTables ? { table: "" } : tableOptions(query);
    if (isolated) {
      const { database, limits, now } = write;
      const job = { format, bytes: body, database, limits, now, options };
      return this.#converter.call("readMessage", job).catch((error: unknown) => {
        throw codeOf(error) === "worker_ended" ? badRequest("reading it as Arrow ran out of time or memory") : error;
      });
    }
    const precision = (query.precision || "ns") as MessageOptions["precision"];
    (await messageParser(format))(body, write, { ...options, precision, onLine, times: new TimeParser(options) });
    return write.finish();
  }
}
