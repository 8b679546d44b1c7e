import { z } from "zod";
import { Fault } from "../../../../protocol/fault.js";
import { plainText } from "../../../../protocol/names.js";
import type { Stretch } from "../../../../protocol/orders.js";
import { instant } from "../../../../src/platform/settings/units.js";
import { fold } from "../../../../src/sql/quote.js";
import type { IdentityNode } from "../../../identity/node.js";
import { relayingBySpoke } from "../../../identity/origins.js";
import { listSpokes } from "../../../identity/spokes.js";
import { awaitedIn, awaitedPaths } from "../../../records/gaps.js";
import { tableNamed } from "../../../tables/catalog/tables.js";
import { deployDb } from "../schema.js";
import { addPaths } from "./by-path.js";

export const stretchRequest = z
  .strictObject({
    table: plainText(600).regex(/^[^.]+\..+$/, "must be database.table"),
    spoke: plainText(200).optional(),
    from: instant,
    until: instant,
    dry_run: z.boolean().default(false),
  })
  .refine(({ from, until }) => from < until, "`until` must be later than `from`");

export interface SpokeShare {
  spoke: string;
  artifacts: number;
  bytes: number;
  /** How many of the artifacts have no known range of time. */
  untimed: number;
  /** Why this hub cannot ask for them. */
  obstacle?: string;
}

/** The totals are those of the spokes that can be asked. */
export interface Fetched {
  table: string;
  dry_run: boolean;
  artifacts: number;
  bytes: number;
  spokes: SpokeShare[];
}

/** Older ones follow as these are finished. */
const mostStretches = 100;

async function requireKnownTable({ db }: IdentityNode, table: string): Promise<void> {
  if (await tableNamed(db.withTables(), table)) return;
  if ((await awaitedIn(db, table, {})).length > 0) return;
  throw new Fault(
    "not_found",
    "unknown_table",
    `There is no table ${table}.`,
    "See `hubward query 'FROM hubward.coverage'`.",
  );
}

export async function askForStretch(node: IdentityNode, request: z.output<typeof stretchRequest>): Promise<Fetched> {
  const { table, spoke, from, until, dry_run } = request;
  const enabled = new Map((await listSpokes(node.db)).map(({ id, enabled }) => [id, enabled]));
  if (spoke !== undefined && !enabled.has(spoke)) {
    throw new Fault("not_found", "unknown_spoke", `There is no spoke ${spoke}.`, "See `hubward spokes list`.");
  }
  const awaited = await awaitedIn(node.db, table, { spokes: spoke ? [spoke] : undefined, from, to: until - 1 });
  if (awaited.length === 0) await requireKnownTable(node, table);
  const relaying = await relayingBySpoke(node);
  function obstacleOf(id: string): string | undefined {
    const { via, relay } = relaying.get(id) ?? {};
    if (via) return `it is below the relay ${via}: run this command on the hub that it joined`;
    if (relay) return "it is a relay, which takes no requests";
    return enabled.get(id) ? undefined : "it is disabled or removed";
  }
  const asked = awaited.filter(({ spoke }) => !obstacleOf(spoke));
  const asked_at = Math.floor(node.system.clock.now());
  await node.db.transaction().execute(async (trx) => {
    for (const { spoke: spoke_id, first, last } of dry_run ? [] : asked) {
      await deployDb(trx)
        .insertInto("fetch_stretches")
        .values({ spoke_id, table: fold(table), from, until, first, last, asked_at })
        .onConflict((conflict) =>
          conflict.columns(["spoke_id", "table", "from", "until"]).doUpdateSet({ first, last, asked_at }),
        )
        .execute();
    }
  });
  const total = (key: "artifacts" | "bytes"): number => asked.reduce((sum, share) => sum + share[key], 0);
  const spokes = awaited.map(({ first: _, last: __, ...share }) => ({ ...share, obstacle: obstacleOf(share.spoke) }));
  return { table, dry_run, artifacts: total("artifacts"), bytes: total("bytes"), spokes };
}

function stretchesOf({ db }: IdentityNode, spoke: string): Promise<Stretch[]> {
  const own = deployDb(db).selectFrom("fetch_stretches").where("spoke_id", "=", spoke);
  const newestFirst = own.orderBy("asked_at", "desc").orderBy("table").orderBy("from").orderBy("until");
  return newestFirst.select(["table", "from", "until", "first", "last", "asked_at"]).limit(mostStretches).execute();
}

function pathsOf({ db }: IdentityNode, spoke: string, stretch: Stretch, limit?: number): Promise<string[]> {
  const { table, from, until, first, last } = stretch;
  return awaitedPaths(db, table, { spokes: [spoke], from, to: until - 1 }, [first, last], limit);
}

async function forget({ db }: IdentityNode, spoke_id: string, stretch: Stretch): Promise<void> {
  await deployDb(db)
    .deleteFrom("fetch_stretches")
    .where((row) => row.and({ spoke_id, ...stretch }))
    .execute();
}

/** It stays the same while artifacts arrive, so it crosses the link once. */
export async function stretchesFor(node: IdentityNode, spoke: string): Promise<Stretch[] | undefined> {
  const open: Stretch[] = [];
  for (const stretch of await stretchesOf(node, spoke)) {
    if ((await pathsOf(node, spoke, stretch, 1)).length > 0) open.push(stretch);
    else await forget(node, spoke, stretch);
  }
  return open.length > 0 ? open : undefined;
}

/** For a 0.1.0 spoke, which knows only paths. */
export async function spellOutStretches(node: IdentityNode, spoke: string): Promise<void> {
  for (const stretch of await stretchesOf(node, spoke)) {
    await addPaths(deployDb(node.db), spoke, await pathsOf(node, spoke, stretch), stretch.asked_at);
    await forget(node, spoke, stretch);
  }
}
