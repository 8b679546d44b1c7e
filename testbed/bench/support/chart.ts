export interface ChartRow {
  work: string;
  /** Seconds, or why there is no figure. */
  bars: { tool: string; seconds: number | string }[];
}

const layout = { width: 720, label: 100, bar: 470, line: 20, heading: 30 };

/** Time taken by each tool, each row on its own scale. Its colours read on a light page and a dark one. */
export function chartOf(rows: ChartRow[]): string {
  const shapes: string[] = [];
  let y = 0;
  for (const { work, bars } of rows) {
    y += layout.heading;
    shapes.push(`<text x="0" y="${y - 8}" font-weight="600">${work}</text>`);
    const longest = Math.max(...bars.map(({ seconds }) => (typeof seconds === "number" ? seconds : 0)));
    for (const { tool, seconds } of bars) {
      const width = typeof seconds === "number" ? Math.round((seconds / longest) * layout.bar) : 0;
      const figure = typeof seconds === "number" ? `${seconds.toFixed(1)} s` : seconds;
      shapes.push(
        `<text x="0" y="${y + 12}">${tool}</text>`,
        `<rect x="${layout.label}" y="${y}" width="${width}" height="15" rx="2" fill="${tool === "Hubward" ? "#1f8fe5" : "#9aa4ae"}"/>`,
        `<text x="${layout.label + width + (width > 0 ? 6 : 0)}" y="${y + 12}">${figure}</text>`,
      );
      y += layout.line;
    }
  }
  const size = `width="${layout.width}" height="${y}" font-family="system-ui, sans-serif" font-size="13" fill="#747e89"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img">\n<title>Seconds to deliver; shorter is better</title>\n${shapes.join("\n")}\n</svg>\n`;
}
