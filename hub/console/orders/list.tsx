// Every order, with how far its spokes have come.

import type { FC } from "hono/jsx";
import { isErrand } from "../../../protocol/orders.js";
import { plural } from "../../../src/platform/text/format.js";
import { Ago, Card, Empty, Table } from "../../../src/platform/web/parts.js";
import type { Rollout } from "../../fleet/orders/status.js";
import { None } from "../detail/facts.js";
import { Pager } from "../layout.js";
import { type ConsoleApp, link, type Page, queryOf } from "../visit.js";
import { Operations, operationsLink, pageSize, paging } from "../watch/frame.js";
import { askRoute } from "./ask.js";
import { Tally, worstFirst } from "./states.js";
import { groupBy, inForce, orderLink, ordersFor, type Version, versionsFor } from "./versions.js";
import { WavesNotice } from "./waves.js";

export interface Listed {
  name: string;
  kind: Rollout["kind"];
  /** Worst first. */
  rollouts: Rollout[];
  /** Unset for a visitor who may not read the history. */
  latest?: Version;
}

/** By name. One that has been taken off every spoke is still there to go back to. */
export async function listed(c: Page, rollouts: Rollout[]): Promise<Listed[]> {
  const byName = groupBy(rollouts.toSorted(worstFirst), ({ name }) => name);
  const versions = groupBy(await versionsFor(c), ({ name }) => name);
  return [...new Set([...byName.keys(), ...versions.keys()])].sort().map((name) => {
    const [own = [], [latest] = []] = [byName.get(name), versions.get(name)];
    return { name, kind: (latest ?? (own[0] as Rollout)).kind, rollouts: own, latest };
  });
}

export const OrderTable: FC<{ of: Listed[]; now: number }> = ({ of, now }) => {
  const hasHistory = of.some(({ latest }) => latest);
  return (
    <Table class="list" head={["Name", "Spokes", "In force", ...(hasHistory ? ["Last given"] : [])]}>
      {of.map(({ name, kind, rollouts, latest }) => {
        const running = isErrand(kind) ? [] : [...inForce(rollouts)];
        return (
          <tr>
            <th scope="row" class="wrap">
              <a href={orderLink(name)}>{name}</a>
              {kind !== "pipeline" && !name.startsWith(kind) && <small>{kind}</small>}
            </th>
            <td class="wrap">
              <Tally of={rollouts} />
            </td>
            <td data-label="In force">
              {running.length === 0 && <None />}
              {running.map(([version, count]) => (
                <div>{`version ${version} on ${plural(count, "spoke")}`}</div>
              ))}
            </td>
            {hasHistory && (
              <td data-label="Last given">
                {latest ? <Ago time={latest.created_at} now={now} /> : <None />}
                {latest && <small>by {latest.created_by}</small>}
              </td>
            )}
          </tr>
        );
      })}
    </Table>
  );
};

const needsFirst = ({ rollouts: [a] }: Listed, { rollouts: [b] }: Listed): number =>
  a && b ? worstFirst(a, b) : Number(!a) - Number(!b);

export function addOrderList(app: ConsoleApp): void {
  app.get("/operations/orders", async (c) => {
    const { offset } = queryOf(c, paging);
    const { rollouts, waves } = await ordersFor(c);
    const all = (await listed(c, rollouts)).sort(needsFirst);
    const ask = c.var.client.may("POST", askRoute) && (
      <a class="button" href={link("/order/ask")}>
        Ask spokes…
      </a>
    );
    return c.html(
      <Operations c={c} tab="Orders">
        {waves.map((view) => (
          <WavesNotice c={c} of={view} />
        ))}
        <Card title={plural(all.length, "order")} aside={ask}>
          {all.length === 0 ? (
            <Empty
              title="No order has been given"
              hint="Those of `deploy`, `send`, `ask`, `rerun` and `upgrade` show here."
            />
          ) : (
            <OrderTable of={all.slice(offset, offset + pageSize)} now={c.var.now} />
          )}
          <Pager
            offset={offset}
            size={pageSize}
            total={all.length}
            linkTo={(at) => operationsLink("orders", { offset: at })}
          />
        </Card>
      </Operations>,
    );
  });
}
