// A chart's card. The page's script draws the lines in it.
import type { Child, FC } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { formatCount, isoTime } from "../../../src/platform/text/format.js";
import { Card, Empty } from "../../../src/platform/web/parts.js";
import { gapStates } from "../../../src/sql/answer/describe.js";
import { spanText } from "../../../src/sql/answer/spans.js";
import { ActionButton } from "../action.js";
import { RowCount, Verdict } from "../query/result.js";
import { link, type Page, spokeLink } from "../visit.js";
import { stretchRoute } from "./fetch.js";
import { chartRoute } from "./routes.js";
import type { Chart, Stretch } from "./shape.js";

const listedGaps = 8;

/** One entry for each table, spoke and kind. */
function summed(gaps: Stretch[]): (Stretch & { parts: number })[] {
  const sums = new Map<string, Stretch & { parts: number }>();
  for (const gap of gaps) {
    const key = JSON.stringify([gap.table, gap.spoke, gap.kind]);
    const { from = gap.from, parts = 0 } = sums.get(key) ?? {};
    sums.set(key, { ...gap, from, parts: parts + 1 });
  }
  return [...sums.values()];
}

const Gaps: FC<{ c: Page; chart: Chart; back: string }> = ({ c, chart, back }) => {
  const gaps = summed(chart.gaps);
  const missing = gaps.filter(({ kind }) => kind === "missing");
  const mayFetch = c.var.client.may("POST", stretchRoute);
  const asking = (table: string, from: number, to: number, spoke?: string): Record<string, string | undefined> => ({
    ...{ table, spoke, back },
    ...{ from: isoTime(from), until: isoTime(to) },
  });
  return (
    <ul class="shaded">
      {gaps.slice(0, listedGaps).map(({ table, spoke, kind, from, until, parts }) => (
        <li class="row">
          <span class={`swatch ${kind}`} />
          <span>
            {c.var.caller.scope?.databases || kind === "behind" ? (
              spoke
            ) : (
              <a href={spokeLink(spoke, "gaps", { table })}>{spoke}</a>
            )}
            : {parts > 1 && "parts of "}
            {spanText({ from, until }, c.var.now)}, {gapStates[kind]}
          </span>
          {kind === "missing" && mayFetch && (
            <ActionButton to={link("/fetch")} fields={asking(table, from, until + 1, spoke)}>
              Fetch<span class="unseen"> from {spoke}</span>
            </ActionButton>
          )}
        </li>
      ))}
      <li class="row muted">
        {gaps.length > listedGaps && <span>And {formatCount(gaps.length - listedGaps)} more.</span>}
        {missing.length > 0 && !mayFetch && <span>An admin can fetch what is not received.</span>}
        {missing.length > 1 &&
          mayFetch &&
          [...new Set(missing.map(({ table }) => table))].map((table) => (
            <ActionButton to={link("/fetch")} fields={asking(table, chart.from, chart.to)}>
              Fetch all that {table} lacks here
            </ActionButton>
          ))}
      </li>
    </ul>
  );
};

interface Asked {
  sql: string;
  from?: string;
  to?: string;
}

/** Runs the query as the visitor. `back` is the address of the page that shows the chart. */
export async function chartFor(c: Page, { sql, from, to }: Asked, back: string, aside?: Child): Promise<Child> {
  const startedAt = performance.now();
  const width = Number(c.req.header("hubward-width")) || undefined;
  const request = { sql, from: from || undefined, to: to || undefined, width };
  const chart = await c.var.client.call<Chart>("POST", chartRoute, request).catch((error: unknown) => {
    if (error instanceof Fault && error.code === "nothing_to_chart") return error;
    throw error;
  });
  if (chart instanceof Fault) {
    return (
      <Card title="Chart" aside={aside}>
        <Empty title={chart.message} hint={chart.remedy} />
      </Card>
    );
  }
  const { completeness, notes, ...drawn } = chart;
  return (
    <>
      <Verdict completeness={completeness} />
      <Card title={<RowCount rows={chart.rows} ms={performance.now() - startedAt} />} aside={aside}>
        <div class="pad stack">
          <div id="chart" data-chart={JSON.stringify(drawn)}>
            <noscript>Drawing a chart needs JavaScript.</noscript>
          </div>
          {chart.gaps.length > 0 && <Gaps c={c} chart={chart} back={back} />}
          {notes.map((note) => (
            <p class="toned warn">{note}</p>
          ))}
        </div>
        <footer>
          Times are in UTC. Where rows are closer than a pixel, the line spans their least and greatest value. Drag
          across the chart to zoom.
        </footer>
      </Card>
    </>
  );
}
