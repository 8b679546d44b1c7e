import type { Readable } from "node:stream";
import type { Feed } from "./source.js";

export const maxLineBytes = 65_536;

/**
 * Feeds each line of a stream until that ends. A line may end in LF, CR or both. One that is cut short is bad.
 * `isJoined` is for a stream that was going on before it was opened.
 */
export async function feedLines(
  stream: Readable,
  feed: Pick<Feed, "bytes" | "bad">,
  sender?: string,
  isJoined?: true,
): Promise<void> {
  let rest = "";
  let isTooLong = false;
  let mayLackStart = isJoined;
  const bytesOf = (text: string): Buffer => Buffer.from(text, "latin1");
  const refuseLong = (text: string): void =>
    feed.bad(bytesOf(text.slice(0, 1000)), `it is longer than the limit of ${maxLineBytes} bytes`);
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      const lines = chunk.toString("latin1").split(/[\r\n]/);
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) {
        if (isTooLong) isTooLong = false;
        else if (line.length > maxLineBytes) refuseLong(line);
        else if (line !== "") feed.bytes(bytesOf(line), sender, mayLackStart);
        mayLackStart = undefined;
      }
      if (rest.length > maxLineBytes && !isTooLong) refuseLong(rest);
      isTooLong ||= rest.length > maxLineBytes;
      if (isTooLong) rest = "";
    }
  } finally {
    if (rest !== "") feed.bad(bytesOf(rest), "the connection ended in the middle of it");
  }
}
