// Why a spoke's declared artifacts have not come.
import type { Hold, HoldReason } from "../../../protocol/declaration.js";
import { tableOf } from "../../../protocol/names.js";
import { bearsOn } from "../../../src/platform/holds.js";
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
  return waitTexts(holds.filter(({ table_key }) => ["", fold(table)].includes(table_key)))[0];
}

/** Those of some holds that are about declared artifacts, in words. */
export function waitTexts(holds: { reason: string; name?: string | null }[]): string[] {
  const texts = waitReasons.flatMap((reason) =>
    holds.filter((hold) => hold.reason === reason).map(({ name = null }) => waits[reason](name)),
  );
  return [...new Set(texts)];
}

/** Why the artifact on a path waits. A spoke gives its reasons by table, so there may be several. */
export function whyPathWaits(holds: Hold[], path: string): string | undefined {
  const table = tableOf(path);
  const own = holds.filter((hold) => (table === null ? !hold.tables?.length : bearsOn(hold, [table])));
  return waitTexts(own).join(", or ") || undefined;
}
