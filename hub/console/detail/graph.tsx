import type { FC } from "hono/jsx";
import type { RunRecord } from "../../../protocol/ledger.js";
import { formatCount } from "../../../src/platform/text/format.js";
import type { Tone } from "../../../src/platform/web/parts.js";

/** One step, as it is drawn. */
export interface Box {
  id: string;
  from: unknown[];
  note: string;
  tone?: Tone;
  /** Where it is in the editor. */
  line?: number;
}

const box = { width: 168, height: 50 };
/** The distance from one box to the next, along the flow and across it. */
const pitch = { right: { along: 212, across: 64 }, down: { along: 74, across: 184 } };
const mostSteps = 200;

type Flow = keyof typeof pitch;
type Placed = Box & { rank: number; lane: number; x: number; y: number };

/** Each step goes one rank past the last that feeds it, in the nearest free lane to its first feeder's. */
function place(boxes: Box[], flow: Flow): Placed[] {
  const placed: Placed[] = [];
  for (const one of boxes) {
    const feeders = placed.filter(({ id }) => one.from.includes(id));
    const rank = Math.max(-1, ...feeders.map((other) => other.rank)) + 1;
    let lane = feeders[0]?.lane ?? 0;
    while (placed.some((other) => other.rank === rank && other.lane === lane)) lane++;
    const [along, across] = [1 + rank * pitch[flow].along, 1 + lane * pitch[flow].across];
    placed.push({ ...one, rank, lane, ...(flow === "right" ? { x: along, y: across } : { x: across, y: along }) });
  }
  return placed;
}

/** It keeps to its feeder's lane, and turns in the last gap. */
function edge(from: Placed, to: Placed, flow: Flow): string {
  if (flow === "right") {
    const [start, end] = [from.y + box.height / 2, to.y + box.height / 2];
    return `M${from.x + box.width} ${start}H${to.x - 44}C${to.x - 20} ${start} ${to.x - 24} ${end} ${to.x} ${end}`;
  }
  const [start, end] = [from.x + box.width / 2, to.x + box.width / 2];
  return `M${start} ${from.y + box.height}V${to.y - 24}C${start} ${to.y - 4} ${end} ${to.y - 20} ${end} ${to.y}`;
}

const cut = (text: string, most: number): string => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const Graph: FC<{ boxes: Box[]; flow: Flow }> = ({ boxes, flow }) => {
  const placed = place(boxes.slice(0, mostSteps), flow);
  const width = Math.max(0, ...placed.map(({ x }) => x + box.width + 1));
  const height = Math.max(0, ...placed.map(({ y }) => y + box.height + 1));
  return (
    <div class="scroll">
      <svg
        class="graph"
        width={width}
        height={height}
        role="img"
        aria-label={boxes.map(({ id, note }) => `${id}: ${note}`).join("; ")}
      >
        {placed.flatMap((to) =>
          placed
            .filter((from) => from.rank < to.rank && to.from.includes(from.id))
            .map((from) => <path d={edge(from, to, flow)} />),
        )}
        {placed.map(({ id, note, tone, line, x, y }) => (
          <g class={tone} data-line={line}>
            <rect x={x} y={y} width={box.width} height={box.height} rx={8} />
            <text x={x + 12} y={y + 21}>
              {cut(id, 20)}
            </text>
            <text x={x + 12} y={y + 38} class="counts">
              {note}
            </text>
          </g>
        ))}
      </svg>
      {boxes.length > mostSteps && <small>The first {mostSteps} steps are drawn.</small>}
    </div>
  );
};

type Step = RunRecord["steps"][number];

function countsOf(step: Step): string {
  const { rows_in, rows_out, rejected } = step;
  const flow = rows_in > 0 ? `${formatCount(rows_in)} → ${formatCount(rows_out)}` : formatCount(rows_out);
  return rejected > 0 ? `${flow}, ${formatCount(rejected)} rejected` : `${flow} rows`;
}

/** A step's record comes from a spoke, which may say anything in the fields that the ledger does not check. */
export const StepGraph: FC<{ steps: Step[] }> = ({ steps }) => (
  <Graph
    flow="right"
    boxes={steps.map((step) => ({
      id: step.id,
      from: Array.isArray(step.from) ? step.from : [],
      note: countsOf(step),
      tone: step.rejected > 0 ? "warn" : undefined,
    }))}
  />
);
