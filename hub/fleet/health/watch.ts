import type { Selectable } from "kysely";
import type { CallQueue } from "../../../src/platform/calls/queue.js";
import type { State } from "../../../src/platform/state/state.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { forgetFuture } from "../../identity/holds.js";
import type { HubNode } from "../../receive/node.js";
import { fleetOf } from "../registry/module.js";
import { alertCalls, alertLine } from "./calls.js";
import { type Condition, silenceAllowed } from "./health.js";
import { updateHistories } from "./history.js";
import { type AlertTables, alertTables } from "./schema.js";
import { type AlertSettings, severities } from "./settings.js";
import { type SpokeHealth, survey } from "./survey.js";

type Alert = Selectable<AlertTables["alerts"]>;

/** A hub that has been down must let its spokes reach it before it calls them silent. */
const graceMs = 15 * 60_000;
const keyOf = (spoke: string, { kind, subject = "" }: Pick<Condition, "kind" | "subject">): string =>
  `${spoke}/${kind}/${subject}`;

/** Looks at the fleet, and queues a call for each condition that has begun or ended. */
export class Watch {
  readonly calls: CallQueue;
  readonly #looking = new Mutex();
  readonly #startedAt: number;

  constructor(
    private readonly node: HubNode,
    private readonly settings: AlertSettings,
  ) {
    this.#startedAt = node.system.clock.now();
    this.calls = alertCalls(node, settings);
  }

  run(signal: AbortSignal): Promise<void> {
    return this.node.loops.repeat({ job: "check the fleet's health", everyMs: this.settings.every }, signal, () =>
      this.look(),
    );
  }

  look(): Promise<void> {
    return this.#looking.run(async () => {
      await forgetFuture(this.node.db, this.node.system.clock.now());
      const spokes = await fleetOf(this.node);
      await updateHistories(this.node, spokes, this.settings);
      if (this.settings.url) await this.#compare(await survey(this.node, this.settings, spokes));
    });
  }

  firing(): Promise<Alert[]> {
    return alertTables(this.node.db).selectFrom("alerts").selectAll().orderBy("since").orderBy("spoke_id").execute();
  }

  async #compare(spokes: SpokeHealth[]): Promise<void> {
    const { node, settings } = this;
    const upMs = node.system.clock.now() - this.#startedAt;
    const ended = new Map((await this.firing()).map((alert) => [keyOf(alert.spoke_id, alert), alert]));
    const begun: [SpokeHealth, Condition][] = [];
    for (const spoke of spokes) {
      for (const condition of spoke.conditions.filter(({ kind }) => settings.kinds.includes(kind))) {
        const isEarly = condition.kind === "silent" && upMs < Math.min(graceMs, silenceAllowed(spoke, settings));
        if (!ended.delete(keyOf(spoke.spoke_id, condition)) && !isEarly) begun.push([spoke, condition]);
      }
    }
    if (begun.length + ended.size === 0) return;
    const byId = new Map(spokes.map((spoke) => [spoke.spoke_id, spoke]));
    await node.db.transaction().execute(async (trx) => {
      for (const alert of ended.values()) await this.#recover(trx, alert, byId.get(alert.spoke_id));
      for (const [spoke, condition] of begun) await this.#fire(trx, spoke, condition);
    });
    this.calls.wake();
  }

  // In both, only the transaction that changes the row queues the call, whoever else is looking.
  async #fire(trx: State, spoke: SpokeHealth, { kind, subject = "", message, remedy }: Condition): Promise<void> {
    const { clock, random } = this.node.system;
    const alert = await alertTables(trx)
      .insertInto("alerts")
      .values({ spoke_id: spoke.spoke_id, kind, subject, id: random(16).toString("hex"), since: clock.now(), message })
      .onConflict((conflict) => conflict.doNothing())
      .returningAll()
      .executeTakeFirst();
    if (alert) await this.#tell(trx, "failure", alert, spoke, { message, remedy });
  }

  async #recover(trx: State, alert: Alert, spoke: SpokeHealth | undefined): Promise<void> {
    const { spoke_id, kind, subject, id } = alert;
    const { numDeletedRows } = await alertTables(trx)
      .deleteFrom("alerts")
      .where((row) => row.and({ spoke_id, kind, subject, id }))
      .executeTakeFirstOrThrow();
    const how = !spoke ? "The spoke was removed" : spoke.enabled ? "Recovered" : "The spoke was disabled";
    if (numDeletedRows > 0)
      await this.#tell(trx, "recovery", alert, spoke, { message: `${how}. It was: ${alert.message}` });
  }

  #tell(trx: State, event: string, alert: Alert, spoke: SpokeHealth | undefined, words: object): Promise<void> {
    const { id, kind, subject, spoke_id, since } = alert;
    this.node.log.info({ spoke: spoke_id, kind, event }, "alert");
    const body = {
      ...{ id: `${id}.${event}`, alert: id, event, kind, severity: severities[kind], node: this.node.id },
      ...{ spoke: spoke_id, labels: spoke?.labels ?? {}, pipeline: subject || undefined, ...words },
      ...{ since: isoTime(since), at: isoTime(this.node.system.clock.now()) },
    };
    return this.calls.enqueue(trx, alertLine.sender, alertLine.target, JSON.stringify(body));
  }
}
