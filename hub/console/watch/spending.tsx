// Each link's spending against its budget, as the spokes have counted it.

import type { FC } from "hono/jsx";
import { billedName } from "../../../src/delivery/link/bill.js";
import { formatBytes, formatCount, formatTime, isoTime } from "../../../src/platform/text/format.js";
import { Badge, Card, Empty, Stat, Table, type Tone, Usage } from "../../../src/platform/web/parts.js";
import { fleetRoute } from "../../fleet/health/module.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { None } from "../detail/facts.js";
import { Pager } from "../layout.js";
import { type ConsoleApp, queryOf, spokeLink } from "../visit.js";
import { Operations, operationsLink, pageSize, paging } from "./frame.js";

/** Worst first. */
const standings = {
  spent: ["bad", "Budget spent"],
  over: ["warn", "Heading over"],
  within: ["good", "Within budget"],
  free: ["off", "No budget"],
  old: ["off", "Earlier month"],
} satisfies Record<string, [Tone, string]>;

interface Spending {
  spoke: string;
  link: string;
  standing: keyof typeof standings;
  /** In the month of `at`. */
  bytes?: number;
  budget?: number;
  projected?: number;
  daily?: { used: number; limit: number };
  dearest?: string;
  at?: string;
}

/** A bill comes only now and then. The word on the link that is nearest to its limit comes with every contact. */
function spendingOf({ spoke_id: spoke, vitals, last_seen_at }: SpokeHealth, month: string): Spending[] {
  const { bill, budget: nearest } = vitals ?? {};
  const names = new Set([...(bill?.links ?? []), ...(nearest ? [nearest] : [])].map(({ link }) => link));
  return [...names].map((link) => {
    const fresh = nearest?.link === link ? nearest : undefined;
    const isOutdated = fresh?.period === "monthly" && bill?.as_of.slice(0, 7) !== last_seen_at?.slice(0, 7);
    const billed = isOutdated ? undefined : bill?.links.find((one) => one.link === link);
    const monthly = fresh?.period === "monthly" ? fresh : undefined;
    const [bytes, budget] = [monthly?.used ?? billed?.bytes, monthly?.limit ?? billed?.budget_bytes];
    const at = monthly || !billed ? last_seen_at : bill?.as_of;
    const projected = billed && !billed.is_early ? Math.max(billed.projected_bytes, bytes ?? 0) : undefined;
    const daily = fresh?.period === "daily" ? fresh : undefined;
    const isSpent = fresh?.spent || (daily && daily.used >= daily.limit) || (bytes ?? 0) >= (budget ?? Infinity);
    const course =
      (projected ?? 0) > (budget ?? Infinity) ? "over" : budget === undefined && !daily ? "free" : "within";
    const standing = (at ?? "") < month ? "old" : isSpent ? "spent" : course;
    return { spoke, link, standing, bytes, budget, projected, daily, dearest: billed?.tables[0]?.table, at };
  });
}

const rank = ({ standing }: Spending): number => Object.keys(standings).indexOf(standing);
const shareOf = ({ bytes = 0, budget }: Spending): number => (budget ? bytes / budget : 0);
const usedOf = (used: number, limit: number): string => `${formatBytes(used)} of ${formatBytes(limit)}`;

const Row: FC<Spending> = ({ spoke, link, standing, bytes, budget, projected, daily, dearest, at }) => (
  <tr>
    <th scope="row">
      <a href={spokeLink(spoke, "bill")}>{spoke}</a>
      <small>{link}</small>
    </th>
    <td>
      <Badge tone={standings[standing][0]}>{standings[standing][1]}</Badge>
    </td>
    <td data-label="Spent">
      {bytes === undefined ? <None /> : budget === undefined ? formatBytes(bytes) : usedOf(bytes, budget)}
      {daily && <small>{usedOf(daily.used, daily.limit)} on its last day heard</small>}
    </td>
    <td data-label="Of its budget">
      {bytes === undefined || budget === undefined ? (
        <None />
      ) : (
        <Usage used={bytes} limit={budget} label={usedOf(bytes, budget)} />
      )}
    </td>
    <td data-label="Month's end, at this rate">{projected === undefined ? <None /> : formatBytes(projected)}</td>
    <td data-label="Dearest table">{dearest ? billedName(dearest) : <None />}</td>
    <td data-label="Counted">{at ? `${formatTime(at)} UTC` : <None />}</td>
  </tr>
);

export function addSpendingPage(app: ConsoleApp): void {
  app.get("/operations/spending", async (c) => {
    const { offset } = queryOf(c, paging);
    const { spokes } = await c.var.client.get<{ spokes: SpokeHealth[] }>(fleetRoute);
    const month = isoTime(c.var.now)?.slice(0, 7) ?? "";
    const links = spokes
      .flatMap((spoke) => spendingOf(spoke, month))
      .sort((a, b) => rank(a) - rank(b) || shareOf(b) - shareOf(a) || (b.bytes ?? 0) - (a.bytes ?? 0));
    const current = links.filter(({ standing }) => standing !== "old");
    const count = (wanted: string): string => formatCount(links.filter(({ standing }) => standing === wanted).length);
    const untold = spokes.length - new Set(current.map(({ spoke }) => spoke)).size;
    const head = ["Link", "State", "Spent", "Of its budget", "Month's end, at this rate", "Dearest table", "Counted"];
    return c.html(
      <Operations c={c} tab="Spending">
        <dl class="stats">
          <Stat label={`Spent in ${month}`}>{formatBytes(current.reduce((sum, { bytes = 0 }) => sum + bytes, 0))}</Stat>
          <Stat label="Budgets spent">{count("spent")}</Stat>
          <Stat label="Links heading over">{count("over")}</Stat>
          <Stat label="Spokes with no count">{formatCount(untold)}</Stat>
        </dl>
        <Card>
          {links.length === 0 ? (
            <Empty title="No link has been counted yet" hint="A spoke says what its links carry, once it sends data." />
          ) : (
            <Table class="list" head={head}>
              {links.slice(offset, offset + pageSize).map((one) => (
                <Row {...one} />
              ))}
            </Table>
          )}
          <Pager
            offset={offset}
            size={pageSize}
            total={links.length}
            linkTo={(at) => operationsLink("spending", { offset: at })}
          />
        </Card>
      </Operations>,
    );
  });
}
