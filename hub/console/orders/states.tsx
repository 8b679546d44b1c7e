import type { FC } from "hono/jsx";
import { isErrand } from "../../../protocol/orders.js";
import { formatCount, plural } from "../../../src/platform/text/format.js";
import { Badge, type Tone } from "../../../src/platform/web/parts.js";
import type { Rollout } from "../../fleet/orders/status.js";

/** Those that need a person come first. */
const looks: Record<Rollout["state"], [Tone, string]> = {
  refused: ["bad", "refused"],
  reverted: ["bad", "went back"],
  unable: ["warn", "cannot take this order"],
  outdated: ["warn", "outdated"],
  waiting: ["info", "waiting"],
  queued: ["off", "in a later wave"],
  applied: ["good", "applied"],
  removed: ["off", "removed"],
};
const states = Object.keys(looks) as Rollout["state"][];
const mostNamed = 10;

export const worstFirst = (a: Rollout, b: Rollout): number => states.indexOf(a.state) - states.indexOf(b.state);

/** The spoke has yet to do it. */
export const isOpen = ({ state, wanted }: Rollout): boolean =>
  wanted !== undefined && ["waiting", "queued", "unable"].includes(state);

export function namesOf(all: { spoke: string }[]): string {
  const named = all.slice(0, mostNamed).map(({ spoke }) => spoke);
  return named.join(", ") + (all.length > mostNamed ? ` and ${plural(all.length - mostNamed, "other")}` : "");
}

export const StateBadge: FC<{ of: Rollout; count?: number }> = ({ of: { state, kind }, count }) => (
  <Badge tone={looks[state][0]}>
    {count !== undefined && `${formatCount(count)} `}
    {(isErrand(kind) && { applied: "done", removed: "called off" }[state as string]) || looks[state][1]}
  </Badge>
);

export const Tally: FC<{ of: Rollout[] }> = ({ of }) => (
  <span class="row tally">
    {states.map((state) => {
      const same = of.filter((one) => one.state === state);
      return same[0] && <StateBadge of={same[0]} count={same.length} />;
    })}
    {of.length === 0 && <span class="muted">On no spoke</span>}
  </span>
);
