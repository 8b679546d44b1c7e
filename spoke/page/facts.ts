// What a technician asks of the device: is each sensor reading, is data leaving, what waits, and why.
import type { Hold } from "../../protocol/declaration.js";
import type { DeliveryStatus } from "../../src/delivery/status.js";
import type { PipelineStatus } from "../../src/pipeline/runs/status.js";
import type { Tone } from "../../src/platform/web/parts.js";

/** What the page reads of `GET /api/v1/status`. */
export type Status = DeliveryStatus & {
  healthy: boolean;
  problems: string[];
  holds: (Omit<Hold, "since"> & { since?: string })[];
  pipelines: PipelineStatus[];
  mqtt?: { name: string; connected: boolean; messages: number; problems: string[] }[];
  storage: { used_bytes: number; free_bytes: number };
};

/** A source or a sensor is quiet once it has missed this many of its usual pauses. */
export const pausesMissed = 3;

export interface Answer {
  tone: Tone;
  word: string;
  /** Sentences, in which commands stand between backticks. */
  notes: string[];
}

export const answer = (tone: Tone, word: string, ...notes: (string | false | undefined)[]): Answer => ({
  ...{ tone, word },
  notes: notes.flatMap((note) => note || []),
});
