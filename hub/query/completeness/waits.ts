// Why a spoke's declared artifacts have not come.
import type { HoldReason } from "../../../protocol/declaration.js";
import { fold } from "../../../src/sql/quote.js";
import type { HoldRow } from "../../identity/holds.js";

/** Why declared artifacts wait, with the most telling first. */
const waits = {
  undeliverable: () => "which its spoke cannot deliver",
  priority: (link) => `held back by the ${link} link's priority`,
  budget: (link) => `held back by the ${link} link's budget`,
  link_window: (link) => `held back until the ${link} link's next time window`,
} satisfies Partial<Record<HoldReason, (name: string | null) => string>>;
export const waitReasons = Object.keys(waits) as (keyof typeof waits)[];

export function whyWaiting(holds: HoldRow[], table: string): string | undefined {
  for (const reason of waitReasons) {
    const hold = holds.find((one) => one.reason === reason && ["", fold(table)].includes(one.table_key));
    if (hold) return waits[reason](hold.name);
  }
  return undefined;
}
