import type { Method } from "../../../src/platform/http/api.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { spokesRoute } from "../../fleet/registry/module.js";
import { bundlesRoute, bundlesTab, conflictsTab, gapsTab } from "../detail/arrivals.js";
import { billTab } from "../detail/bill.js";
import type { Tab } from "../detail/frame.js";
import { SpokeFrame, spokeRoute } from "../detail/frame.js";
import { ledgerTab, runsTab } from "../detail/ledger.js";
import { addSpokeActions, manageTab } from "../detail/manage.js";
import type { ConsoleApp } from "../visit.js";
import { spokeLink } from "../visit.js";

/** `needs` is the route that a visitor must be able to call. */
const tabs: { name: string; label: string; show: Tab; needs?: [Method, string] }[] = [
  { name: "", label: "Runs", show: runsTab },
  { name: "ledger", label: "Ledger", show: ledgerTab },
  { name: "gaps", label: "Gaps", show: gapsTab },
  { name: "bill", label: "Bill", show: billTab },
  { name: "conflicts", label: "Conflicts", show: conflictsTab, needs: ["GET", "/api/v1/conflicts"] },
  { name: "bundles", label: "Bundles", show: bundlesTab, needs: ["GET", bundlesRoute] },
  { name: "manage", label: "Manage", show: manageTab, needs: ["POST", spokesRoute] },
];

export function addSpokePages(app: ConsoleApp): void {
  for (const { name, show, needs } of tabs) {
    app.get(`/spokes/:id${name && `/${name}`}`, async (c) => {
      const { client } = c.var;
      if (needs) client.require(...needs);
      const spoke = await client.get<SpokeHealth>(spokeRoute(c.req.param("id") ?? ""));
      const choices = tabs
        .filter((tab) => !tab.needs || client.may(...tab.needs))
        .map((tab) => ({ label: tab.label, href: spokeLink(spoke.spoke_id, tab.name), current: tab.name === name }));
      return c.html(
        <SpokeFrame c={c} spoke={spoke} tabs={choices} live={name !== "manage"}>
          {await show(c, spoke)}
        </SpokeFrame>,
      );
    });
  }
  addSpokeActions(app);
}
