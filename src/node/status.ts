import type { BaseNode } from "../platform/module.js";
import { printable } from "../platform/text/format.js";

/** Every service's part of `status`, with the node's problems first. */
export async function statusOf(node: BaseNode): Promise<{ fields: Record<string, unknown>; lines: string[] }> {
  const fields: Record<string, unknown> = { role: node.role, id: node.id, serving: node.url ?? null };
  const lines = [`${node.role} ${node.id}, ${node.url ? `serving on ${node.url}` : "daemon not running"}`];
  for (const service of node.services) {
    const part = await service.status?.();
    Object.assign(fields, part?.fields);
    lines.push(...(part?.lines ?? []));
  }
  const problems: string[] = [];
  for (const service of node.services) problems.push(...((await service.vitals?.())?.problems ?? []));
  lines.splice(1, 0, ...problems.map((problem) => printable(`PROBLEM  ${problem}`)));
  return { fields: { ...fields, healthy: problems.length === 0, problems }, lines };
}
