import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { z } from "zod";
import { LiveMark } from "../../../src/platform/web/parts.js";
import { deployRoute } from "../../fleet/orders/routes.js";
import { rerunsRoute } from "../../fleet/reruns/module.js";
import { Choices, Layout } from "../layout.js";
import { link, type Page } from "../visit.js";

export const pageSize = 50;
export const paging = z.object({ offset: z.coerce.number().int().min(0).default(0) });

export const operationsLink = (tab = "", query?: Parameters<typeof link>[1]): string =>
  link(`/operations${tab && `/${tab}`}`, query);

/** The tabs that the visitor's token opens. */
function tabsFor({ var: { caller, client } }: Page): [label: string, tab: string][] {
  const all: [string, string, boolean][] = [
    ["Alarms", "", true],
    ["Alerts", "alerts", !caller.scope?.databases],
    ["Spending", "spending", !caller.scope?.databases],
    ["Orders", "orders", client.may("GET", deployRoute)],
    ["Reruns", "reruns", client.may("GET", rerunsRoute)],
  ];
  return all.flatMap(([label, tab, isOpen]) => (isOpen ? [[label, tab]] : []));
}

/** `above` stays as it is, while the children are kept up to date. */
export const Operations: FC<PropsWithChildren<{ c: Page; tab: string; above?: Child }>> = (props) => {
  const { c, tab, above, children } = props;
  const tabs = tabsFor(c).map(([label, one]) => ({ label, href: operationsLink(one), current: label === tab }));
  return (
    <Layout c={c} title={tab} section="Operations">
      <div class="row">
        <h1>Operations</h1>
        <LiveMark />
        <span class="push" />
        <Choices label="Operations" class="segments" of={tabs} />
      </div>
      {above}
      <div class="stack" data-live>
        {children}
      </div>
    </Layout>
  );
};
