// Syslog over TCP has two framings (RFC 6587): a line for each message, or its length in front.
import { Readable } from "node:stream";
import { feedLines, maxLineBytes } from "../../../listening/lines.js";
import type { Feed } from "../../../listening/source.js";

const countPattern = /^[\r\n]*([1-9]\d{0,8}) </;
const mayBecomeCount = /^[\r\n]{0,4}(\d{1,9} ?)?$/;

/** Takes counted messages for as long as they come, and lines from then on. */
export async function feedSyslog(stream: Readable, feed: Feed, sender?: string): Promise<void> {
  async function* uncounted(): AsyncGenerator<Buffer> {
    let [rest, isCounted, surplus] = [Buffer.alloc(0) as Buffer, true, 0];
    try {
      for await (const chunk of stream as AsyncIterable<Buffer>) {
        rest = Buffer.concat([rest, chunk.subarray(surplus)]);
        surplus = Math.max(0, surplus - chunk.length);
        while (isCounted && rest.length > 0) {
          const head = rest.toString("latin1", 0, 16);
          const [found, count] = countPattern.exec(head) ?? [];
          isCounted = found !== undefined || mayBecomeCount.test(head);
          const [start, length] = [(found?.length ?? 0) - 1, Number(count)];
          if (!found || rest.length - start < Math.min(length, maxLineBytes + 1)) break;
          if (length <= maxLineBytes) feed.bytes(rest.subarray(start, start + length), sender);
          else feed.bad(rest.subarray(start, start + 1000), `it is longer than the limit of ${maxLineBytes} bytes`);
          surplus = Math.max(0, start + length - rest.length);
          rest = rest.subarray(start + length);
        }
        if (isCounted) continue;
        yield rest;
        rest = Buffer.alloc(0);
      }
    } finally {
      if (/\S/.test(rest.toString("latin1"))) feed.bad(rest, "the connection ended in the middle of it");
    }
  }
  await feedLines(Readable.from(uncounted()), feed, sender);
}
