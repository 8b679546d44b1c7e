import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { formatBytes, formatCount } from "../../../src/platform/text/format.js";
import { Ago, LiveMark, Notice, Stat } from "../../../src/platform/web/parts.js";
import { fleetRoute } from "../../fleet/health/module.js";
import { severities } from "../../fleet/health/settings.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { type Action, ActionButton, addAction, type Fields, type Plan } from "../action.js";
import { type Choice, Choices, Layout } from "../layout.js";
import { type ConsoleApp, type Page, spokeLink } from "../visit.js";
import { Budget, budgetText, Disk, diskText, HealthBadge, healthLooks, labelsOf, routeOf, Skew } from "./facts.js";

export const spokeRoute = (id: string): string => `${fleetRoute}/${encodeURIComponent(id)}`;

/** The spoke that the address names. */
export const spokeOf = (c: Page): Promise<SpokeHealth> => c.var.client.get(spokeRoute(c.req.param("id") ?? ""));

interface SpokeAction extends Pick<Action, "needs" | "asks"> {
  /** The tab that it starts from and ends on. */
  tab: string;
  plan(spoke: SpokeHealth, fields: Fields, c: Page): Plan | Promise<Plan>;
  run(c: Page, spoke: SpokeHealth, fields: Fields): ReturnType<Action["run"]>;
}

export function addSpokeAction(app: ConsoleApp, verb: string, { tab, plan, run, ...action }: SpokeAction): void {
  addAction(app, `/spokes/:id/${verb}`, {
    ...action,
    section: "Fleet",
    back: (c) => spokeLink(c.req.param("id") ?? "", tab),
    plan: async (c, fields) => plan(await spokeOf(c), fields, c),
    run: async (c, fields) => run(c, await spokeOf(c), fields),
  });
}

const acknowledging: Action["needs"] = ["POST", `${fleetRoute}/:id/acknowledge`];

export function addAcknowledging(app: ConsoleApp): void {
  addSpokeAction(app, "acknowledge", {
    needs: acknowledging,
    tab: "",
    plan({ spoke_id, conditions, lost, lost_entries, lost_at_source, forks }) {
      const lasting = conditions.filter((one) => one.lasting);
      return {
        title: `Acknowledge what has happened to ${spoke_id}?`,
        effects: [
          ...lasting.map(({ message }) => `${message.replace(/\.$/, "")}.`),
          "Its losses, forks and failed runs so far no longer count against its health. New ones will.",
          "Nothing is mended by this, and queries still name what is lost.",
        ],
        button: "Acknowledge",
        basis: JSON.stringify([lost, lost_entries, lost_at_source, forks, lasting.map(({ subject }) => subject)]),
      };
    },
    async run(c, { spoke_id }) {
      const { health } = await c.var.client.call<SpokeHealth>("POST", `${spokeRoute(spoke_id)}/acknowledge`);
      return `Acknowledged. The health of ${spoke_id} is now: ${health}.`;
    },
  });
}

/** A tab of a spoke's page. */
export type Tab = (c: Page, spoke: SpokeHealth) => Promise<Child>;

const Conditions: FC<{ c: Page; spoke: SpokeHealth }> = ({ c, spoke }) => (
  <>
    {spoke.conditions.map(({ kind, message, remedy, lasting }) => (
      <Notice tone={healthLooks[severities[kind]].tone} message={message} remedy={remedy}>
        {lasting && c.var.client.may(...acknowledging) && (
          <ActionButton to={spokeLink(spoke.spoke_id, "acknowledge")}>Acknowledge…</ActionButton>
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

/** The top of a spoke's first tab. */
export const AtAGlance: FC<{ c: Page; spoke: SpokeHealth }> = ({ c, spoke }) => (
  <>
    <Conditions c={c} spoke={spoke} />
    <Figures spoke={spoke} now={c.var.now} />
  </>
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
        {spoke.secret_pending && (
          <Notice
            tone="info"
            message="It has not taken its new secret yet"
            remedy="That reaches it at its next contact, or with its next ack. The old one works until then."
          />
        )}
      </div>
      <div class="row">
        <Choices label="This spoke's records" class="segments" of={tabs} />
        <span class="push" />
        {live && <LiveMark />}
      </div>
      <div class="stack" data-live={live || undefined}>
        {children}
      </div>
    </Layout>
  );
};
