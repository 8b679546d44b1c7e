import type { FC } from "hono/jsx";
import { formatCount, formatDuration, formatTime } from "../../../src/platform/text/format.js";
import { Card, Empty, LiveMark, Notice } from "../../../src/platform/web/parts.js";
import type { CoverageMap, CoverageRow, Slot } from "../data/coverage.js";
import { coverageQuery, coverageRoute } from "../data/routes.js";
import { type Axis, rangeNames } from "../data/time-axis.js";
import { Choices, Layout, Pager, Search } from "../layout.js";
import { type ConsoleApp, link, queryOf, spokeLink } from "../visit.js";

const legend = {
  held: "Held",
  missing: "Declared, but missing",
  lost: "Lost",
  conflict: "In conflict",
  lost_at_source: "Lost at the source",
  unreadable: "Unreadable",
  behind: "Not computed yet",
  unheard: "Not yet heard from",
  none: "Nothing declared",
};
/** The worst first. The spoke's page lists the artifacts of the first three. */
const listedKinds = ["lost", "missing", "conflict"] as const;
const gapKinds = [...listedKinds, "lost_at_source", "unreadable", "behind"] as const;
const words = {
  ...{ held: "held", lost: "lost", missing: "missing", conflict: "in conflict" },
  ...{ lost_at_source: "lost at the source", unreadable: "unreadable", behind: "not computed yet" },
};
const ticks = 6;

/** Dates end, a little beyond any time that a ledger can hold. */
const timeAt = ({ from, step }: Axis, slot: number): number =>
  Math.max(-8.64e15, Math.min(8.64e15, from + slot * step));

const stateOf = (slot: Slot): keyof typeof legend =>
  gapKinds.find((kind) => slot[kind] > 0) ?? (slot.held > 0 ? "held" : slot.unheard ? "unheard" : "none");

function countsOf(counts: Partial<Slot>): string[] {
  return [...gapKinds, "held" as const].flatMap((kind) =>
    !counts[kind] ? [] : kind === "behind" ? words[kind] : `${formatCount(counts[kind])} ${words[kind]}`,
  );
}

function summaryOf(row: CoverageRow, axis: Axis): string {
  const parts = countsOf(row);
  if (row.unseen > 0) parts.push(`${formatCount(row.unseen)} entries unseen`);
  if (row.any_time) parts.push("may affect any time");
  if (!row.registered) return parts.join(", ");
  if (row.heard_through === null) parts.push("never heard from");
  else if (row.heard_through < timeAt(axis, axis.slots - 2)) parts.push(`heard to ${formatTime(row.heard_through)}`);
  return parts.join(", ");
}

const Row: FC<{ row: CoverageRow; map: CoverageMap; linked: boolean }> = ({ row, map: { axis, table }, linked }) => (
  <li>
    {linked ? <a href={spokeLink(row.spoke)}>{row.spoke}</a> : <span>{row.spoke}</span>}
    <div class={row.any_time ? "slots any-time" : "slots"}>
      {row.slots.map((slot, at) => {
        const state = stateOf(slot);
        const title = `${formatTime(timeAt(axis, at))}: ${countsOf(slot).join(", ") || legend[state].toLowerCase()}`;
        if (!linked || !listedKinds.some((kind) => kind === state)) return <i class={`slot ${state}`} title={title} />;
        // A run of like slots is one gap to people, and one stop for the keyboard.
        const isLike = (other: Slot): boolean => stateOf(other) === state;
        const first = row.slots.findLastIndex((other, index) => index < at && !isLike(other)) + 1;
        const end = row.slots.findIndex((other, index) => index > at && !isLike(other));
        const span = {
          table: row.via ?? table,
          from: timeAt(axis, first),
          to: timeAt(axis, end < 0 ? axis.slots : end),
        };
        return (
          <a
            class={`slot ${state}`}
            href={spokeLink(row.spoke, "gaps", span)}
            title={title}
            tabindex={at === first ? undefined : -1}
          >
            <span class="unseen">{`${row.spoke}, ${title}`}</span>
          </a>
        );
      })}
    </div>
    <small>{summaryOf(row, axis) || "no known gaps"}</small>
  </li>
);

const Ticks: FC<{ axis: Axis }> = ({ axis }) => {
  const days = (axis.step * axis.slots) / 86_400_000;
  const shown = (text: string): string =>
    days <= 1 ? text.slice(-5) : days <= 60 ? text.slice(-11) : text.slice(0, -6);
  return (
    <li class="ticks" aria-hidden="true">
      <span>UTC</span>
      <div>
        {Array.from({ length: ticks }, (_, at) => (
          <span>{shown(formatTime(timeAt(axis, (at * axis.slots) / ticks)))}</span>
        ))}
      </div>
    </li>
  );
};

export function addCoveragePage(app: ConsoleApp): void {
  app.get("/coverage", async (c) => {
    const asked = queryOf(c, coverageQuery);
    const map = await c.var.client.get<CoverageMap>(coverageRoute, asked);
    const { table, axis } = map;
    const here = (change: object): string => link("/coverage", { table, range: asked.range, q: asked.q, ...change });
    const tables = map.tables.map((name) => ({ label: name, href: here({ table: name }), current: name === table }));
    const ranges = rangeNames.map((range) => ({ label: range, href: here({ range }), current: range === axis.range }));

    return c.html(
      <Layout c={c} title="Coverage" section="Coverage">
        <div class="row">
          <h1>Coverage</h1>
          <LiveMark />
          <span class="push" />
          <Search label="Search spokes" value={asked.q} keep={{ table, range: asked.range }} />
        </div>
        <div class="stack" data-live>
          {table === undefined ? (
            <Card>
              <Empty
                title="No tables yet"
                hint="A table appears once a spoke declares its first Parquet file. On a device, `hubward new FILE` drafts a pipeline that writes one."
              />
            </Card>
          ) : (
            <>
              <Choices label="Tables" class="segments" of={tables} />
              {!map.complete && <Notice tone="warn" message={map.notices.join("\n")} />}
              <Card title={table} aside={<Choices label="Range of time" class="segments" of={ranges} />}>
                {map.spokes.length === 0 ? (
                  <Empty
                    title="No spoke matches"
                    hint="This map has the spokes that have declared a part of the table."
                  />
                ) : (
                  <ul class="map">
                    <Ticks axis={axis} />
                    {map.spokes.map((row) => (
                      <Row row={row} map={map} linked={!c.var.caller.scope?.databases && row.registered} />
                    ))}
                  </ul>
                )}
                <footer class="row legend">
                  {Object.entries(legend).map(([state, label]) => (
                    <span>
                      <i class={`slot ${state}`} /> {label}
                    </span>
                  ))}
                  <span class="push">Each slot is {formatDuration(axis.step)}</span>
                </footer>
                <Pager
                  offset={asked.offset}
                  size={asked.limit}
                  total={map.total}
                  linkTo={(offset) => here({ offset })}
                />
              </Card>
            </>
          )}
        </div>
      </Layout>,
    );
  });
}
