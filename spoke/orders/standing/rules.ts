import { sha256 } from "../../../protocol/crypto.js";
import { type PriorityRules, parseRules } from "../../../src/delivery/priorities.js";
import type { Running, Standing } from "../kind.js";

export const rulesOrders: Standing = {
  kind: "rules",
  prepare: async ({ name, text }) => ({ text, digest: sha256(JSON.stringify(parseRules(name, text))) }),
};

/** By the files' names, so that the order in which they came makes no difference. */
export function rulesIn(running: Running[]): PriorityRules {
  const files = running.filter(({ kind }) => kind === "rules").sort((a, b) => (a.name < b.name ? -1 : 1));
  return files.flatMap(({ name, text }) => parseRules(name, text));
}
