import uPlot from "uplot";

const lineColours = ["#1596a3", "#e08a1e", "#7d6bdc", "#d9558b", "#4a9e4f", "#4a86e0", "#b0703c", "#8494a1"];

/** Draws the series that the page carries, in the page's colours, and again when those or its width change. */
export function drawChart(holder: HTMLElement): () => void {
  const { labels, data }: { labels: string[]; data: uPlot.AlignedData } = JSON.parse(holder.dataset.series ?? "");
  const axis = {
    stroke: () => getComputedStyle(holder).color,
    grid: { stroke: "#8494a12e", width: 1 },
    ticks: { show: false },
  };
  const size = (): { width: number; height: number } => ({
    width: holder.clientWidth,
    height: Math.min(380, holder.clientWidth * 0.7),
  });
  const chart = new uPlot(
    {
      ...size(),
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      axes: [axis, { ...axis, size: 64 }],
      series: [
        { label: "Time", value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}" },
        ...labels.map((label, at) => ({ label, stroke: lineColours[at], width: 1.5, spanGaps: true })),
      ],
    },
    data,
    holder,
  );
  new ResizeObserver(() => chart.setSize(size())).observe(holder);
  return () => chart.redraw(false, true);
}
