import { stringify } from "lossless-json";
import { isoTime } from "../../platform/text/format.js";
import { redact } from "../definition/plan.js";
import { type Frame, restoreReading } from "./frames.js";
import type { LivePipeline } from "./live-pipeline.js";

export interface SourceStatus {
  /** `stopped` is what a command sees when no daemon runs. */
  state: "up" | "down" | "stopped";
  last_reading?: { at?: string; text: string };
  /** Between its recent readings. */
  usual_pause_ms?: number;
  /** Since the daemon began to listen. */
  frames: number;
  dropped: number;
  buffered_bytes: number;
  problems: string[];
}

function textOf({ bytes = "", reading }: Frame): string {
  const text = reading ? stringify(restoreReading(reading)) : Buffer.from(bytes, "latin1").toString().trim();
  return (text ?? "").slice(0, 200);
}

export const describeFrame = (frame: Frame): string => `${textOf(frame)} at ${isoTime(frame.at)}`;

export async function sourceStatus(pipeline: LivePipeline): Promise<SourceStatus> {
  const { listening, log, plan } = pipeline;
  const last = listening?.last ?? (await log.newest()).findLast(({ bytes, reading }) => bytes ?? reading);
  return {
    state: listening ? (listening.isUp ? "up" : "down") : "stopped",
    last_reading: last && { at: isoTime(last.at), text: textOf(last) },
    usual_pause_ms: listening?.pulse.usualMs,
    ...(listening?.totals ?? { frames: 0, dropped: 0 }),
    buffered_bytes: log.bytesAfter(await pipeline.position()),
    problems: (listening?.problems ?? []).map(({ message, remedy }) => redact(`${message} ${remedy}`, plan.hidden)),
  };
}
