import { Readable } from "node:stream";
import zlib from "node:zlib";
import { accepts } from "hono/accepts";
import { Fault } from "../../../protocol/fault.js";
import type { ApiContext } from "../../platform/http/context.js";
import type { Clock } from "../../platform/system/clock.js";
import type { Piece } from "../engine/session.js";
import { type Format, mediaTypes } from "../results/formats.js";
import type { Completeness } from "./completeness.js";
import type { Answer } from "./running.js";

/** JSON that can stand in a header. */
const asciiJson = (value: unknown): string =>
  JSON.stringify(value).replace(/[\u007f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Without the lists of gaps and holds, and with only as many notices as a proxy lets through. */
function completenessHeader({ gaps: _, tables: __, holds: ___, notices, ...counts }: Completeness): string {
  const kept = notices.map((notice) => (notice.length > 400 ? `${notice.slice(0, 399)}…` : notice));
  while (asciiJson(kept).length > 3000) kept.pop();
  if (kept.length < notices.length) kept.push("There is more: see the answer in JSON.");
  return asciiJson({ ...counts, notices: kept });
}

/**
 * Streams an answer. A failure after the first bytes cannot change the status, so JSON ends with `success: false`,
 * a client that accepts trailers gets `hubward-error`, and any other has its connection cut.
 */
export async function reply(
  c: ApiContext,
  answer: Answer,
  format: Format,
  clock: Clock,
  startedAt: number,
): Promise<Response> {
  const { completeness } = answer;
  const outgoing = c.env?.outgoing;
  const elapsed = (): number => Math.round((clock.elapsed() - startedAt) * 10) / 10;

  function ending(rows: number, fault?: Fault): Buffer {
    const trailers = { "arc-execution-time-ms": `${elapsed()}`, ...(fault && { "hubward-error": asciiJson(fault) }) };
    outgoing?.addTrailers(trailers);
    if (format !== "json") return Buffer.alloc(0);
    const timing = { execution_time_ms: elapsed(), timestamp: new Date(clock.now()).toISOString() };
    const outcome = fault
      ? { success: false, complete: false, ...fault.toJSON() }
      : { success: true, complete: completeness.complete, completeness };
    return Buffer.from(`],${JSON.stringify({ row_count: rows, ...timing, ...outcome }).slice(1)}\n`);
  }

  async function* body(first: Piece): AsyncGenerator<Uint8Array> {
    let piece = first;
    try {
      for (; !piece.last; piece = await answer.next()) yield piece.bytes;
      yield Buffer.concat([piece.bytes, ending(piece.rows)]);
    } catch (error) {
      if (format !== "json" && !(outgoing && /trailers/i.test(c.req.header("te") ?? ""))) throw error;
      yield ending(piece.rows, Fault.from(error));
    }
  }

  c.header("content-type", mediaTypes[format]);
  c.header("hubward-complete", String(completeness.complete));
  c.header("hubward-completeness", completenessHeader(completeness));
  c.header("vary", "accept-encoding");
  const encoding = accepts(c, { header: "Accept-Encoding", supports: ["gzip"], default: "identity" });
  const isZipped = encoding === "gzip" && format !== "parquet";
  const first = await answer.next();
  if (first.last && format !== "arrow" && !isZipped) return c.body(Buffer.concat([first.bytes, ending(first.rows)]));
  c.header("transfer-encoding", "chunked");
  if (isZipped) c.header("content-encoding", "gzip");
  const plain = Readable.from(body(first), { objectMode: false });
  const stream = isZipped ? plain.compose(zlib.createGzip({ level: 1 })) : plain;
  const chunks = stream[Symbol.asyncIterator]();
  return c.body(
    new ReadableStream({
      async pull(controller) {
        const { value, done } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel() {
        answer.cancel();
        stream.destroy();
      },
    }),
  );
}
