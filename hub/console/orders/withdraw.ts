import { Fault } from "../../../protocol/fault.js";
import { isErrand, type OrderKind } from "../../../protocol/orders.js";
import { plural } from "../../../src/platform/text/format.js";
import { ordersRoute } from "../../fleet/orders/routes.js";
import type { Rollout } from "../../fleet/orders/status.js";
import { addAction } from "../action.js";
import type { ConsoleApp, Page } from "../visit.js";
import { isOpen, namesOf } from "./states.js";
import { orderLink, rolloutsFor } from "./versions.js";

export const withdrawRoute = `${ordersRoute}/withdraw`;

const effects: Partial<Record<OrderKind, string>> = {
  pipeline: "It stops running there. The rows that it has written stay.",
  rules: "Its priorities no longer count there, so what it held back may be sent.",
  settings: "What it set goes back to what it was without it.",
  file: "The file is deleted from each inbox. A pipeline that reads it will not find it.",
};

/** An errand that is done cannot be taken back. */
export const canWithdraw = (one: Rollout): boolean => (isErrand(one.kind) ? isOpen(one) : one.wanted !== undefined);

async function holders(c: Page, name = "", spoke?: string): Promise<[Rollout, ...Rollout[]]> {
  const own = (await rolloutsFor(c, name)).filter((one) => one.name === name && one.spoke === (spoke ?? one.spoke));
  const [first, ...rest] = own.filter(canWithdraw);
  if (first) return [first, ...rest];
  throw new Fault("conflict", "nothing_to_withdraw", `There is nothing of ${name} to withdraw.`, "Nothing was done.");
}

export function addWithdrawAction(app: ConsoleApp): void {
  addAction(app, "/order/withdraw", {
    needs: ["POST", withdrawRoute],
    section: "Operations",
    back: (_, { name = "" }) => orderLink(name),
    async plan(c, { name, spoke }) {
      const all = await holders(c, name, spoke);
      const { kind } = all[0];
      return {
        title: `Withdraw ${name} from ${spoke ?? plural(all.length, "spoke")}?`,
        warning: effects[kind],
        effects: [
          `This reaches ${namesOf(all)}${all.length > 1 ? ", each" : ""} at its next contact or drive.`,
          isErrand(kind)
            ? "One that has not begun it will not do it. One that has done it meanwhile does not undo it."
            : spoke
              ? "The other spokes keep it."
              : "No spoke that joins later gets it.",
        ],
        button: "Withdraw it",
        basis: `${all.length} ${Math.max(...all.map(({ wanted = 0 }) => wanted))}`,
      };
    },
    async run(c, { name, spoke }) {
      const all = await holders(c, name, spoke);
      const spokes = spoke || isErrand(all[0].kind) ? all.map((one) => one.spoke) : undefined;
      await c.var.client.call("POST", withdrawRoute, { name, labels: {}, spokes });
      return `Withdrew ${name} from ${namesOf(all)}. Each hears of it at its next contact or drive.`;
    },
  });
}
