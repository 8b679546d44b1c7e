import { Fault } from "../../../protocol/fault.js";
import { plural } from "../../platform/text/format.js";
import type { Rejection } from "../../table/rows/write.js";
import type { WriteCall } from "./routes.js";

const longestQuotedBytes = 200;

/** Each bad line as InfluxDB 3 lists it. `rejections` are in the order of their lines. */
function quoted(rejections: Rejection[], body: Buffer): object[] {
  let [start, at] = [0, 1];
  return rejections.map(({ line, reason }) => {
    for (; at < line; at++) start = body.indexOf("\n", start) + 1;
    const [original_line] = body.toString("utf8", start, start + longestQuotedBytes).split(/\r?\n/);
    return { original_line, line_number: line, error_message: reason };
  });
}

export interface BadLines {
  body: Buffer;
  rejections: Rejection[];
  stored: number;
  /** The limit on names that some of the lines would pass. */
  limit?: Fault;
}

/** Collectors know the words "partial write" and "unable to parse", and do not send such a batch again. */
export function badLines({ influx, query }: WriteCall, { body, rejections, stored, limit }: BadLines): Fault {
  const some = rejections.slice(0, 3).map(({ line, reason }) => `line ${line}: ${reason}`);
  const counts = `${plural(stored, "row")} stored, ${plural(rejections.length, "line")} dropped`;
  const message = `${stored > 0 ? "partial write: " : ""}unable to parse ${some.join("; ")} (${counts})`;
  const isWhole = query.accept_partial === "false";
  const data = influx === 3 ? quoted(rejections, body) : undefined;
  const details = {
    ...{ line: rejections[0]?.line, stored, dropped: rejections.length, lines: rejections.slice(0, 100) },
    ...{ over_limit: limit && true, data: isWhole ? data?.[0] : data },
  };
  const remedy =
    limit?.remedy ?? `Correct the lines that are named, and send ${isWhole ? "the whole write" : "only those"} again.`;
  return new Fault("usage", stored > 0 ? "partial_write" : (limit?.code ?? "bad_write"), message, remedy, { details });
}
