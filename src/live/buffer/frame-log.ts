import fs from "node:fs/promises";
import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import type { FrameLog } from "../../pipeline/listening/frame-log.js";
import type { Frame, FramePosition } from "../../pipeline/listening/frames.js";
import type { Node } from "../../platform/module.js";
import { bytesOf } from "../../platform/storage/storage.js";
import { segmentsOf, segmentTime } from "./folder.js";
import { Log } from "./log.js";
import { encodeEntry, lengthOf, readSegment, type Segment } from "./segment.js";

/** A run takes one segment at a time. As objects, in both processes, its frames take many times this. */
const segmentBytes = 128 << 10;

/** A live source's frames, in a write-ahead log of their own. It keeps the segment that a run has reached. */
export class FramesOnDisk implements FrameLog {
  readonly #sealed: Segment[];
  readonly #log: Log;
  /** How far runs have committed. */
  #released?: FramePosition;

  constructor(
    readonly folder: string,
    private readonly node: Node,
    private readonly maxBytes: number,
  ) {
    this.#sealed = segmentsOf(folder);
    const segments = { sealed: this.#sealed, lastNumber: Number.parseInt(this.#sealed.at(-1)?.name ?? "0", 10) };
    this.#log = new Log(folder, segments, segmentBytes, node.system);
  }

  get #segments(): Segment[] {
    const { open } = this.#log;
    return [...this.#sealed, ...(open ? [open] : [])].filter(({ size }) => size > 0);
  }

  get end(): FramePosition | undefined {
    const last = this.#segments.at(-1);
    return last && { segment: last.name, offset: last.size };
  }

  async append(frames: Frame[]): Promise<void> {
    const entry = encodeEntry({ tables: [], frames });
    const waiting = this.bytesAfter(this.#released);
    if (waiting >= this.maxBytes) throw new Fault("busy", "buffer_full", "its buffer is full.", "");
    await this.node.storage.admit(waiting + lengthOf(entry));
    await this.#log.append(entry);
  }

  async read(after: FramePosition | undefined): Promise<{ frames: Frame[]; position: FramePosition } | undefined> {
    const [next] = this.#after(after);
    return (
      next && { frames: await this.#framesIn(next), position: { segment: next.name, offset: next.from + next.size } }
    );
  }

  async newest(): Promise<Frame[]> {
    for (const segment of this.#segments.toReversed()) {
      const frames = await this.#framesIn({ ...segment, from: 0 });
      if (frames.length > 0) return frames;
    }
    return [];
  }

  bytesAfter(position: FramePosition | undefined): number {
    return bytesOf(this.#after(position));
  }

  async release(position: FramePosition): Promise<void> {
    this.#released = position;
    if (!this.#segments.some(({ name }) => name === position.segment)) return;
    for (let [oldest] = this.#sealed; oldest && oldest.name !== position.segment; [oldest] = this.#sealed) {
      this.#sealed.shift();
      await this.node.system.disk.remove(path.join(this.folder, oldest.name));
    }
  }

  close(): Promise<void> {
    return this.#log.seal();
  }

  /** The unread part of each segment. A position in none of them is from a log that has been deleted. */
  #after(position: FramePosition | undefined): (Segment & { from: number })[] {
    const all = this.#segments;
    return all
      .slice(
        Math.max(
          0,
          all.findIndex(({ name }) => name === position?.segment),
        ),
      )
      .map(({ name, size }) => {
        const from = name === position?.segment ? position.offset : 0;
        return { name, from, size: size - from };
      })
      .filter(({ size }) => size > 0);
  }

  async #framesIn({ name, from, size }: Segment & { from: number }): Promise<Frame[]> {
    const file = await fs.open(path.join(this.folder, name));
    const { buffer, bytesRead } = await file.read(Buffer.alloc(size), 0, size, from).finally(() => file.close());
    const { entries, damagedBytes } = readSegment(name, buffer.subarray(0, bytesRead));
    const frames = entries.flatMap((entry) => entry.frames ?? []) as Frame[];
    if (damagedBytes === 0) return frames;
    const lost = { from: segmentTime(name), reason: "part of its buffer was damaged on disk" };
    return [...frames, { at: frames.at(-1)?.at ?? Math.floor(this.node.system.clock.now()), lost }];
  }
}
