import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { duration } from "../../../src/platform/settings/units.js";
import { suggestion } from "../../../src/platform/text/suggest.js";
import type { IdentityNode } from "../../identity/node.js";
import { relayingBySpoke } from "../../identity/origins.js";
import { type Labels, labels } from "../../identity/registry.js";
import { type SeenSpoke, spokesAsLastSeen } from "../../identity/spokes.js";

const waveSize = z.coerce
  .string()
  .trim()
  .regex(/^([1-9]\d*|([1-9]\d?|100) ?%)$/, "must be a number of spokes or a share of them, such as 1 or 10%");

/** Which spokes an order is for, and in what steps it goes to them. */
export const aim = z.strictObject({
  /** Empty for every spoke. */
  labels,
  /** Narrows it to these. */
  spokes: z.array(z.string()).min(1).max(10_000).optional(),
  /** The size of each wave. A last one takes the rest. */
  waves: z.array(waveSize).min(1).max(20).optional(),
  /** How long a wave's spokes must stay well before the next goes. */
  watch: duration.optional(),
});
export type Aim = z.output<typeof aim>;

export type OwnSpoke = SeenSpoke;

/** The spokes that take their orders from this hub. A relay's spokes take theirs from the relay. */
export async function ownSpokes(node: IdentityNode): Promise<OwnSpoke[]> {
  const relaying = await relayingBySpoke(node);
  return (await spokesAsLastSeen(node.db)).filter(({ id }) => !relaying.has(id));
}

export function hasLabels(own: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => own[key] === value);
}

async function notOwn(node: IdentityNode, id: string, own: OwnSpoke[]): Promise<Fault> {
  if ((await relayingBySpoke(node)).has(id)) {
    const message = `${id} is a relay or is below one, and takes no orders from this hub.`;
    return new Fault("usage", "no_such_spoke", message, "Give the order on the hub that the spoke joined.");
  }
  const hint = suggestion(
    id,
    own.map((spoke) => spoke.id),
  );
  return new Fault("usage", "no_such_spoke", `There is no spoke ${id}.`, `${hint}See \`hubward spokes list\`.`);
}

/** The spokes that an aim covers now. It throws if there are none. */
export async function spokesOf(node: IdentityNode, { labels, spokes }: Aim): Promise<OwnSpoke[]> {
  const own = await ownSpokes(node);
  const [known, named] = [new Set(own.map(({ id }) => id)), new Set(spokes)];
  const stranger = spokes?.find((id) => !known.has(id));
  if (stranger !== undefined) throw await notOwn(node, stranger, own);
  const chosen = own.filter((spoke) => hasLabels(spoke.labels, labels) && (!spokes || named.has(spoke.id)));
  if (chosen.length > 0) return chosen;
  if (own.length === 0 && (await relayingBySpoke(node)).size > 0) {
    const message = "Every spoke here is a relay or is below one, and takes no orders from this hub.";
    throw new Fault("usage", "no_such_spoke", message, "Give the order on the hub that the spoke joined.");
  }
  throw new Fault("usage", "no_such_spoke", "No spoke has those labels.", "See `hubward spokes list`.");
}

/** Each spoke's wave, from 1. Those that can answer soonest go first, or the rollout would wait for a ship in port. */
export function wavesOf(
  spokes: OwnSpoke[],
  { waves = [] }: Aim,
  canTake: (spoke: OwnSpoke) => boolean,
): Map<string, number> {
  const newest = Math.max(0, ...spokes.map(({ lastSeenAt }) => lastSeenAt ?? 0));
  const lateness = (spoke: OwnSpoke): number => {
    if (!spoke.isEnabled || !canTake(spoke)) return 3;
    return spoke.isOnLink ? Number(newest - (spoke.lastSeenAt ?? 0) > 3_600_000) : 2;
  };
  const queue = spokes.toSorted((a, b) => lateness(a) - lateness(b));
  const sizes = waves.map((size) =>
    Math.ceil((Number.parseInt(size, 10) * (size.endsWith("%") ? spokes.length : 100)) / 100),
  );
  return new Map(
    [...sizes, spokes.length].flatMap((size, at) => queue.splice(0, size).map(({ id }) => [id, at + 1] as const)),
  );
}
