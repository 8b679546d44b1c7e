import { timeText } from "../../chart/axes.js";
import { type Chart, calendar, type Line, type Panel, type Window } from "../../chart/shape.js";
import { button, element } from "../dom.js";
import { coloursFor } from "./colours.js";
import { followCursor } from "./cursor.js";
import { Entry } from "./legend.js";
import { axisOf, Frame, plot, shape } from "./plot.js";

export interface ChartOptions {
  /** The labels of the lines that the visitor has hidden. */
  hidden: Set<string>;
  onHide?(): void;
  /** Asks for the chart of another time, or of all time. */
  onZoom(window?: Window): void;
}

const digitPixels = 7.7;

/** How many buckets a chart in this element has room for. */
export const bucketsFor = (holder: HTMLElement): number => Math.max(100, Math.min(2000, holder.clientWidth - 80));

/** Rounds outwards to a time that is easy to read, and adds no more than a hundredth. */
function rounded({ from, to }: Window): Window {
  const unit = [86_400_000, 3_600_000, 60_000, 1000].find((one) => one * 200 <= to - from) ?? 1;
  const [start, end] = [Math.floor(from / unit) * unit, Math.ceil(to / unit) * unit];
  return { from: Math.max(calendar.from, start), to: Math.min(calendar.to - 1, end) };
}

function toolbar({ from, to }: Window, { onZoom }: ChartOptions): HTMLElement {
  const span = to - from;
  const moves: [label: string, start: number, end: number][] = [
    ["Earlier", -0.5, -0.5],
    ["Zoom in", 0.25, -0.25],
    ["Zoom out", -0.5, 0.5],
    ["Later", 0.5, 0.5],
  ];
  const buttons = [
    ...moves.map(([label, start, end]) =>
      button(label, () => onZoom(rounded({ from: from + start * span, to: to + end * span }))),
    ),
    button("All", () => onZoom()),
  ];
  for (const [at, one] of buttons.entries()) one.id = `zoom-${at}`;
  // A chart of all rows ends just after the last.
  const shown = element(
    "span",
    { className: "muted window" },
    `${timeText(from)} to ${timeText(to % 1000 === 1 ? to - 1 : to)}`,
  );
  return element("div", { className: "row" }, shown, element("div", { className: "segments push" }, ...buttons));
}

/** Draws the chart that the element carries: a plot for each column, one above the other. */
export function drawChart(holder: HTMLElement, options: ChartOptions): void {
  const chart: Omit<Chart, "notes" | "completeness"> = JSON.parse(holder.dataset.chart ?? "");
  holder.removeAttribute("data-chart");
  const { hidden } = options;
  const colourOf = coloursFor(chart.panels.flatMap(({ lines }) => lines));
  const shownOf = ({ lines }: Panel): Line[] => lines.filter(({ label }) => !hidden.has(label));
  let frame: Frame;

  const views = chart.panels.map((panel) => {
    const { column, unit, lines } = panel;
    const title = unit ? `${column} (${unit})` : column;
    const description = `${title} over time. The arrow keys read its values.`;
    const svg = shape("svg", { role: "img", tabindex: 0, "aria-label": description });
    const entries = lines.map((line) => new Entry(line, line.label || column, unit, colourOf(line)));
    const legend = element("div", { className: "key" }, ...entries.map((entry) => entry.button));
    if (lines.length === 0) legend.append(element("p", { className: "muted" }, "No values in this time."));
    // Only the plot that the keyboard is on is read aloud.
    svg.addEventListener("focus", () => legend.setAttribute("aria-live", "polite"));
    svg.addEventListener("blur", () => legend.removeAttribute("aria-live"));
    const figure = element("figure", {}, element("figcaption", {}, title), svg, legend);
    return { panel, svg, entries, figure, mark: shape("rect", { class: "cursor" }) };
  });

  function draw(): void {
    const height = views.length > 1 ? 200 : Math.max(240, Math.min(380, holder.clientWidth / 2));
    const plots = views.map((view) => ({ ...view, axis: axisOf(shownOf(view.panel), (height - 44) / 40) }));
    const longest = Math.max(3, ...plots.flatMap(({ axis }) => axis.ticks.map(({ label }) => label.length)));
    frame = new Frame(chart, Math.ceil(longest * digitPixels) + 10, holder.clientWidth, height);
    for (const { panel, svg, entries, mark, axis } of plots) {
      svg.setAttribute("height", `${height}`);
      svg.replaceChildren(...plot(frame, axis, shownOf(panel), chart.gaps, colourOf), mark);
      for (const { button, line } of entries) button.setAttribute("aria-pressed", `${!hidden.has(line.label)}`);
    }
  }

  function point(time?: number, until = time): void {
    const [start, end] = [frame.x(time ?? 0), frame.x(until ?? 0)];
    const width = time === undefined ? 0 : Math.max(1, Math.abs(end - start));
    const box = { x: Math.min(start, end), y: frame.top, width, height: frame.bottom - frame.top };
    const reach = frame.timeAt(frame.left + 8) - chart.from;
    for (const { mark, entries } of views) {
      for (const [name, value] of Object.entries(box)) mark.setAttribute(name, `${value}`);
      for (const entry of entries) entry.tell(until, reach);
    }
  }

  for (const { panel, svg, entries } of views) {
    const stops = (): number[] =>
      [...new Set(shownOf(panel).flatMap(({ runs }) => runs.flat().map(([first]) => first)))].sort((a, b) => a - b);
    followCursor(svg, { frame: () => frame, stops, point, zoom: (window) => options.onZoom(rounded(window)) });
    for (const { button, line } of entries) {
      button.addEventListener("click", () => {
        if (!hidden.delete(line.label)) hidden.add(line.label);
        draw();
        options.onHide?.();
      });
    }
  }
  holder.replaceChildren(toolbar(chart, options), ...views.map(({ figure }) => figure));
  draw();
  new ResizeObserver(() => holder.isConnected && holder.clientWidth !== frame.width && draw()).observe(holder);
}
