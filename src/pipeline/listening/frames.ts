// What a live source has stored. Frames are kept as JSON in `buffer/`, so a later release must read them.
import { LosslessNumber } from "lossless-json";
import type { Reading, ReadingFacts } from "./source.js";

/** JSON has no form for these. */
type Stored =
  Exclude<Reading[string], bigint | LosslessNumber> | { integer: string } | { decimal: string } | { double: string };

/** With only `at`, it says that the source was up until then. */
export interface Frame extends ReadingFacts {
  /** When it arrived, in Unix milliseconds. */
  at: number;
  /** One character for each byte. */
  bytes?: string;
  sender?: string;
  mayLackStart?: true;
  /** Why the listener could not take the bytes. */
  bad?: string;
  reading?: Record<string, Stored>;
  /** Nothing is known of the time from `from` to `at`. */
  lost?: { from?: number; reason: string; frames?: number };
}

/** The place after a frame. */
export interface FramePosition {
  segment: string;
  offset: number;
}

export const isBefore = (a: FramePosition, b: FramePosition): boolean =>
  a.segment === b.segment ? a.offset < b.offset : a.segment < b.segment;

function stored(value: Reading[string]): Stored {
  if (typeof value === "bigint") return { integer: String(value) };
  if (value instanceof LosslessNumber) return { decimal: value.value };
  if (Object.is(value, -0)) return { double: "-0" };
  return typeof value === "number" && !Number.isFinite(value) ? { double: String(value) } : value;
}

function restored(value: Stored): Reading[string] {
  if (typeof value !== "object" || value === null) return value;
  if ("decimal" in value) return new LosslessNumber(value.decimal);
  return "integer" in value ? BigInt(value.integer) : Number(value.double);
}

const mapValues = <From, To>(record: Record<string, From>, change: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));

export const storeReading = (reading: Reading): Record<string, Stored> => mapValues(reading, stored);
export const restoreReading = (reading: Record<string, Stored>): Reading => mapValues(reading, restored);

/** A run's question to the daemon. */
export interface FrameRequest {
  after?: FramePosition;
  /** How long the run has gone on. Unset in one that takes only what is buffered. */
  followedMs?: number;
  /** Set by a preview, which wants some recent frames. */
  isPreview?: boolean;
}

export interface FrameReply {
  frames: Frame[];
  position?: FramePosition;
  /** The run has now had every frame from before this moment. */
  through?: number;
  /** Set once the run is to end: it reads up to here, or with `null` no further. */
  end?: FramePosition | null;
}
