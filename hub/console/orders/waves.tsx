// A rollout that has waves still to go, and letting them go or holding them back.
import type { FC } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { plural } from "../../../src/platform/text/format.js";
import { Notice } from "../../../src/platform/web/parts.js";
import { ordersRoute } from "../../fleet/orders/routes.js";
import type { Rollout } from "../../fleet/orders/status.js";
import type { WavesView } from "../../fleet/orders/waves.js";
import { type Action, ActionButton, addAction } from "../action.js";
import { type ConsoleApp, link, type Page } from "../visit.js";
import { namesOf } from "./states.js";
import { orderLink, ordersFor } from "./versions.js";

export const WavesNotice: FC<{ c: Page; of: WavesView }> = ({ c, of: { name, version, wave, waves, stopped } }) => (
  <Notice
    tone={stopped ? "warn" : "info"}
    message={`${name} version ${version} ${stopped ? "has stopped after" : "is in"} wave ${wave} of ${waves}`}
    remedy={stopped ?? "The next goes by itself once these spokes have taken it and stayed well."}
  >
    {c.var.client.may("POST", `${ordersRoute}/continue`) && (
      <div class="row">
        <ActionButton to={link("/order/continue")} fields={{ name, version: String(version) }}>
          Continue…
        </ActionButton>
        {!stopped && (
          <ActionButton to={link("/order/stop")} fields={{ name, version: String(version) }}>
            Stop…
          </ActionButton>
        )}
      </div>
    )}
  </Notice>
);

/** The routes act on the newest rollout under a name, so an older one's button is refused. */
async function underWay(c: Page, name = "", version = ""): Promise<WavesView & { queued: Rollout[] }> {
  const { rollouts, waves } = await ordersFor(c, name);
  const view = waves.findLast((one) => one.name === name);
  if (String(view?.version) !== version || !view) {
    const message = `Version ${version} of ${name} ${view ? "has a later one under way" : "has no wave still to go"}.`;
    throw new Fault("conflict", "no_waves", message, "Nothing was done. See the list of orders.");
  }
  return { ...view, queued: rollouts.filter(({ state, wanted }) => state === "queued" && wanted === view.version) };
}

const step = (verb: string): Pick<Action, "needs" | "section" | "back"> => ({
  needs: ["POST", `${ordersRoute}/${verb}`],
  section: "Operations",
  back: (_, { name = "" }) => orderLink(name),
});

export function addWavesActions(app: ConsoleApp): void {
  addAction(app, "/order/continue", {
    ...step("continue"),
    async plan(c, fields) {
      const { name, version, wave, waves, stopped, queued } = await underWay(c, fields.name, fields.version);
      const next = queued.filter((one) => one.wave === wave + 1);
      return {
        title: `Let wave ${wave + 1} of ${name} go?`,
        warning: stopped && `The rollout has stopped: ${stopped}`,
        effects: [
          `Version ${version} goes now to ${plural(next.length, "spoke")}: ${namesOf(next)}.`,
          wave + 1 < waves
            ? "Later waves follow by themselves. What has gone wrong so far no longer holds them back."
            : "This is the last wave.",
        ],
        button: "Let it go",
        basis: JSON.stringify([wave, stopped]),
      };
    },
    async run(c, { name }) {
      const { wave, waves } = await c.var.client.call<WavesView>("POST", `${ordersRoute}/continue`, { name });
      return `Wave ${wave} of ${waves} has gone. Each spoke takes it at its next contact or drive.`;
    },
  });

  addAction(app, "/order/stop", {
    ...step("stop"),
    async plan(c, fields) {
      const { name, version, wave, queued } = await underWay(c, fields.name, fields.version);
      return {
        title: `Stop ${name} after wave ${wave}?`,
        effects: [
          `Version ${version} is held back from ${plural(queued.length, "spoke")}: ${namesOf(queued)}.`,
          "The spokes of the waves that have gone keep it, or still take it. You can continue later.",
        ],
        button: "Stop the rollout",
        basis: String(wave),
      };
    },
    async run(c, { name }) {
      const { wave, waves } = await c.var.client.call<WavesView>("POST", `${ordersRoute}/stop`, { name });
      return `The rollout has stopped after wave ${wave} of ${waves}.`;
    },
  });
}
