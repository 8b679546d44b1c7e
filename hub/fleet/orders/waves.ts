import type { Selectable } from "kysely";
import { Fault } from "../../../protocol/fault.js";
import { isErrand } from "../../../protocol/orders.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import type { IdentityNode } from "../../identity/node.js";
import type { SpokeHealth } from "../health/survey.js";
import { ownSpokes } from "./aim.js";
import { type DeployDb, type DeployTables, deployDb } from "./schema.js";
import { rollouts } from "./status.js";
import { Targets } from "./targets.js";

type Deployment = Omit<Selectable<DeployTables["deployments"]>, "text" | "params">;

/** A rollout that has waves still to go. */
export interface WavesView {
  name: string;
  version: number;
  /** The last that has gone. */
  wave: number;
  waves: number;
  /** Why no further one goes by itself. */
  stopped?: string;
}

/** Each of the spoke's own complaints counts by itself, whatever figures are in it. */
function ailmentsOf({ conditions, vitals }: SpokeHealth): [key: string, message: string][] {
  // Data that a link's own policy holds back says nothing against an order.
  const found = conditions.filter(({ kind }) => kind !== "problem" && kind !== "held_back");
  return [
    ...found.map(({ kind, subject = "", message }): [string, string] => [`${kind} ${subject}`, message]),
    ...(vitals?.problems ?? []).map((problem): [string, string] => [problem.replace(/\b\d[\d.,]*/g, ""), problem]),
  ];
}

/** Lets each wave of a rollout go once the spokes before it have taken the order and stayed well. */
export class Waves {
  readonly #mutex = new Mutex();
  readonly #db: DeployDb;

  constructor(
    private readonly node: IdentityNode,
    private readonly survey: () => Promise<SpokeHealth[]>,
  ) {
    this.#db = deployDb(node.db);
  }

