import { Fault } from "../../../protocol/fault.js";
import type { ApiContext } from "./context.js";

/** How long a sender may be silent in the middle of a body. */
const silenceMs = 120_000;
const abandonedSilenceMs = 100;

/**
 * A request's body as it arrives. It throws if the sender is cut off or goes silent, after all that did arrive.
 * Once `abandoned` aborts, the shortest silence ends it.
 */
export async function* bodyOf(c: Pick<ApiContext, "env" | "req">, abandoned?: AbortSignal): AsyncGenerator<Buffer> {
  const incoming = c.env?.forwarded ? undefined : c.env?.incoming;
  if (!incoming) {
    for await (const chunk of c.req.raw.body ?? []) yield Buffer.from(chunk);
    return;
  }
  // Node's own iterator drops what is buffered when the connection is cut; those bytes were paid for.
  let wake = (): void => {};
  const onEvent = (): void => wake();
  incoming.on("readable", onEvent).on("end", onEvent).on("close", onEvent).on("error", onEvent);
  let waiting = false;
  const onSilence = (): unknown => (waiting ? incoming.destroy() : silence.refresh());
  let silence = setTimeout(onSilence, silenceMs);
  const hurry = (): void => {
    clearTimeout(silence);
    silence = setTimeout(onSilence, abandonedSilenceMs);
  };
  abandoned?.addEventListener("abort", hurry);
  try {
    for (;;) {
      const chunk: Buffer | null = incoming.read();
      if (chunk) yield chunk;
      else if (incoming.complete) return;
      else if (incoming.destroyed) {
        throw new Fault("unavailable", "body_cut", "The request ended before its body did.", "Send it again.");
      } else {
        waiting = true;
        silence.refresh();
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
        waiting = false;
      }
    }
  } finally {
    abandoned?.removeEventListener("abort", hurry);
    clearTimeout(silence);
    incoming.off("readable", onEvent);
  }
}

export function tooLarge(limit: number): Fault {
  const message = `The body is larger than the limit of ${limit} bytes.`;
  return new Fault("too_large", "body_too_large", message, "Send it in smaller parts.", { details: { limit } });
}

/** All of a stream in memory, refused as soon as it passes `limit` bytes. */
export async function collect(chunks: AsyncIterable<Buffer>, limit: number): Promise<Buffer> {
  const all: Buffer[] = [];
  let length = 0;
  for await (const chunk of chunks) {
    length += chunk.length;
    if (length > limit) throw tooLarge(limit);
    all.push(chunk);
  }
  return Buffer.concat(all, length);
}

export function readBody(c: Pick<ApiContext, "env" | "req">, limit: number): Promise<Buffer> {
  if (Number(c.req.header("content-length")) > limit) return Promise.reject(tooLarge(limit));
  return collect(bodyOf(c), limit);
}

/** The start of a stream, which is then left. */
export async function firstBytes(chunks: AsyncIterable<Buffer>, length: number): Promise<Buffer> {
  const taken: Buffer[] = [];
  let read = 0;
  for await (const chunk of chunks) {
    taken.push(chunk);
    read += chunk.length;
    if (read >= length) break;
  }
  return Buffer.concat(taken).subarray(0, length);
}
