import type { FC } from "hono/jsx";
import type { RunRecord } from "../../../protocol/ledger.js";
import { formatCount } from "../../../src/platform/text/format.js";

type Step = RunRecord["steps"][number];

const box = { width: 168, height: 50, across: 44, down: 14 };
const mostSteps = 60;

/** A step's record comes from a spoke, which may say anything in the fields that the ledger does not check. */
const feedersOf = ({ from }: Step): unknown[] => (Array.isArray(from) ? from : []);

/** Each step goes one column to the right of the last that feeds it. */
function place(steps: Step[]): { step: Step; column: number; x: number; y: number }[] {
  const placed: ReturnType<typeof place> = [];
  for (const step of steps) {
    const feeders = placed.filter((other) => feedersOf(step).includes(other.step.id));
    const column = Math.max(-1, ...feeders.map((other) => other.column)) + 1;
    const row = placed.filter((other) => other.column === column).length;
    placed.push({ step, column, x: 1 + column * (box.width + box.across), y: 1 + row * (box.height + box.down) });
  }
  return placed;
}

function countsOf(step: Step): string {
  const { rows_in, rows_out, rejected } = step;
  const flow = rows_in > 0 ? `${formatCount(rows_in)} → ${formatCount(rows_out)}` : formatCount(rows_out);
  return rejected > 0 ? `${flow}, ${formatCount(rejected)} rejected` : `${flow} rows`;
}

export const StepGraph: FC<{ steps: Step[] }> = ({ steps }) => {
  const placed = place(steps.slice(0, mostSteps));
  const width = Math.max(0, ...placed.map(({ x }) => x + box.width + 1));
  const height = Math.max(0, ...placed.map(({ y }) => y + box.height + 1));
  const middle = box.height / 2;
  return (
    <div class="scroll">
      <svg
        class="graph"
        width={width}
        height={height}
        role="img"
        aria-label={steps.map((step) => `${step.id}: ${countsOf(step)}`).join("; ")}
      >
        {placed.map(({ step, x, y }) => (
          <g class={step.rejected > 0 ? "warn" : undefined}>
            {placed
              .filter((from) => from.x < x && feedersOf(step).includes(from.step.id))
              .map((from) => (
                <path
                  d={`M${from.x + box.width} ${from.y + middle}C${x - 20} ${from.y + middle} ${x - 24} ${y + middle} ${x} ${y + middle}`}
                />
              ))}
            <rect x={x} y={y} width={box.width} height={box.height} rx={8} />
            <text x={x + 12} y={y + 21}>
              {step.id.length > 20 ? `${step.id.slice(0, 19)}…` : step.id}
            </text>
            <text x={x + 12} y={y + 38} class="counts">
              {countsOf(step)}
            </text>
          </g>
        ))}
      </svg>
    </div>
  );
};
