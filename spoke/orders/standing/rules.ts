import { sha256 } from "../../../protocol/crypto.js";
import { parseRules } from "../../../src/delivery/priorities.js";
import type { SpokeNode } from "../../node.js";
import type { Standing } from "../kind.js";

export const rulesOrders = (node: SpokeNode): Standing => ({
  kind: "rules",
  prepare: async ({ name, text }) => ({ text, digest: sha256(JSON.stringify(parseRules(name, text))) }),
  record: (trx, all) =>
    node.prioritize(
      trx,
      all.flatMap(({ name, text }) => parseRules(name, text)),
    ),
});
