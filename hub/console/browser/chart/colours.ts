import type { Line } from "../../chart/shape.js";

/** Each can be told from the next on a light page and on a dark one. */
const colours = ["#1596a3", "#d9730d", "#7d6bdc", "#d9558b", "#4a9e4f", "#4a86e0", "#a5793f", "#c04ad0"];
const grey = "#8494a1";

/** By label, the number of the colour that it last had on this page. */
const numbers = new Map<string, number>();

/** A line keeps its colour when zooming takes other lines out of the chart, or brings them back. */
export function coloursFor(lines: Line[]): (line: Line) => string {
  const labels = [...new Set(lines.map(({ label }) => label))];
  const taken = new Set<number>();
  for (const label of labels.sort((a, b) => Number(numbers.has(b)) - Number(numbers.has(a)))) {
    let number = numbers.get(label) ?? 0;
    while (taken.has(number)) number++;
    taken.add(number);
    numbers.set(label, number);
  }
  return ({ label, others }) => {
    const at = numbers.get(label) ?? 0;
    return others ? grey : (colours[at] ?? `hsl(${(at * 137.5) % 360} 55% ${42 + (at % 3) * 7}%)`);
  };
}
