// Where erased rows may still be, beyond what the hub can delete.
import fs from "node:fs";
import path from "node:path";
import { upstreamFolder } from "../../../src/node/roles.js";
import type { Plan } from "../../../src/pipeline/definition/plan.js";
import { workFolder } from "../../../src/platform/folders.js";
import { unlessAbsent } from "../../../src/platform/system/disk.js";
import { plural } from "../../../src/platform/text/format.js";
import { fold } from "../../../src/sql/quote.js";
import { relayingBySpoke } from "../../identity/origins.js";
import { listDerivations } from "../../query/derived/lineage.js";
import { countGaps } from "../../records/gaps.js";
import { hasUpstream } from "../../relay/upstream.js";
import type { Engine } from "../../tables/engine.js";

export interface Remainder {
  place: "spoke" | "relay" | "upstream" | "drive" | "backup" | "bucket" | "undelivered" | "table" | "pipeline" | "hub";
  text: string;
}

export interface Reach {
  /** The spokes whose rows are erased. */
  spokes: string[];
  /** What was asked for. */
  table?: string;
  only?: string[];
  /** The derived tables that are left as they are. */
  untouched: string[];
  /** The hub's pipelines that have read the rows. */
  readers: Plan[];
}

const mostNamed = 10;

function listed(names: string[]): string {
  const rest = names.length - mostNamed;
  return names.slice(0, mostNamed).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

const sendingSteps = ["write_database", "notify", "script", "ship"];
const rememberingSteps = ["window", "dedupe", "deadband", "alarm"];

function inPipelines(readers: Plan[]): Remainder[] {
  return readers.flatMap(({ name, steps }) => {
    const kinds = (some: string[]): string =>
      some.filter((kind) => steps.some((step) => step.kind === kind)).join(", ");
    const texts = [
      kinds(sendingSteps) && `Wherever pipeline ${name} has sent them (${kinds(sendingSteps)}).`,
      kinds(rememberingSteps) && `In the keys and values that pipeline ${name} remembers (${kinds(rememberingSteps)}).`,
    ];
    return texts.filter(Boolean).map((text): Remainder => ({ place: "pipeline", text }));
  });
}

export async function remainsOf({ node, db }: Engine, reach: Reach): Promise<Remainder[]> {
  const all: Remainder[] = [];
  const add = (place: Remainder["place"], text: string): unknown => all.push({ place, text });
  const spokes = reach.spokes.filter((id) => id !== node.id).sort();
  if (spokes.length > 0) {
    add(
      "spoke",
      `On the spoke ${listed(spokes)}: in data/ until retention.keep_synced ends, and in the sources that it read.`,
    );
    add("drive", "On any drive that has carried them.");
  }
  const [relaying, relays] = [await relayingBySpoke(node), new Set(spokes)];
  for (const id of relays) relays.add(relaying.get(id)?.via ?? id);
  const below = [...relays].filter((id) => relaying.get(id)?.relay);
  if (below.length > 0) add("relay", `On the relay ${listed(below)}. Run this command there too.`);
  if (hasUpstream(node)) {
    const parcels = `In the parcels in ${upstreamFolder(node.dir)}, until its retention.keep_synced ends`;
    add("upstream", `${parcels}, and on the upstream hub. Run this command there once they have arrived.`);
  }
  add("backup", "In each backup that was made before now. Restoring one brings them back.");
  if (node.store.service) add("bucket", "In the bucket's old versions of objects, if it keeps any.");

  const isAsked = ({ table, spoke_id }: { table: string; spoke_id: string }): boolean =>
    fold(reach.table ?? table) === fold(table) && (reach.only?.includes(spoke_id) ?? true);
  const gaps = (await countGaps(db)).filter((gap) => gap.state === "missing" && isAsked(gap));
  if (gaps.length > 0) {
    const count = gaps.reduce((sum, gap) => sum + gap.count, 0);
    const whose = listed([...new Set(gaps.map(({ spoke_id }) => spoke_id))]);
    add("undelivered", `In ${plural(count, "artifact")} that ${whose} must still deliver. Erase again after that.`);
  }
  for (const table of reach.untouched)
    add(
      "table",
      `In ${table}, which a pipeline has made in a way that the condition cannot follow. Erase from it too.`,
    );
  const links = await listDerivations(node.db, []);
  const sources = links.flatMap(({ table, source }) => (table === fold(reach.table ?? "") && source) || []);
  for (const source of new Set(sources))
    add("table", `In ${source}, from which ${reach.table} is made, and may be made again. Erase from it too.`);
  const orphans = (await node.store.orphans()).length;
  if (orphans > 0) add("hub", `In ${plural(orphans, "file")} under orphans/, which no table reads.`);
  const uploads = path.join(workFolder(node.dir), "uploads");
  if ((await unlessAbsent(fs.promises.readdir(uploads)))?.length)
    add("hub", `In ${uploads}, which has bundles that couriers have not finished sending.`);
  return [...all, ...inPipelines(reach.readers)];
}
