// One column's lines, axes and shading, as SVG.
import { minus, timeText, timeTicks, type ValueAxis, valueAxis } from "../../chart/axes.js";
import type { Bucket, Line, Stretch, Window } from "../../chart/shape.js";

export function shape(tag: string, attributes: object, ...children: (Node | string)[]): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** Where the lines go, in pixels. All of a chart's plots have the same. */
export class Frame {
  readonly top = 8;
  readonly right: number;
  readonly bottom: number;

  constructor(
    readonly window: Window,
    readonly left: number,
    readonly width: number,
    readonly height: number,
  ) {
    [this.right, this.bottom] = [width - 4, height - 36];
  }

  x(time: number): number {
    return this.left + ((time - this.window.from) / (this.window.to - this.window.from)) * (this.right - this.left);
  }

  timeAt(x: number): number {
    const share = Math.max(0, Math.min(1, (x - this.left) / (this.right - this.left)));
    return this.window.from + share * (this.window.to - this.window.from);
  }
}

/** The least and the greatest of some buckets, as their text. */
export function extremes(buckets: Bucket[]): [least: string, greatest: string] {
  const isLess = (a: string, b: string): boolean => (Number(a) - Number(b) || minus(a, b)) < 0;
  let [, , , least = "0", greatest = "0"] = buckets[0] ?? [];
  for (const [, , , low, high] of buckets) {
    if (isLess(low, least)) least = low;
    if (isLess(greatest, high)) greatest = high;
  }
  return [least, greatest];
}

export function axisOf(lines: Line[], count: number): ValueAxis {
  const buckets = lines.flatMap(({ runs }) => runs.flat());
  return buckets.length === 0 ? { ticks: [], at: Number } : valueAxis(...extremes(buckets), count);
}

/** Each run is one stroke, which passes through every bucket's least and greatest value. */
function strokes({ runs, others }: Line, frame: Frame, y: (value: string) => number): SVGElement[] {
  const point = (time: number, level: number): string => `${frame.x(time).toFixed(1)} ${level.toFixed(1)}`;
  const isSparse = runs.flat().length < (frame.right - frame.left) / 12;
  let [line, dots] = ["", ""];
  for (const run of runs) {
    let level: number | undefined;
    for (const [first, last, , least, greatest] of run) {
      const [low, high] = [y(least), y(greatest)];
      const [near, far] =
        level !== undefined && Math.abs(high - level) < Math.abs(low - level) ? [high, low] : [low, high];
      line += `${level === undefined ? "M" : "L"}${point(first, near)}L${point(last, far)}`;
      if (!others && (isSparse || run.length === 1)) dots += `M${point(first, near)}h0M${point(last, far)}h0`;
      level = far;
    }
  }
  return [shape("path", { class: "stroke", d: line }), shape("path", { class: "dots", d: dots })];
}

function timeAxis(frame: Frame): SVGElement[] {
  const { window, left, right, top, bottom, width } = frame;
  return timeTicks(window.from, window.to, Math.max(2, (right - left) / 90)).flatMap(({ at, label, under = "" }) => {
    const x = frame.x(at);
    const half = Math.max(label.length, under.length) * 3.8;
    const middle = Math.max(half, Math.min(width - half, x));
    return [
      shape("line", { x1: x, x2: x, y1: top, y2: bottom + 4 }),
      shape("text", { x: middle, y: bottom + 17 }, label),
      ...(under ? [shape("text", { x: middle, y: bottom + 32 }, under)] : []),
    ];
  });
}

function shade({ spoke, kind, from, until }: Stretch, frame: Frame): SVGElement {
  const [x, y, height] = [frame.x(from), frame.top, frame.bottom - frame.top];
  const title = shape("title", {}, `${spoke} lacks ${timeText(from)} to ${timeText(until)}`);
  return shape("rect", { class: kind, x, y, height, width: Math.max(2, frame.x(until + 1) - x) }, title);
}

export function plot(
  frame: Frame,
  axis: ValueAxis,
  lines: Line[],
  gaps: Stretch[],
  colourOf: (line: Line) => string,
): SVGElement[] {
  const { left, right, top, bottom } = frame;
  const { ticks } = axis;
  // Halves keep the widest span finite.
  const [low, high] = [(ticks[0]?.at ?? 0) / 2, (ticks.at(-1)?.at ?? 1) / 2];
  const y = (value: number): number => bottom - ((value / 2 - low) / (high - low)) * (bottom - top);
  const marks = ticks.flatMap(({ at, label }) => [
    shape("line", { x1: left, x2: right, y1: y(at), y2: y(at) }),
    shape("text", { x: left - 8, y: y(at) + 4 }, label),
  ]);
  const level = (value: string): number => y(axis.at(value));
  const behindFirst = lines.toSorted((a, b) => (b.others ?? 0) - (a.others ?? 0));
  return [
    shape("g", { class: "shades" }, ...gaps.map((gap) => shade(gap, frame))),
    shape("g", { class: "axis values" }, ...marks),
    shape("g", { class: "axis times" }, ...timeAxis(frame)),
    ...behindFirst.map((line) =>
      shape("g", { class: "line", "data-label": line.label, stroke: colourOf(line) }, ...strokes(line, frame, level)),
    ),
  ];
}
