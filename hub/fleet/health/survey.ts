import type { IdentityNode } from "../../identity/node.js";
import { fleetOf, type SpokeView } from "../registry/module.js";
import {
  type Acknowledgement,
  acknowledgementOf,
  assessSpoke,
  type Condition,
  type Health,
  healths,
} from "./health.js";
import { backlogOf, historiesOf } from "./history.js";
import { alertTables } from "./schema.js";
import { type AlertSettings, kinds } from "./settings.js";

export interface SpokeHealth extends SpokeView {
  health: Health;
  conditions: Condition[];
}

const byName = new Intl.Collator("en", { numeric: true });
const rank = ({ health, conditions: [worst] }: SpokeHealth): number =>
  worst ? kinds.indexOf(worst.kind) : kinds.length + healths.indexOf(health);

function worstFirst(a: SpokeHealth, b: SpokeHealth): number {
  const byTrouble = rank(a) - rank(b) || b.conditions.length - a.conditions.length;
  return byTrouble || backlogOf(b) - backlogOf(a) || byName.compare(a.spoke_id, b.spoke_id);
}

/** The health of these spokes, or of all, worst first. */
export async function survey(
  node: IdentityNode,
  settings: AlertSettings,
  spokes?: SpokeView[],
): Promise<SpokeHealth[]> {
  const now = node.system.clock.now();
  const histories = await historiesOf(node.db);
  const rows = await alertTables(node.db).selectFrom("acknowledgements").selectAll().execute();
  const seen = new Map<string, Acknowledgement>(rows.map((row) => [row.spoke_id, JSON.parse(row.seen)]));
  return (spokes ?? (await fleetOf(node)))
    .map((view) => {
      const id = view.spoke_id;
      const spoke = { ...view };
      const facts = { spoke, history: histories.get(id) ?? {}, acknowledged: seen.get(id), settings, now };
      return Object.assign(spoke, assessSpoke(facts));
    })
    .sort(worstFirst);
}

/** Its losses, forks and failed runs so far no longer count against its health. */
export async function acknowledge(node: IdentityNode, spoke: SpokeView): Promise<void> {
  const history = (await historiesOf(node.db)).get(spoke.spoke_id) ?? {};
  const seen = JSON.stringify(acknowledgementOf(spoke, history));
  await alertTables(node.db)
    .insertInto("acknowledgements")
    .values({ spoke_id: spoke.spoke_id, seen })
    .onConflict((conflict) => conflict.column("spoke_id").doUpdateSet({ seen }))
    .execute();
}
