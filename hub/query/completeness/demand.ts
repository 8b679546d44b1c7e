import { Fault } from "../../../protocol/fault.js";
import { allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { holdText } from "../../../src/platform/text/holds.js";
import type { AnswerHold, Completeness, Demand } from "../../../src/sql/answer/completeness.js";
import { describe, holdNotices } from "../../../src/sql/answer/describe.js";
import { holdRows } from "../../identity/holds.js";
import { relayingBySpoke } from "../../identity/origins.js";
import { type ListedSpoke, listSpokes } from "../../identity/spokes.js";
import type { Engine } from "../../tables/engine.js";
import { answerHold, findingsOf } from "./assess.js";
import { type Findings, spokesOf, type TableRead } from "./shape.js";

type Asked = Pick<ListedSpoke, "id" | "heard_through" | "holds">;

/** A spoke that has not declared up to the time asked for, with the holds that keep it from that. */
interface Silent {
  spoke: string;
  heard_through: string | null;
  holds?: AnswerHold[];
}

const mostNames = 20;
const named = (names: string[]): string =>
  names.slice(0, mostNames).join(", ") + (names.length > mostNames ? ` and ${names.length - mostNames} more` : "");

/** The spokes that must have declared, each with its moment and holds for the tables that were read of it. */
async function askedSpokes(
  { db, node }: Engine,
  { sources }: Findings,
  scope: Scope,
  { labels = {} }: Demand,
): Promise<Asked[]> {
  const tables = sources.length > 0 ? sources.map(({ table }) => table) : undefined;
  const among = tables ? { spokes: spokesOf(sources.flatMap(({ filters }) => filters)) } : scope;
  const pairs = Object.entries(labels);
  const all = await listSpokes(db, node.system.clock.now(), tables);
  const chosen = all.filter(
    (spoke) => allowsSpoke(among, spoke.id) && pairs.every(([key, value]) => spoke.labels[key] === value),
  );
  if (pairs.length > 0 && chosen.length === 0) {
    const message = `No spoke that the query reads has the labels ${pairs.map((pair) => pair.join("=")).join(", ")}.`;
    throw new Fault("usage", "no_such_label", message, "See `hubward spokes list`.");
  }
  const known = new Set([node.id, ...all.map(({ id }) => id)]);
  const unknown = pairs.length > 0 ? [] : (among.spokes?.filter((id) => !known.has(id)) ?? []);
  return unknown.length > 0 ? [...chosen, ...(await belowRelays(node, unknown, all))] : chosen;
}

/** A spoke that the hub does not know may be below a relay, so it has declared only as far as every relay has. */
async function belowRelays(node: Engine["node"], ids: string[], all: ListedSpoke[]): Promise<Asked[]> {
  const relaying = await relayingBySpoke(node);
  const relays = all.filter(({ id, enabled }) => enabled && relaying.get(id)?.relay);
  if (relays.length === 0) return [];
  const heard_through = Math.min(...relays.map((relay) => relay.heard_through ?? 0)) || null;
  return ids.map((id) => ({ id, heard_through, holds: relays.every(({ holds }) => holds) ? [] : undefined }));
}

const holdsOf = ({ id, holds = [] }: Asked): AnswerHold[] =>
  holds.flatMap((hold) =>
    holdRows(id, [hold])
      .slice(0, 1)
      .map((row) => answerHold(row, hold.tables?.[0] ?? null)),
  );

function silentAmong(asked: Asked[], through: number): Silent[] {
  return asked
    .filter(({ heard_through }) => (heard_through ?? 0) < through)
    .map((spoke) => {
      const holds = holdsOf({ ...spoke, holds: spoke.holds?.filter(({ since = Infinity }) => since < through) });
      return {
        spoke: spoke.id,
        heard_through: isoTime(spoke.heard_through) ?? null,
        ...(holds.length > 0 && { holds }),
      };
    });
}

/** With a time to be complete through, an answer also names the rows that hold no moment back. */
function withCaveats(completeness: Completeness, asked: Asked[]): Completeness {
  const open = asked
    .flatMap(holdsOf)
    .filter(({ reason, since }) => reason === "open_window" || (reason === "settling" && !since));
  const unsure = asked.filter(({ holds, heard_through }) => !holds && heard_through).map(({ id }) => id);
  const caveat = `Not guaranteed for ${named(unsure)}: a 0.1.0 or Arc spoke, or one behind a 0.1.0 relay, is judged by its last contact, and may have rows that it has not declared.`;
  return {
    ...completeness,
    judged_by_contact: unsure.length,
    holds: [...completeness.holds, ...open].slice(0, 100),
    notices: [...completeness.notices, ...holdNotices(open), ...(unsure.length > 0 ? [caveat] : [])],
  };
}

function refusal(completeness: Completeness, silent: Silent[], through: number | undefined): Fault {
  const lines = completeness.complete ? [] : [...completeness.notices];
  if (silent.length > 0) {
    const names = silent.map(({ spoke, heard_through, holds = [] }) => {
      const moment = heard_through ? `only through ${heard_through}` : "never";
      return `${spoke} (${holds.length > 0 ? `${moment}: ${holds.map(holdText).join("; ")}` : moment})`;
    });
    lines.push(`Not heard from up to ${isoTime(through)}: ${named(names)}.`);
  }
  // Waiting can bring what is missing, but not what is lost, damaged or in conflict.
  const { lost, lost_at_source, conflict, unreadable } = completeness;
  const canWait = lost + lost_at_source + conflict + unreadable === 0;
  const remedy = canWait
    ? `Let those spokes sync or import their drives${completeness.behind > 0 ? ", and the hub's pipelines run" : ""}, then ask again.`
    : "See `hubward conflicts list`, `hubward verify` and the table hubward.losses.";
  const details = { complete: false, completeness, silent };
  return new Fault(canWait ? "unavailable" : "integrity", "incomplete", lines.join("\n"), remedy, { details });
}

/** An answer's completeness. With a demand, it throws unless there are no gaps and every asked spoke has declared enough. */
export async function judge(engine: Engine, reads: TableRead[], scope: Scope, demand?: Demand): Promise<Completeness> {
  const found = await findingsOf(engine, reads, scope);
  for (const { through, gap } of found.limits) {
    if (through < (demand?.through ?? -Infinity) && !found.gaps.includes(gap)) found.gaps.push(gap);
  }
  let completeness = describe(found, reads, engine.node.system.clock.now());
  let silent: Silent[] = [];
  if (demand?.through !== undefined) {
    const asked = await askedSpokes(engine, found, scope, demand);
    completeness = withCaveats(completeness, asked);
    silent = silentAmong(asked, demand.through);
  }
  if (demand && (!completeness.complete || silent.length > 0)) throw refusal(completeness, silent, demand.through);
  return completeness;
}
