// A spoke's facts, as both the fleet's table and its own page show them.

import type { FC } from "hono/jsx";
import { formatBytes, formatDuration } from "../../../src/platform/text/format.js";
import { Badge, type Tone, Usage } from "../../../src/platform/web/parts.js";
import type { Health } from "../../fleet/health/health.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { routeName } from "../../fleet/module.js";

type Of = FC<{ spoke: SpokeHealth }>;

export const healthLooks: Record<Health, { tone: Tone; label: string }> = {
  failing: { tone: "bad", label: "Failing" },
  warning: { tone: "warn", label: "Warning" },
  waiting: { tone: "info", label: "Waiting" },
  healthy: { tone: "good", label: "Healthy" },
  disabled: { tone: "off", label: "Disabled" },
};

export const None: FC = () => <span class="muted">–</span>;

export const HealthBadge: FC<{ health: Health }> = ({ health }) => (
  <Badge tone={healthLooks[health].tone}>{healthLooks[health].label}</Badge>
);

export const labelsOf = ({ labels }: SpokeHealth): string[] => Object.entries(labels).map((pair) => pair.join("="));

export function routeOf({ last_route }: SpokeHealth): string | undefined {
  return last_route && `by ${routeName(last_route)}`;
}

export const Skew: Of = ({ spoke: { clock_skew_ms: skew, conditions } }) => {
  if (skew === undefined) return <None />;
  // The time that a request takes to arrive is part of what is measured.
  if (Math.abs(skew) < 5000) return <>in step</>;
  const text = `${skew > 0 ? "+" : "−"}${formatDuration(Math.abs(skew))}`;
  return <span class={conditions.some(({ kind }) => kind === "clock") ? "toned warn" : undefined}>{text}</span>;
};

export const diskText = ({ vitals }: SpokeHealth): string | undefined =>
  vitals?.disk && `${formatBytes(vitals.disk.free)} free of ${formatBytes(vitals.disk.total)}`;

export const Disk: Of = ({ spoke }) => {
  const disk = spoke.vitals?.disk;
  return disk ? <Usage used={disk.total - disk.free} limit={disk.total} label={diskText(spoke) ?? ""} /> : <None />;
};

export function budgetText({ vitals: { budget } = { version: "" } }: SpokeHealth): string | undefined {
  return budget && `${formatBytes(budget.used)} of ${formatBytes(budget.limit)} ${budget.period} on ${budget.link}`;
}

export const Budget: Of = ({ spoke }) => {
  const budget = spoke.vitals?.budget;
  return budget ? <Usage used={budget.used} limit={budget.limit} label={budgetText(spoke) ?? ""} /> : <None />;
};
