import type { Chain } from "../../protocol/ledger.js";
import type { BaseNode } from "../../src/platform/module.js";
import type { Db } from "../records/db.js";
import type { EpochName } from "../records/ledger/epochs.js";
import type { IdentityTables } from "./schema.js";
import { identityTables } from "./schema.js";

/** A spoke that is heard from and has nothing new is reported above this often. */
export const heartbeatMs = 3_600_000;

type Origin = IdentityTables["relayed"];

export async function addOrigin({ db }: BaseNode, origin: Origin): Promise<void> {
  await identityTables(db).insertInto("relayed").values(origin).execute();
}

/** The spoke that the relay `via` has brought under this name. */
export function broughtBy({ db }: BaseNode, via: string, origin_spoke: string): Promise<Origin | undefined> {
  return identityTables(db)
    .selectFrom("relayed")
    .selectAll()
    .where((row) => row.and({ via, origin_spoke }))
    .executeTakeFirst();
}

export function originOf({ db }: BaseNode, spoke: string): Promise<Origin | undefined> {
  return identityTables(db).selectFrom("relayed").selectAll().where("spoke_id", "=", spoke).executeTakeFirst();
}

/** The names under which a stored ledger was signed. For a relayed spoke, they are those at its own hub. */
export async function chainOf(node: BaseNode, { spoke, epoch }: EpochName): Promise<Chain> {
  const origin = await originOf(node, spoke);
  return { spoke: origin?.origin_spoke ?? spoke, hub: origin?.origin_hub ?? node.id, epoch };
}

export async function isRelay({ db }: BaseNode, spoke: string): Promise<boolean> {
  const row = identityTables(db).selectFrom("relays").select("spoke_id").where("spoke_id", "=", spoke);
  return (await row.executeTakeFirst()) !== undefined;
}

/** This hub, and every hub whose spokes' data has come up to it. */
export async function hubsBelow(node: BaseNode): Promise<string[]> {
  const rows = await identityTables(node.db).selectFrom("relayed").select("origin_hub").distinct().execute();
  return [node.id, ...rows.map(({ origin_hub }) => origin_hub)];
}

export interface Relaying {
  /** The spoke is a hub that forwards its own spokes' data. */
  relay?: true;
  /** The relay that it delivers through. */
  via?: string;
}

export async function relayingBySpoke({ db }: BaseNode): Promise<Map<string, Relaying>> {
  const all = new Map<string, Relaying>();
  for (const { spoke_id, via } of await identityTables(db).selectFrom("relayed").selectAll().execute())
    all.set(spoke_id, { via });
  for (const { spoke_id } of await identityTables(db).selectFrom("relays").selectAll().execute()) {
    all.set(spoke_id, { ...all.get(spoke_id), relay: true });
  }
  return all;
}

/**
 * Finds the spoke that a relay calls `origin`, and all below it if that is a relay too. One that the hub does not know
 * yet goes by the relay's name for it.
 */
export async function originFinder(db: Db): Promise<(relay: string, origin: string) => string[]> {
  const all = await identityTables(db).selectFrom("relayed").selectAll().execute();
  const ids = new Map(all.map((row) => [`${row.via}/${row.origin_spoke}`, row.spoke_id]));
  const relays = new Set(all.map(({ via }) => via));
  const withBelow = (id: string): string[] =>
    relays.has(id) ? [id, ...all.filter(({ via }) => via === id).flatMap(({ spoke_id }) => withBelow(spoke_id))] : [id];
  return (relay, origin) => {
    const id = ids.get(`${relay}/${origin}`);
    return id === undefined ? [origin] : withBelow(id);
  };
}
