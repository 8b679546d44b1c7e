import { Fault } from "../../../protocol/fault.js";
import type { Page } from "../visit.js";

/** A failure after the first bytes cannot change the status, so it follows them, behind a mark that the page chose. */
function endingInFault(body: ReadableStream<Uint8Array>, mark: string): ReadableStream<Uint8Array> {
  const reader = body.getReader();
  return new ReadableStream({
    async pull(controller) {
      try {
        const { value, done } = await reader.read();
        if (!done) return controller.enqueue(value);
      } catch (error) {
        const { message, remedy } = Fault.from(error);
        controller.enqueue(Buffer.from(mark + JSON.stringify({ message: message.slice(0, 2000), remedy })));
      }
      controller.close();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}

/** Streams all of a query's rows as a file. Without a mark, a failure part-way cuts the connection. */
export async function download(c: Page, sql: string): Promise<Response> {
  const { format = "csv", guard = "on", mark } = c.var.form;
  const spreadsheet = format === "csv" && guard === "on";
  const { body, headers } = await c.var.client.fetch("POST", "/api/v1/query", { sql, format, spreadsheet });
  const name = `query${headers.get("hubward-complete") === "true" ? "" : "-incomplete"}.${format}`;
  c.header("content-disposition", `attachment; filename="${name}"`);
  // A proxy may ask in HTTP/1.0, as nginx does. Without chunks it would take a cut for the file's end.
  c.header("transfer-encoding", "chunked");
  const type = headers.get("content-type") ?? "";
  return c.newResponse(mark && body ? endingInFault(body, mark) : body, 200, { "content-type": type });
}
