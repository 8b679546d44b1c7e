import { Part } from "../../platform/module.js";
import type { Frame, FramePosition } from "./frames.js";

/** One live source's frames, on disk. */
export interface FrameLog {
  readonly folder: string;
  /** Unset while it has none. */
  readonly end: FramePosition | undefined;
  /** Resolves once they would survive a power cut. It throws when there is no room. */
  append(frames: Frame[]): Promise<void>;
  /** The next frames, in a bounded amount. */
  read(after: FramePosition | undefined): Promise<{ frames: Frame[]; position: FramePosition } | undefined>;
  newest(): Promise<Frame[]>;
  bytesAfter(position: FramePosition | undefined): number;
  /** Frees the room of what a run has committed. */
  release(position: FramePosition): Promise<void>;
  close(): Promise<void>;
}

export interface FrameLogs {
  open(pipeline: string): Promise<FrameLog>;
  /** The pipelines that have one. */
  list(): string[];
  /** Frames are due for a run when the oldest is this old, or when they take this many bytes. */
  due(): { ageMs: number; bytes: number };
}

export const frameLogsPart = new Part<FrameLogs>("the buffers of live pipelines");
