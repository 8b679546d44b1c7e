import { Fault } from "../../../protocol/fault.js";
import type { ApiContext } from "../../platform/http/context.js";
import { plural } from "../../platform/text/format.js";
import type { MessageOptions } from "../../table/formats/format.js";
import type { Rejection, Write } from "../../table/rows/write.js";
import { decodeJson, loadDecoder } from "../protobuf/decode.js";
import { addLogs, addMetrics } from "./otlp.js";
import { logsRequest, metricsRequest } from "./otlp-messages.js";
import { Points } from "./points.js";
import { addRemoteWrite, decodeRemoteWrite } from "./prometheus.js";
import { encodingOf, otlpReply, type Signal } from "./replies.js";

function lossText(rejections: Rejection[], noun: string): string {
  const some = rejections.slice(0, 3).map(({ line, reason }) => `number ${line}: ${reason}`);
  return `${plural(rejections.length, noun)} left out, and the rest stored. ${some.join("; ")}.`;
}

/** One request of Prometheus or OpenTelemetry. */
export class TelemetryRequest {
  /** Once it is read: whether the same body can only be a retry. Two log records may well be alike. */
  isUnique = false;
  readonly #encoding: NonNullable<ReturnType<typeof encodingOf>>;
  #written = {};

  constructor(
    private readonly signal: Signal,
    private readonly c: ApiContext,
    private readonly table: string = signal === "prometheus" ? "samples" : signal,
  ) {
    const encoding = encodingOf(signal, c);
    const remedy = `Send application/x-protobuf${signal === "prometheus" ? ", of remote write 1 or 2" : " or application/json"}.`;
    if (!encoding) throw new Fault("usage", "unsupported_type", "This route takes no such Content-Type.", remedy);
    this.#encoding = encoding;
  }

  async read(body: Buffer, write: Write, onLine: MessageOptions["onLine"]): Promise<void> {
    const [encoding, points] = [this.#encoding, new Points(write, onLine)];
    const decode = encoding === "json" ? decodeJson : await loadDecoder();
    if (typeof encoding === "number") {
      this.#written = addRemoteWrite(decodeRemoteWrite(decode, body, encoding), points, this.table);
      this.isUnique = true;
    } else if (this.signal === "logs") addLogs(decode(logsRequest, body, "OTLP logs"), points, this.table);
    else this.isUnique = addMetrics(decode(metricsRequest, body, "OTLP metrics"), points, this.table);
  }

  reply(rejections: Rejection[]): Response {
    const { signal, c } = this;
    if (signal !== "prometheus")
      return otlpReply(signal, c, rejections.length, lossText(rejections, signal === "logs" ? "record" : "point"));
    const counts = Object.entries(this.#written);
    const headers = new Headers(
      counts.map(([kind, count]) => [`x-prometheus-remote-write-${kind}-written`, `${count}`]),
    );
    if (rejections.length === 0) return new Response(null, { status: 204, headers });
    headers.set("content-type", "text/plain; charset=utf-8");
    return new Response(lossText(rejections, "sample"), { status: 400, headers });
  }
}
