import type { Child, FC } from "hono/jsx";
import type { RunRecord } from "../../../protocol/ledger.js";
import { wallTime } from "../../../protocol/ledger.js";
import { describeEntry } from "../../../src/platform/text/entries.js";
import { formatCount, formatTime } from "../../../src/platform/text/format.js";
import type { Tone } from "../../../src/platform/web/parts.js";
import { Badge, Card, Empty, Notice, Table } from "../../../src/platform/web/parts.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import type { LedgerPage, LedgerRow } from "../../records/pages.js";
import { ledgerQuery } from "../data/routes.js";
import { Choices } from "../layout.js";
import type { Page } from "../visit.js";
import { queryOf, spokeLink } from "../visit.js";
import type { Tab } from "./frame.js";
import { spokeRoute } from "./frame.js";
import { StepGraph } from "./graph.js";

const stateLooks: Record<NonNullable<LedgerRow["state"]>, [Tone, string]> = {
  held: ["good", "Held"],
  missing: ["warn", "Missing"],
  conflict: ["info", "In conflict"],
  lost: ["bad", "Lost"],
};

export const StateBadge: FC<{ state: keyof typeof stateLooks }> = ({ state }) => (
  <Badge tone={stateLooks[state][0]}>{stateLooks[state][1]}</Badge>
);

async function pageOf(c: Page, spoke: SpokeHealth, tab: string, fixed: object): Promise<LedgerPage & { older: Child }> {
  const asked = { ...queryOf(c, ledgerQuery), ...fixed };
  const page = await c.var.client.get<LedgerPage>(`${spokeRoute(spoke.spoke_id)}/ledger`, asked);
  const before = page.entries[asked.limit - 1]?.seq;
  const older = (before || asked.before) && (
    <footer class="row">
      {asked.before && <a href={spokeLink(spoke.spoke_id, tab, { epoch: asked.epoch })}>← Newest</a>}
      {before && (
        <a class="push" href={spokeLink(spoke.spoke_id, tab, { epoch: asked.epoch, before })}>
          Older →
        </a>
      )}
    </footer>
  );
  return { ...page, older };
}

export const ledgerTab: Tab = async (c, spoke) => {
  const { entries, epochs, epoch, older } = await pageOf(c, spoke, "ledger", {});
  const choices = epochs.map((one) => ({
    label: `${one.epoch.slice(0, 8)}${one.current ? "" : " (ended)"}`,
    href: spokeLink(spoke.spoke_id, "ledger", { epoch: one.epoch }),
    current: one.epoch === epoch,
  }));
  return (
    <Card title="Ledger" aside={epochs.length > 1 && <Choices label="Epochs" class="segments" of={choices} />}>
      {entries.length === 0 ? (
        <Empty title="No entries yet" hint="The spoke's signed ledger arrives with its first delivery." />
      ) : (
        <Table head={["#Entry", "Time (UTC)", "Kind", "What", "On the hub"]}>
          {entries.map(({ seq, hash, entry, state }) => (
            <tr>
              <td class="number" title={hash}>
                {formatCount(seq)}
              </td>
              <td>{wallTime.safeParse(entry.at).success && formatTime(entry.at, "second")}</td>
              <td>{entry.kind}</td>
              <td class="wrap">{describeEntry(entry)}</td>
              <td>{state && <StateBadge state={state} />}</td>
            </tr>
          ))}
        </Table>
      )}
      {older}
    </Card>
  );
};

const runTones = { succeeded: "good", failed: "bad", cancelled: "off" } as const;

const Run: FC<{ run: RunRecord }> = ({ run }) => (
  <article class="run pad stack">
    <div class="row">
      <strong>{run.pipeline}</strong>
      <Badge tone={runTones[run.status]}>{run.status}</Badge>
      <small class="push">
        {formatTime(run.started_at, "second")} UTC · run {run.id} · definition {run.digest.slice(0, 8)}
      </small>
    </div>
    {run.error && <Notice tone="bad" message={run.error} />}
    {run.steps.length > 0 && <StepGraph steps={run.steps} />}
    {run.checks && (
      <Table head={["Check", "Step", "When it fails", "#Failed"]}>
        {run.checks.map(({ check, step, action, failed }) => (
          <tr>
            <td class="wrap">{check}</td>
            <td>{step}</td>
            <td>{action}</td>
            <td class={failed > 0 ? "number toned warn" : "number"}>{formatCount(failed)}</td>
          </tr>
        ))}
      </Table>
    )}
  </article>
);

export const runsTab: Tab = async (c, spoke) => {
  const { entries, older } = await pageOf(c, spoke, "", { kind: "run", limit: 15 });
  return (
    <Card title="Runs and their checks">
      {entries.length === 0 && (
        <Empty
          title="No runs yet"
          hint="Give the spoke a pipeline with `hubward deploy FILE --to KEY=VALUE`, or on the device with `hubward new FILE`."
        />
      )}
      {entries.map(({ entry }) => entry.kind === "run" && <Run run={entry.run} />)}
      {older}
    </Card>
  );
};
