import type { Node } from "../platform/module.js";
import type { Check } from "../platform/service.js";

export interface Examination {
  ok: boolean;
  checks: Check[];
}

/** The machine, and then all that the node's services depend on. */
export async function examine(node: Node): Promise<Examination> {
  const { checkMachine, failure } = await import("./checks/machine.js");
  const asked = node.services.map((service) => service.doctor?.().catch((error: unknown) => [failure("node", error)]));
  const found = await Promise.all(asked);
  const checks = [...checkMachine(node.dir, node.system, node.settings), ...found.flatMap((part) => part ?? [])];
  return { ok: checks.every((check) => check.ok), checks };
}

export const checkLines = ({ ok, note, subject, message, remedy }: Check): string[] => [
  `${ok ? (note ? "note" : "ok  ") : "FAIL"}  ${subject}: ${message}`,
  ...(remedy?.split("\n").map((line) => `      ${line}`) ?? []),
];
