import { Fault } from "../../../protocol/fault.js";
import type { Method } from "../../../src/platform/http/api.js";
import { spokesRoute } from "../../fleet/registry/module.js";
import { billTab } from "../detail/bill.js";
import { bundlesRoute, bundlesTab } from "../detail/bundles.js";
import { addConflictActions, conflictsRoute, conflictsTab } from "../detail/conflicts.js";
import { addCredentialActions } from "../detail/credentials.js";
import { AtAGlance, addAcknowledging, SpokeFrame, spokeOf, type Tab } from "../detail/frame.js";
import { addGapActions, gapsTab } from "../detail/gaps.js";
import { ledgerTab } from "../detail/ledger.js";
import { manageTab, saveDescription } from "../detail/manage.js";
import { runsTab } from "../detail/runs.js";
import { done } from "../outcome.js";
import { type ConsoleApp, type Page, spokeLink } from "../visit.js";

interface TabEntry {
  name: string;
  label: string;
  show: Tab;
  /** The route that a visitor must be able to call. */
  needs?: [Method, string];
  isStill?(c: Page): boolean;
}

const overviewTab: Tab = async (c, spoke) => [<AtAGlance c={c} spoke={spoke} />, await runsTab(c, spoke)];

const manage: TabEntry = {
  ...{ name: "manage", label: "Manage", show: manageTab },
  ...{ needs: ["POST", spokesRoute], isStill: () => true },
};
const tabs: TabEntry[] = [
  { name: "", label: "Overview", show: overviewTab },
  // A search may read much of a ledger, which is too dear to repeat every few seconds.
  {
    name: "runs",
    label: "Runs",
    show: runsTab,
    isStill: ({ req }) => Boolean(req.query("status") ?? req.query("pipeline")),
  },
  { name: "ledger", label: "Ledger", show: ledgerTab },
  { name: "gaps", label: "Gaps", show: gapsTab },
  { name: "bill", label: "Bill", show: billTab },
  { name: "conflicts", label: "Conflicts", show: conflictsTab, needs: ["GET", conflictsRoute] },
  { name: "bundles", label: "Bundles", show: bundlesTab, needs: ["GET", bundlesRoute] },
  manage,
];

async function tabPage(c: Page, { name, show, needs, isStill }: TabEntry): Promise<Response> {
  const { client } = c.var;
  if (needs) client.require(...needs);
  const spoke = await spokeOf(c);
  const choices = tabs
    .filter((tab) => !tab.needs || client.may(...tab.needs))
    .map((tab) => ({ label: tab.label, href: spokeLink(spoke.spoke_id, tab.name), current: tab.name === name }));
  return c.html(
    <SpokeFrame c={c} spoke={spoke} tabs={choices} live={!isStill?.(c)}>
      {await show(c, spoke)}
    </SpokeFrame>,
  );
}

export function addSpokePages(app: ConsoleApp): void {
  for (const tab of tabs) app.get(`/spokes/:id${tab.name && `/${tab.name}`}`, (c) => tabPage(c, tab));

  app.post("/spokes/:id/manage", async (c) => {
    const id = c.req.param("id");
    try {
      await saveDescription(c, id);
      return done(c, spokeLink(id, "manage"), `The name and labels of ${id} are saved.`);
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      c.status(error.status);
      return tabPage(c, { ...manage, show: (_, spoke) => manageTab(c, spoke, error) });
    }
  });
  for (const add of [addAcknowledging, addGapActions, addConflictActions, addCredentialActions]) add(app);
}
