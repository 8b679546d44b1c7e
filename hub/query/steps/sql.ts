import http from "node:http";
import { json } from "node:stream/consumers";
import { RecordBatchReader } from "apache-arrow";
import { Fault } from "../../../protocol/fault.js";
import { faultBody } from "../../../protocol/fault-body.js";
import { socketPath } from "../../../src/node/socket.js";
import type { Step, StepContext } from "../../../src/pipeline/step.js";
import { batchOf, columnsOf } from "../../../src/table/batch.js";

/** The run is a client like any other, so its query has the same guard and limits, and ends when the run does. */
export function open(
  { query, require_complete }: { query: string; require_complete: boolean },
  context: StepContext,
): Step {
  const step: Record<string, string> = context.run.preview ? {} : { pipeline: context.run.pipeline, id: context.id };
  const request = http.request({
    socketPath: socketPath(context.run.dir),
    method: "POST",
    path: "/api/v1/query/arrow",
    // The hub notes what the query reads, so that the pipeline's tables carry those tables' gaps.
    headers: { te: "trailers", "hubward-step": String(new URLSearchParams(step)) },
  });
  const answered = new Promise<http.IncomingMessage>((resolve, reject) =>
    request.on("response", resolve).on("error", reject),
  );
  answered.catch(() => {}); // It is awaited by `read`, unless the run ends first.
  return {
    async read() {
      request.end(JSON.stringify({ sql: query, require_complete }));
      const response = await answered;
      if (response.statusCode !== 200) throw Fault.fromJSON(faultBody.parse(await json(response)));
      // Reading to the very end brings the trailers, which Arrow's reader would not wait for.
      const bytes = { [Symbol.asyncIterator]: () => response.iterator({ destroyOnReturn: false }) };
      for await (const batch of await RecordBatchReader.from(bytes)) {
        if (batch.numRows > 0) await context.emit(batchOf(columnsOf(batch)));
      }
      for await (const _ of response);
      const failure = response.trailers["hubward-error"];
      if (failure) throw Fault.fromJSON(JSON.parse(failure));
      const { complete, notices } = JSON.parse(String(response.headers["hubward-completeness"]));
      if (!complete) for (const notice of notices) context.log("warn", notice);
    },
    close: async () => void request.destroy(),
  };
}