  look(): Promise<void> {
    return this.#mutex.run(async () => {
      for (const one of await this.#unfinished()) if (one.stopped === null) await this.#follow(one);
    });
  }

  /** A daemon looks by itself. A hub that only imports drives has none. */
  async beforeContact(): Promise<void> {
    const unopened = this.#db.selectFrom("deployments").select("id").where("listed", "=", 1).where("wave", "=", 0);
    if (!this.node.url || (await unopened.executeTakeFirst())) await this.look();
  }

  async underWay(only?: string): Promise<WavesView[]> {
    const all = (await this.#unfinished()).filter(({ name }) => name === (only ?? name));
    return all.map(({ name, version, wave, waves, stopped }) => ({
      name,
      version,
      wave,
      waves,
      stopped: stopped ?? undefined,
    }));
  }

  /** What has gone wrong so far no longer counts. */
  continue(name: string): Promise<WavesView> {
    return this.#mutex.run(async () => {
      const one = await this.#named(name);
      await this.#open(one, await this.survey(), true);
      return { name, version: one.version, wave: one.wave + 1, waves: one.waves };
    });
  }

  stop(name: string, by: string): Promise<WavesView> {
    return this.#mutex.run(async () => {
      const { version, wave, waves } = await this.#named(name);
      const stopped = `${by} stopped it.`;
      // Several can be under way for different spokes, as a mixed fleet's upgrades are.
      for (const { id } of (await this.#unfinished()).filter((one) => one.name === name)) {
        await this.#db.updateTable("deployments").set({ stopped }).where("id", "=", id).execute();
      }
      return { name, version, wave, waves, stopped };
    });
  }

  async #named(name: string): Promise<Deployment> {
    const all = (await this.#unfinished()).filter((other) => other.name === name);
    const one = all.findLast(({ stopped }) => stopped !== null) ?? all.at(-1);
    if (one) return one;
    throw new Fault("not_found", "no_waves", `${name} has no wave that is still to go.`, "See `hubward orders`.");
  }

  /** Those that some spoke is still queued for. A later order under the name may have overtaken the rest. */
  async #unfinished(): Promise<Deployment[]> {
    const all = await this.#db
      .selectFrom("deployments")
      .select(["id", "name", "version", "kind", "labels", "spokes", "files", "created_at", "created_by"])
      .select(["listed", "wave", "waves", "watch_ms", "stopped"])
      .where("listed", "=", 1)
      .whereRef("wave", "<", "waves")
      .orderBy("id")
      .execute();
    if (all.length === 0) return [];
    const targets = await Targets.read(this.#db);
    const aimed = (await ownSpokes(this.node)).flatMap((spoke) => [...targets.of(spoke, true).values()]);
    const awaited = new Set(aimed.filter(({ isQueued }) => isQueued).map(({ id }) => id));
    return all.filter(({ id }) => awaited.has(id));
  }

  async #follow(one: Deployment): Promise<void> {
    const { id, name, version, wave, watch_ms } = one;
    // Before the health, or a contact could count without the failure that it told of.
    const seenAt = new Map((await ownSpokes(this.node)).map((spoke) => [spoke.id, spoke.lastSeenAt ?? 0]));
    const all = await this.survey();
    const health = new Map(all.map((spoke) => [spoke.spoke_id, spoke]));
    const states = new Map((await rollouts(this.node, name)).map((rollout) => [rollout.spoke, rollout]));
    const targets = await Targets.read(this.#db);
    const gone = this.#db.selectFrom("aims").selectAll().where("deployment", "=", id).where("wave", "<=", wave);
    let isPassed = true;
    for (const { spoke_id, ailments, taken_at } of await gone.where("ailments", "is not", null).execute()) {
      const spoke = health.get(spoke_id);
      const { state = "removed", error } = states.get(spoke_id) ?? {};
      const isAimed = spoke?.enabled && targets.of({ id: spoke_id, labels: spoke.labels }).get(name)?.id === id;
      if (!isAimed || state === "unable") continue;
      const known: string[] = JSON.parse(ailments ?? "[]");
      const [, ailment] = ailmentsOf(spoke).find(([key]) => !known.includes(key)) ?? [];
      const isTaken = state === "applied" || state === "removed";
      const trouble =
        !isTaken && state !== "waiting"
          ? `${state === "reverted" ? "undid" : "refused"} it: ${error ?? state}`
          : undefined;
      if (trouble || ailment) {
        const stopped = `${spoke_id} ${trouble ?? `has turned unhealthy: ${ailment}`}`;
        this.node.log.warn({ name, version, stopped }, "a rollout has stopped");
        await this.#db
          .updateTable("deployments")
          .set({ stopped })
          .where("id", "=", id)
          .where("wave", "=", wave)
          .execute();
        return;
      }
      const seen = seenAt.get(spoke_id) ?? 0;
      if (isTaken && taken_at === null) {
        const aim = this.#db.updateTable("aims").where("deployment", "=", id).where("spoke_id", "=", spoke_id);
        await aim.set({ taken_at: seen }).execute();
      }
      // Time alone proves nothing: a spoke that the order has silenced looks well for a day.
      isPassed &&= isTaken && spoke.unseen_entries === 0 && seen >= (taken_at ?? seen) + watch_ms;
    }
    if (isPassed) await this.#open(one, all);
  }

  async #open({ id, kind, spokes, wave, waves }: Deployment, all: SpokeHealth[], forgives = false): Promise<void> {
    // Once all have it, a spoke that joins later gets it too.
    const listed = Number(wave + 1 < waves || isErrand(kind) || spokes !== null);
    await this.#db.transaction().execute(async (trx) => {
      const opening = trx.updateTable("deployments").set({ wave: wave + 1, stopped: null, listed });
      // Another replica may have been first.
      if ((await opening.where("id", "=", id).where("wave", "=", wave).executeTakeFirst()).numUpdatedRows === 0n)
        return;
      if (!listed) return void (await trx.deleteFrom("aims").where("deployment", "=", id).execute());
      const aims = trx.updateTable("aims").where("deployment", "=", id);
      if (forgives) await aims.set({ ailments: null }).execute();
      for (const spoke of all) {
        const ailments = JSON.stringify(ailmentsOf(spoke).map(([key]) => key));
        await aims
          .set({ ailments })
          .where("spoke_id", "=", spoke.spoke_id)
          .where("wave", "=", wave + 1)
          .execute();
      }
    });
  }
}
