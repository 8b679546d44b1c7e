import type { FC } from "hono/jsx";
import { formatCount, formatTime } from "../../../src/platform/text/format.js";
import { Badge, Card, Empty, List, Notice } from "../../../src/platform/web/parts.js";
import type { RunPage } from "../../records/run-page.js";
import { runQuery } from "../data/routes.js";
import { Choices, Older } from "../layout.js";
import { queryOf, spokeLink } from "../visit.js";
import { spokeRoute, type Tab } from "./frame.js";
import { StepGraph } from "./graph.js";

const runTones = { succeeded: "good", failed: "bad", cancelled: "off" } as const;
const pageSize = 15;

const Run: FC<RunPage["runs"][number] & { onlyThese: string }> = ({ run, ended, onlyThese }) => (
  <article class="run pad stack">
    <div class="row">
      <a href={onlyThese} title="Show only this pipeline's runs">
        <strong>{run.pipeline}</strong>
      </a>
      <Badge tone={runTones[run.status]}>{run.status}</Badge>
      {ended && <Badge tone="off">earlier device or ledger</Badge>}
      <small class="push">
        {formatTime(run.started_at, "second")} UTC · run {run.id} · definition {run.digest.slice(0, 8)}
      </small>
    </div>
    {run.error && <Notice tone="bad" message={run.error} />}
    {run.steps.length > 0 && <StepGraph steps={run.steps} />}
    {run.checks && (
      <List
        head={["~Check", "Step", "When it fails", "#Failed"]}
        rows={run.checks.map(({ check, step, action, failed }) => [
          check,
          step,
          action,
          <span class={failed > 0 ? "toned warn" : undefined}>{formatCount(failed)}</span>,
        ])}
      />
    )}
  </article>
);

export const runsTab: Tab = async (c, { spoke_id }) => {
  const asked = { ...queryOf(c, runQuery), limit: pageSize };
  const { status, pipeline } = asked;
  const { runs, next } = await c.var.client.get<RunPage>(`${spokeRoute(spoke_id)}/runs`, asked);
  const here = (change: object): string => spokeLink(spoke_id, "runs", { status, pipeline, ...change });
  const views = [undefined, "failed"].map((one) => ({
    label: one ? "Failed" : "All",
    href: here({ status: one }),
    current: one === status,
  }));
  const isNarrowed = status || pipeline || asked.before || next;
  return (
    <Card
      title={pipeline ? `Runs of ${pipeline}` : "Runs and their checks"}
      aside={
        <div class="row">
          {pipeline && <a href={here({ pipeline: undefined })}>All pipelines</a>}
          <Choices label="Which runs" class="segments" of={views} />
        </div>
      }
    >
      {runs.length > 0 ? (
        runs.map((one) => <Run {...one} onlyThese={here({ pipeline: one.run.pipeline })} />)
      ) : isNarrowed ? (
        <Empty
          title={`No ${status ?? "such"} runs`}
          hint={next ? "There are none in this part of its ledger. Older searches on." : "Its ledger ends here."}
        />
      ) : (
        <Empty
          title="No runs yet"
          hint="Give the spoke a pipeline with `hubward deploy FILE --to KEY=VALUE`, or on the device with `hubward new FILE`."
        />
      )}
      <Older newest={asked.before !== undefined && here({})} older={next && here(next)} />
    </Card>
  );
};
