import { Fault } from "../../../protocol/fault.js";
import type { ApiContext } from "./context.js";

/** Bytes of a long job. `total` may grow as the job finds more to do. */
export interface Progress {
  label: string;
  done: number;
  total: number;
}
export type Report = (progress: Progress) => void;

export const progressType = "application/x-ndjson";
const reportEveryMs = 200;

/**
 * Answers with the result of `work`. A client that accepts NDJSON gets `{progress}` lines first, and then
 * `{result}` or `{fault}`. `signal` aborts when the client leaves.
 */
export async function withProgress(
  c: ApiContext,
  work: (report: Report, signal: AbortSignal) => Promise<object>,
): Promise<Response> {
  const { signal } = c.req.raw;
  if (c.req.header("accept") !== progressType) return c.json(await work(() => {}, signal));
  let reportedAt = 0;
  let open = true;
  const lines = new ReadableStream<Uint8Array>({
    start(stream) {
      const send = (line: object): void => {
        if (open) stream.enqueue(Buffer.from(`${JSON.stringify(line)}\n`));
      };
      const report: Report = (progress) => {
        if (performance.now() - reportedAt < reportEveryMs) return;
        reportedAt = performance.now();
        send({ progress });
      };
      void work(report, signal)
        .then(
          (result) => send({ result }),
          (error: unknown) => send({ fault: Fault.from(error) }),
        )
        .finally(() => {
          if (open) stream.close();
          open = false;
        });
    },
    cancel() {
      open = false;
    },
  });
  return c.body(lines, 200, { "content-type": progressType });
}
