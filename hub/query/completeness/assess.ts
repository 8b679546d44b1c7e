import { allowsSpoke, type Scope } from "../../../src/platform/auth/scope.js";
import { holdsOf } from "../../../src/platform/holds.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { holdText } from "../../../src/platform/text/holds.js";
import type { AnswerHold, Gap } from "../../../src/sql/answer/completeness.js";
import { troubles } from "../../../src/sql/answer/describe.js";
import { spanOf, spanText } from "../../../src/sql/answer/spans.js";
import { fold } from "../../../src/sql/quote.js";
import { fleetMoment, type HoldRow, holdRows, listHolds } from "../../identity/holds.js";
import { unreadableFiles } from "../../tables/catalog/files.js";
import { tableNamed } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { listDerivations } from "../derived/lineage.js";
import type { Derivation } from "../derived/schema.js";
import { ledgerGaps, lossesAtSource, tableGaps } from "./gaps.js";
import { inherit, withinScope } from "./inherited.js";
import { type Findings, noFindings, spokesOf, type TableRead } from "./shape.js";

export const answerHold = (hold: HoldRow, table: string | null): AnswerHold => ({
  ...{ spoke: hold.spoke_id, table: hold.table_key === "" ? null : table, reason: hold.reason },
  ...{ name: hold.name ?? undefined, since: isoTime(hold.since || undefined) },
  ...{ rows: hold.rows ?? undefined, detail: hold.detail ?? undefined },
});

/** The statements are the same few for each table, however many spokes there are. */
async function examine({ db, node }: Engine, read: TableRead): Promise<Findings> {
  const { table, filters } = read;
  const now = node.system.clock.now();
  const spokes = spokesOf(filters);
  const losses = await lossesAtSource(db, table, filters);
  const unreadable = read.unreadable ?? (await unreadableFiles(db, (await tableNamed(db, table))?.id ?? 0, filters));
  const found = { ...noFindings(), sources: [read], gaps: await tableGaps(db, table, filters, { unreadable, losses }) };
  for (const hold of await listHolds(db, { tables: [table], reasons: troubles })) {
    if (allowsSpoke({ spokes }, hold.spoke_id)) found.holds.push(answerHold(hold, table));
  }
  for (const loss of losses.filter(({ certain }) => !certain)) {
    const [since, detail] = [isoTime(spanOf(loss).from), spanText(spanOf(loss), now)];
    found.holds.push({ spoke: loss.spoke_id, table: null, reason: "replaced", since, detail });
  }
  const moment = await fleetMoment(db, table, spokes, now);
  return { ...found, through: moment.through ?? Infinity, byContact: moment.byContact };
}

const distinct = <T>(all: T[], keyOf: (one: T) => unknown): T[] => [
  ...new Map(all.map((one) => [JSON.stringify(keyOf(one)), one])).values(),
];

function together(all: Findings[]): Findings {
  return {
    sources: all.flatMap(({ sources }) => sources),
    gaps: all.flatMap(({ gaps }) => gaps),
    holds: all.flatMap(({ holds }) => holds),
    limits: all.flatMap(({ limits }) => limits),
    through: Math.min(...all.map(({ through }) => through)),
    byContact: Math.max(0, ...all.map(({ byContact }) => byContact)),
  };
}

/** What the hub's own buffer and pipelines keep from a table. How far its derivations have come is known better. */
async function heldOnHub({ node }: Engine, table: string, derivations: Derivation[]): Promise<Findings> {
  const found = noFindings();
  for (const hold of await holdsOf(node.services, [table])) {
    const told = answerHold(holdRows(node.id, [{ ...hold, tables: [table] }])[0] as HoldRow, table);
    if ([...troubles, "open_window"].includes(hold.reason)) found.holds.push(told);
    if (hold.since === undefined || derivations.some(({ pipeline }) => pipeline === hold.name)) continue;
    const gap: Gap = { table, spoke: node.id, kind: "behind", count: 1, reason: `as on ${node.id}, ${holdText(told)}` };
    found.limits.push({ through: hold.since, gap });
    found.through = Math.min(found.through, hold.since);
  }
  return found;
}

/** The reads must be within `scope` already. It is for the tables that they are made from. Use it on a current catalog. */
export async function findingsOf(engine: Engine, reads: TableRead[], scope: Scope): Promise<Findings> {
  const derivations = await listDerivations(engine.node.db, engine.pipelines?.loaded() ?? []);
  const inLedgers = await ledgerGaps(engine.db);

  /** `trail` has the tables that are being made from this one, which ends a loop. */
  async function follow(read: TableRead, trail: string[]): Promise<Findings> {
    const [key, spokes] = [fold(read.table), spokesOf(read.filters)];
    const own = await examine(engine, read);
    own.gaps = own.gaps.concat(inLedgers.filter(({ spoke }) => allowsSpoke({ spokes }, spoke)));
    const inherited: Findings[] = [];
    for (const link of derivations.filter(({ table }) => table === key)) {
      if ([...trail, key].includes(fold(link.source))) continue;
      inherited.push(await inherit(engine, read, link, (source) => follow(source, [...trail, key])));
    }
    if (inherited.length === 0) {
      if (!allowsSpoke({ spokes }, engine.node.id)) return own;
      return together([own, await heldOnHub(engine, read.table, derivations)]);
    }
    const made = together([...inherited, await heldOnHub(engine, read.table, derivations)]);
    return together([own, trail.length === 0 ? withinScope(made, scope, read, engine.node.id) : made]);
  }

  const all: Findings[] = [];
  for (const read of reads) all.push(await follow(read, []));
  const found = together(all);
  // The ledgers' gaps go last. A pipeline that writes two of the tables is one hold.
  const gaps = distinct(found.gaps, (gap) => gap).sort((a, b) => Number(!a.table) - Number(!b.table));
  const limits = distinct(found.limits, ({ through, gap }) => [through, gap.reason]);
  return { ...found, gaps, limits, holds: distinct(found.holds, (hold) => ({ ...hold, table: null })) };
}
