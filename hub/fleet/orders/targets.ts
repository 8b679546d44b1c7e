import type { SqlBool } from "kysely";
import { isErrand, type OrderFile, type OrderKind } from "../../../protocol/orders.js";
import type { Labels } from "../../identity/registry.js";
import { hasLabels, type OwnSpoke } from "./aim.js";
import type { DeployDb } from "./schema.js";

/** A deployment as one spoke is to have it, without its text. */
export interface Target {
  id: number;
  name: string;
  version: number;
  kind: OrderKind;
  removes: SqlBool;
  files: OrderFile[];
  /** Its text for this spoke, where that is not the deployment's. */
  ownText?: string;
  /** The spoke's wave, in a rollout that has several. */
  wave?: number;
  /** That wave has not been let go. */
  isQueued: boolean;
}

/** What is aimed at whom, read once for one spoke or for all. */
export class Targets {
  private constructor(
    private readonly byLabels: (Target & { labels: Labels })[],
    private readonly listed: Map<string, Target[]>,
  ) {}

  static async read(db: DeployDb, only?: string): Promise<Targets> {
    const deployments = db
      .selectFrom("deployments")
      .select(["id", "name", "version", "kind", "files"])
      .select((row) => row("text", "is", null).as("removes"));
    const latest = db.selectFrom("deployments").select(({ fn }) => fn.max("id").as("id"));
    const open = deployments.where("id", "in", latest.where("listed", "=", 0).groupBy(["name", "labels"]));
    const byLabels = (await open.select("labels").execute()).map(({ labels, files, ...row }) => {
      return { ...row, labels: JSON.parse(labels), files: JSON.parse(files ?? "[]"), isQueued: false };
    });
    const aims = deployments
      .innerJoin("aims", "aims.deployment", "id")
      .select(["spoke_id", "own", "aims.wave", "waves", "deployments.wave as open"])
      .where("listed", "=", 1);
    const listed = new Map<string, Target[]>();
    for (const aimed of await (only === undefined ? aims : aims.where("spoke_id", "=", only)).execute()) {
      const { spoke_id, own, wave, waves, open, files, ...row } = aimed;
      const { text: ownText, files: ownFiles = JSON.parse(files ?? "[]") } = JSON.parse(own ?? "{}");
      const target = { ...row, files: ownFiles, ownText, wave: waves > 1 ? wave : undefined, isQueued: wave > open };
      listed.set(spoke_id, [...(listed.get(spoke_id) ?? []), target]);
    }
    return new Targets(byLabels, listed);
  }

  get isEmpty(): boolean {
    return this.byLabels.length === 0 && this.listed.size === 0;
  }

  /** Those that a spoke which joins later may get. */
  get standing(): Target[] {
    return this.byLabels;
  }

  /** By name, the one that counts for a spoke now or, `withQueued`, once every wave has gone. */
  of({ id, labels }: Pick<OwnSpoke, "id" | "labels">, withQueued = false): Map<string, Target> {
    const all = [...this.byLabels.filter((one) => hasLabels(labels, one.labels)), ...(this.listed.get(id) ?? [])];
    const counted = all.filter(({ isQueued }) => withQueued || !isQueued).sort((a, b) => a.id - b.id);
    return new Map(counted.map((target) => [target.name, target]));
  }
}

/** Whether 0.1.0 has orders like this. */
export const isPlainDeploy = ({ kind, files = [] }: { kind: OrderKind; files?: OrderFile[] }): boolean =>
  (kind === "pipeline" || kind === "rules") && files.length === 0;

/** Why a spoke cannot take an order, going by the version that it last reported. */
export function whyUnable({ vitals }: OwnSpoke, order: Parameters<typeof isPlainDeploy>[0]): string | undefined {
  if (!vitals?.version.startsWith("0.1.") || isPlainDeploy(order)) return undefined;
  const until = isErrand(order.kind) ? "" : " It will, once it has been upgraded on the device.";
  return `It runs ${vitals.version}, and cannot take this order.${until}`;
}
