// A live source's part of a run: it reads the frames that the listener has stored.
import { type Batch, batchOf, batchOfRows, columnsOf } from "../../table/batch.js";
import { valuesOf, withUnit } from "../../table/column.js";
import { formatNamed } from "../../table/formats/registry.js";
import type { Loss, Step, StepContext } from "../step.js";
import { RecordFeed } from "../steps/sources/record-feed.js";
import { type BadFrame, FrameParser } from "./frame-parser.js";
import { type Frame, type FramePosition, type FrameReply, type FrameRequest, isBefore } from "./frames.js";
import type { LineOptions } from "./line-options.js";

/** A long backlog is committed in parts of about this many frames, so that a killed run has little to do again. */
const framesPerCommit = 10_000;
/** Noise on a line must not fill the disk. */
const quarantine = { burst: 1000, perSecond: 10 };
/** Losses for one reason that are closer together than this are told as one. */
const mergedGapMs = 60_000;

const badColumns = [
  ["_line", "text"],
  ["_arrived", "timestamp"],
  ["_sender", "text"],
  ["_frame", "text"],
] as const;

export async function open(options: Partial<LineOptions>, context: StepContext): Promise<Step> {
  const { state, run, system } = context;
  const parser = await FrameParser.open(options, state.get("memories"));
  const { columns, units, null_values } = options;
  const typing = (columns ?? units ?? null_values) && new RecordFeed({ columns, units, null_values }, context);
  const known = await formatNamed(options.format ?? "lines").columns?.();
  context.expect([...Object.keys(columns ?? {}), ...(known ?? [])]);
  const gaps: Loss[] = [];
  let allowance = { frames: quarantine.burst, at: 0, ...state.get<object>("allowance") };

  function lose(gap: Loss): void {
    const near = gaps.findLast(({ reason, until }) => reason === gap.reason && (gap.from ?? 0) - until < mergedGapMs);
    if (near) Object.assign(near, { until: gap.until, rows: gap.rows && gap.rows + (near.rows ?? 0) });
    else gaps.push(gap);
  }

  function mayQuarantine({ frame: { at } }: BadFrame): boolean {
    const earned = (Math.max(0, at - allowance.at) / 1000) * quarantine.perSecond;
    const frames = Math.min(quarantine.burst, allowance.frames + earned);
    allowance = { frames: frames >= 1 ? frames - 1 : frames, at };
    state.set("allowance", allowance);
    if (frames < 1) lose({ from: at, until: at, rows: 1, reason: "too many frames were unreadable to keep them all" });
    return frames >= 1;
  }

  function reject(bad: BadFrame[]): void {
    const rows = bad.map(({ frame }) => [
      frame.reading ? JSON.stringify(frame.reading) : Buffer.from(frame.bytes ?? "", "latin1").toString(),
      BigInt(frame.at) * 1000n,
      frame.sender ?? null,
      JSON.stringify(frame),
    ]);
    const reasons = bad.map(({ reason }, row): [number, string] => [row, reason]);
    context.reject(batchOfRows(badColumns, rows), new Map(reasons));
  }

  function isNew({ series, reading }: Frame): boolean {
    if (series === undefined) return true;
    const [key, text] = [`latest ${series}`, JSON.stringify(reading)];
    if (state.get(key) === text) return false;
    state.set(key, text);
    return true;
  }

  /** The pipeline's own `units` win over those that the source tells. */
  function withUnits(batch: Batch): Batch {
    const told = state.get<Frame["columns"]>("columns");
    if (!told) return batch;
    const all = new Map(Object.entries({ ...told, ...units }));
    return batchOf([...columnsOf(batch)].map(([name, column]) => [name, withUnit(column, all.get(name) ?? undefined)]));
  }

  async function take(frames: Frame[], isReplay = false): Promise<void> {
    for (const { at, lost } of frames)
      if (lost) lose({ from: lost.from, until: at, rows: lost.frames, reason: lost.reason });
    const told = isReplay ? undefined : frames.findLast((frame) => frame.columns)?.columns;
    if (told) state.set("columns", told);
    context.expect(Object.keys(state.get<Frame["columns"]>("columns") ?? {}));
    for (const { batches, bad } of parser.read(isReplay ? frames : frames.filter(isNew))) {
      const kept = isReplay ? bad : bad.filter(mayQuarantine);
      if (kept.length > 0) reject(kept);
      for (const batch of batches.map(withUnits)) {
        const typed = typing ? typing.admit({ rows: { batch, untyped: new Set() }, broken: [] }, context.id) : batch;
        if (typed) await context.emit(typed);
      }
    }
  }

  return {
    async read() {
      const startedAt = system.clock.elapsed();
      let after = state.get<FramePosition>("position");
      let end: FrameReply["end"];
      // A repeat commits what is buffered at once, so that a run of kills cannot keep it from ever committing.
      let follows = run.trigger === "live" && !run.isRepeat;
      for (let uncommitted = 0; ; ) {
        const followedMs = follows && end === undefined ? system.clock.elapsed() - startedAt : undefined;
        const reply = await context.ask<FrameReply>({
          after,
          followedMs,
          isPreview: run.preview,
        } satisfies FrameRequest);
        await take(reply.frames);
        after = reply.position ?? after;
        if (end === undefined) end = reply.end;
        if (after) state.set("position", after);
        if (reply.through !== undefined && !(await context.reached(reply.through))) follows = false;
        if (end === null || (end && !(reply.position && isBefore(reply.position, end)))) return;
        uncommitted += reply.frames.length;
        if (uncommitted >= framesPerCommit && (await context.checkpoint())) uncommitted = 0;
      }
    },
    async push(batch: Batch) {
      const frames = columnsOf(batch).get("_frame");
      if (frames)
        await take(
          valuesOf(frames).map((text) => JSON.parse(String(text))),
          true,
        );
      else await (typing || new RecordFeed({}, context)).replay(batch);
    },
    async save() {
      const { memories } = parser;
      if (memories.length > 0 && run.trigger !== "replay") state.set("memories", memories);
      for (const gap of gaps.splice(0)) context.lost(gap);
    },
  };
}
