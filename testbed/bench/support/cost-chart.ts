export interface CostRow {
  work: string;
  /** Bytes a reading. */
  bars: { tool: string; plain: number; tls: number }[];
}

const layout = { width: 760, label: 168, bar: 440, line: 20, heading: 32, title: 16 };

/** What a reading costs with each tool, each row on its own scale. Its colours read on a light page and a dark one. */
export function costChartOf(rows: CostRow[]): string {
  const title = "Bytes on the link for one reading, both ways; shorter is better";
  const shapes = [`<text x="0" y="14" font-size="15" font-weight="600">${title}</text>`];
  let y = layout.title;
  for (const { work, bars } of rows) {
    y += layout.heading;
    shapes.push(`<text x="0" y="${y - 8}" font-weight="600">${work}</text>`);
    const longest = Math.max(...bars.map(({ tls }) => tls));
    for (const { tool, plain, tls } of bars) {
      const widthOf = (bytes: number): number => Math.round((bytes / longest) * layout.bar);
      const bar = `x="${layout.label}" y="${y}" height="15" rx="2" fill="${tool === "Hubward" ? "#1f8fe5" : "#9aa4ae"}"`;
      const figures = `<tspan font-weight="600">${plain.toFixed(1)}</tspan> (${tls.toFixed(1)} with TLS)`;
      shapes.push(
        `<text x="0" y="${y + 12}">${tool}</text>`,
        `<rect ${bar} width="${widthOf(tls)}" opacity="0.4"/><rect ${bar} width="${widthOf(plain)}"/>`,
        `<text x="${layout.label + widthOf(Math.max(plain, tls)) + 6}" y="${y + 12}">${figures}</text>`,
      );
      y += layout.line;
    }
  }
  const size = `width="${layout.width}" height="${y}" font-family="system-ui, sans-serif" font-size="13" fill="#747e89"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img">\n<title>${title}</title>\n${shapes.join("\n")}\n</svg>\n`;
}
