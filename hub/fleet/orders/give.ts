import { Fault } from "../../../protocol/fault.js";
import { isErrand, type OrderFile, type OrderKind } from "../../../protocol/orders.js";
import { formatBytes } from "../../../src/platform/text/format.js";
import type { IdentityNode } from "../../identity/node.js";
import { type Aim, type OwnSpoke, spokesOf, wavesOf } from "./aim.js";
import { type DeployParams, valuesFor } from "./definition.js";
import { requireKept } from "./files.js";
import { deployDb } from "./schema.js";
import { rollouts } from "./status.js";
import { isPlainDeploy, whyUnable } from "./targets.js";

interface Content {
  text: string;
  files?: OrderFile[];
}

export interface Giving {
  name: string;
  kind: OrderKind;
  /** Null removes what stands under the name, or calls an errand off. */
  text: string | null;
  /** Each must have been kept with `keepFile`. */
  files?: OrderFile[];
  params?: DeployParams;
  /** For an errand: by spoke, what goes in place of `text` and `files`. */
  own?: Record<string, Content>;
  aim: Aim;
  dry_run?: boolean;
}

export interface Given {
  name: string;
  version: number;
  dry_run: boolean;
  /** False when it is the same as the last order under this name. */
  changed: boolean;
  /** `note` is what the admin should know of that spoke. */
  spokes: { spoke: string; params: Record<string, string>; wave?: number; note?: string }[];
}

const usualWatchMs = 600_000;

function overBudget({ vitals }: OwnSpoke, files: OrderFile[]): string | undefined {
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  const { link, period, used = 0, limit = Infinity } = vitals?.budget ?? {};
  if (bytes === 0 || bytes <= (limit - used) / 2) return undefined;
  const left = formatBytes(Math.max(0, limit - used));
  return `This is ${formatBytes(bytes)}, and link ${link} has ${left} left of its ${period} budget.`;
}

/** Gives an order of any kind. Each spoke is told at its next contact or drive. */
export async function giveOrder(node: IdentityNode, giving: Giving, by: string): Promise<Given> {
  const db = deployDb(node.db);
  const { name, kind, text, files = [], params = { shared: {}, own: {} }, own = {}, aim, dry_run = false } = giving;
  const chosen = await spokesOf(node, aim);
  const ownOf = (id: string): Content | undefined => (Object.hasOwn(own, id) ? own[id] : undefined);
  if (!dry_run) await requireKept(node, [...files, ...Object.values(own).flatMap((one) => one.files ?? [])]);
  const waveOf = wavesOf(chosen, aim, (spoke) => !whyUnable(spoke, giving));
  const waves = Math.max(...waveOf.values());
  const spokes = chosen.map((spoke) => ({
    ...{ spoke: spoke.id, params: valuesFor(params, spoke.id), wave: waves > 1 ? waveOf.get(spoke.id) : undefined },
    note: whyUnable(spoke, giving) ?? overBudget(spoke, ownOf(spoke.id)?.files ?? files),
  }));

  const named = db.selectFrom("deployments").selectAll().where("name", "=", name);
  const last = await named.orderBy("version", "desc").limit(1).executeTakeFirst();
  if (!last && text === null) {
    throw new Fault(
      "not_found",
      "unknown_deploy",
      `${name} has no deploy to remove.`,
      "See `hubward deploy --history`.",
    );
  }
  // `upgrade` is a name that a pipeline can have too, and the later order would take the place of the other.
  if (last && last.text !== null && isErrand(last.kind) !== isErrand(kind)) {
    const remedy = `Deploy the file under another name${isErrand(kind) ? `, and run \`hubward deploy ${name} --remove --all\`` : ""}.`;
    throw new Fault("conflict", "name_taken", `${name} cannot name both an errand and something deployed.`, remedy);
  }
  const row = {
    ...{ text, labels: JSON.stringify(aim.labels), params: JSON.stringify(params) },
    files: files.length > 0 ? JSON.stringify(files) : null,
    spokes: aim.spokes ? JSON.stringify(chosen.map(({ id }) => id)) : null,
  };
  const isSame = Object.entries(row).every(([key, value]) => last?.[key as keyof typeof row] === value);
  const isRepeat = isSame && !isErrand(kind) && !last?.stopped && (last?.wave === last?.waves || waves > 1);
  // A repeat is a new version only where a spoke needs a higher serial to take it.
  const again = isPlainDeploy(giving) ? ["outdated"] : ["outdated", "reverted", "refused"];
  const changed = !isRepeat || (await rollouts(node, name)).some(({ state }) => again.includes(state));
  const version = (last?.version ?? 0) + Number(changed);
  if (!changed || dry_run) return { name, version, dry_run, changed, spokes };

  // An errand is for the spokes of today, and not for one that joins next year.
  const listed = Number(isErrand(kind) || aim.spokes !== undefined || waves > 1);
  const given = { name, version, kind, listed, waves, watch_ms: aim.watch ?? usualWatchMs };
  await db.transaction().execute(async (trx) => {
    const { id } = await trx
      .insertInto("deployments")
      // The first wave is let go like the others, once the spokes' health before it has been noted.
      .values({ ...row, ...given, wave: Number(waves === 1), created_at: node.system.clock.now(), created_by: by })
      .returning("id")
      .executeTakeFirstOrThrow();
    for (const [spoke_id, wave] of listed ? waveOf : []) {
      const content = ownOf(spoke_id);
      await trx
        .insertInto("aims")
        .values({ spoke_id, deployment: id, wave, own: content && JSON.stringify(content) })
        .execute();
    }
  });
  return { name, version, dry_run, changed, spokes };
}
