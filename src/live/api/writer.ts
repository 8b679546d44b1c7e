import { sha256 } from "../../../protocol/crypto.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { allowsDatabase, allowsSpoke, outOfScope } from "../../platform/auth/scope.js";
import { badRequest } from "../../platform/http/api.js";
import type { Node } from "../../platform/module.js";
import { plural } from "../../platform/text/format.js";
import type { precisions } from "../../table/formats/format.js";
import { messageParser } from "../../table/formats/message.js";
import { formatNamed } from "../../table/formats/registry.js";
import type { Rows } from "../../table/rows/rows.js";
import { faultOf, folderName, type Rejection, Write } from "../../table/rows/write.js";
import { TimeParser } from "../../table/time.js";
import type { WriteBuffer } from "../buffer/buffer.js";
import type { WriteKey } from "../buffer/segment.js";
import { Converter } from "../converter/converter.js";
import type { TableOptions } from "../converter/jobs.js";
import type { IngestSettings } from "../settings.js";
import { Bodies } from "./body.js";
import type { Format, WriteCall } from "./routes.js";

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

function keyOf({ c, query }: WriteCall, format: Format, database: string, body: Buffer): WriteKey | undefined {
  const key = c.req.header("idempotency-key");
  if (!key) return undefined;
  // The format is spelled as in the digests that are stored already.
  const digest = sha256(JSON.stringify([format.replace("_", "-"), query, sha256(body)]));
  return { id: sha256(JSON.stringify([database, key])).slice(0, 32), digest: digest.slice(0, 32) };
}

/** Collectors know the words "partial write" and "unable to parse", and do not send such a batch again. */
function badLines(rejections: Rejection[], stored: number): Fault {
  const some = rejections.slice(0, 3).map(({ line, reason }) => `line ${line}: ${reason}`);
  const counts = `${plural(stored, "row")} stored, ${plural(rejections.length, "line")} dropped`;
  const message = `${stored > 0 ? "partial write: " : ""}unable to parse ${some.join("; ")} (${counts})`;
  const details = { line: rejections[0]?.line, stored, dropped: rejections.length, lines: rejections.slice(0, 100) };
  const remedy = "Correct the lines that are named, and send only those again.";
  return new Fault("usage", stored > 0 ? "partial_write" : "bad_write", message, remedy, { details });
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

  async write(format: Format, call: WriteCall): Promise<void> {
    try {
      const database = this.#databaseOf(call);
      this.buffer.checkRoom();
      await this.#bodies.use(call.c, async (body) => {
        const write = new Write(database, this.settings, Math.floor(this.node.system.clock.now()));
        const tables = await this.#read(format, body, write, call.query);
        if (tables.length > 0) {
          await this.buffer.names.admit(tables);
          await this.buffer.append(tables, keyOf(call, format, database, body));
        }
        if (write.rejections.length === 0) return;
        this.totals.rejected += write.rejections.length;
        throw badLines(
          write.rejections,
          tables.reduce((sum, { count }) => sum + count, 0),
        );
      });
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

  #databaseOf({ c, query, caller: { scope = {} } }: WriteCall): string {
    // InfluxDB 1.8 takes `database/retention-policy` as a bucket.
    const name = c.req.header("x-arc-database") || query.db || query.bucket?.split("/")[0] || "default";
    const database = folderName("database", name);
    if (!allowsDatabase(scope, database)) throw outOfScope(`The database ${database}`);
    if (!allowsSpoke(scope, this.node.id)) throw outOfScope(`Writing as ${this.node.id}`);
    return database;
  }

  async #read(format: Format, body: Buffer, write: Write, query: WriteCall["query"]): Promise<Rows[]> {
    const { namesTables, isolated } = formatNamed(format);
    const options: TableOptions = namesTables ? { table: "" } : tableOptions(query);
    if (isolated) {
      const { database, limits, now } = write;
      const job = { format, bytes: body, database, limits, now, options };
      return this.#converter.call("readMessage", job).catch((error: unknown) => {
        throw codeOf(error) === "worker_ended" ? badRequest("reading it as Arrow ran out of time or memory") : error;
      });
    }
    const precision = (query.precision || "ns") as keyof typeof precisions;
    (await messageParser(format))(body, write, { ...options, precision, times: new TimeParser(options) });
    return write.finish();
  }
}
