import { isLosslessNumber } from "lossless-json";
import type { Answer, Cell } from "./answer.js";
import { cellText } from "./answer.js";

/** As uPlot takes it: the times in seconds, rising, and then each line's values at those times. */
export interface Series {
  labels: string[];
  data: (number | null)[][];
  /** What the chart leaves out. */
  notes: string[];
}

const mostLines = 8;

function timeOf(cell: Cell | undefined): number {
  const isTime = typeof cell === "string" && /^\d{4}-\d\d-\d\d(T[\d:.]+Z?)?$/.test(cell);
  return isTime ? Date.parse(/T[\d:.]+$/.test(cell) ? `${cell}Z` : cell) / 1000 : Number.NaN;
}

/** The first column of times is the axis. Each column of numbers is a line, for each value of the columns of text. */
export function seriesOf({ columns, rows }: Answer): Series | undefined {
  const firstValue = (at: number): Cell | undefined => rows.find((row) => row[at] !== null)?.[at];
  const places = [...columns.keys()];
  const axis = places.find((at) => !Number.isNaN(timeOf(firstValue(at))));
  const numbers = places.filter((at) => isLosslessNumber(firstValue(at)) && columns[at] !== "_nanos");
  const keys = places.filter(
    (at) => typeof firstValue(at) === "string" && Number.isNaN(timeOf(firstValue(at))) && columns[at] !== "_artifact",
  );
  if (axis === undefined || numbers.length === 0) return undefined;

  const lines = new Map<string, Map<number, number>>();
  let [hidden, repeats] = [false, false];
  for (const row of rows) {
    const time = timeOf(row[axis]);
    for (const at of numbers.filter((one) => isLosslessNumber(row[one]) && !Number.isNaN(time))) {
      const name = numbers.length > 1 || keys.length === 0 ? [columns[at]] : [];
      const label = [...keys.map((key) => cellText(row[key] ?? null)), ...name].join(" · ");
      if (!lines.has(label) && lines.size < mostLines) lines.set(label, new Map());
      hidden ||= !lines.has(label);
      repeats ||= lines.get(label)?.has(time) === true;
      lines.get(label)?.set(time, Number(String(row[at])));
    }
  }
  const times = [...new Set([...lines.values()].flatMap((line) => [...line.keys()]))].sort((a, b) => a - b);
  return {
    labels: [...lines.keys()],
    data: [times, ...[...lines.values()].map((line) => times.map((time) => line.get(time) ?? null))],
    notes: [
      ...(hidden ? [`Only the first ${mostLines} lines are drawn.`] : []),
      ...(repeats ? ["Where a line has several rows at one time, the last is drawn."] : []),
    ],
  };
}
