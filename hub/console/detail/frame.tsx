import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { formatBytes, formatCount } from "../../../src/platform/text/format.js";
import { Ago, LiveMark, Notice, Stat } from "../../../src/platform/web/parts.js";
import { fleetRoute } from "../../fleet/health/module.js";
import { severities } from "../../fleet/health/settings.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import type { Choice } from "../layout.js";
import { Choices, Form, Layout } from "../layout.js";
import type { Page } from "../visit.js";
import { spokeLink } from "../visit.js";
import { Budget, budgetText, Disk, diskText, HealthBadge, healthLooks, labelsOf, routeOf, Skew } from "./facts.js";

export const spokeRoute = (id: string): string => `${fleetRoute}/${encodeURIComponent(id)}`;

/** A tab of a spoke's page. */
export type Tab = (c: Page, spoke: SpokeHealth) => Promise<Child>;

const Conditions: FC<{ c: Page; spoke: SpokeHealth }> = ({ c, spoke }) => (
  <>
    {spoke.conditions.map(({ kind, message, remedy, lasting }) => (
      <Notice tone={healthLooks[severities[kind]].tone} message={message} remedy={remedy}>
        {lasting && c.var.client.may("POST", `${fleetRoute}/:id/acknowledge`) && (
          <Form c={c} action={spokeLink(spoke.spoke_id, "acknowledge")}>
            <button type="submit">Acknowledge</button>
          </Form>
        )}
      </Notice>
    ))}
  </>
);

const Figures: FC<{ spoke: SpokeHealth; now: number }> = ({ spoke, now }) => (
  <dl class="stats">
    <Stat label="Last contact" note={routeOf(spoke)}>
      <Ago time={spoke.last_seen_at} now={now} />
    </Stat>
    <Stat label="Held" note={formatBytes(spoke.held_bytes)}>
      {formatCount(spoke.held)}
    </Stat>
    <Stat
      label="Backlog"
      note={
        spoke.unseen_entries > 0
          ? `+${formatCount(spoke.unseen_entries)} entries unseen`
          : formatBytes(spoke.missing_bytes)
      }
    >
      {formatCount(spoke.missing)}
    </Stat>
    <Stat label="Clock">
      <Skew spoke={spoke} />
    </Stat>
    <Stat label="Disk" note={diskText(spoke)}>
      <Disk spoke={spoke} />
    </Stat>
    <Stat label="Budget" note={budgetText(spoke)}>
      <Budget spoke={spoke} />
    </Stat>
  </dl>
);

type FrameProps = PropsWithChildren<{ c: Page; spoke: SpokeHealth; tabs: Choice[]; live: boolean }>;

export const SpokeFrame: FC<FrameProps> = ({ c, spoke, tabs, live, children }) => {
  const about = [
    spoke.name !== spoke.spoke_id && spoke.name,
    ...labelsOf(spoke),
    spoke.via && `via ${spoke.via}`,
    spoke.vitals && `version ${spoke.vitals.version}`,
  ];
  return (
    <Layout c={c} title={spoke.spoke_id} section="Fleet">
      <div class="stack" data-live>
        <div>
          <div class="row">
            <h1>{spoke.spoke_id}</h1>
            <HealthBadge health={spoke.health} />
          </div>
          <small>{about.filter(Boolean).join(" · ")}</small>
        </div>
        <Conditions c={c} spoke={spoke} />
        <Figures spoke={spoke} now={c.var.now} />
      </div>
      <div class="row">
        <Choices label="This spoke's records" class="segments" of={tabs} />
        <span class="push" />
        <LiveMark />
      </div>
      <div class="stack" data-live={live || undefined}>
        {children}
      </div>
    </Layout>
  );
};
