import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { hubId, plainText } from "../../../protocol/names.js";

/** What a token is limited to. A list that is left out sets no limit. */
export const scope = z.strictObject({
  databases: z.array(plainText(255)).min(1).max(1000).optional(),
  spokes: z.array(hubId).min(1).max(10_000).optional(),
  /** A caller's `spokes` are narrowed to those that have all of these now, so only `Tokens` looks at them. */
  labels: z
    .record(plainText(64), plainText(256).min(1))
    .refine((labels) => Object.keys(labels).length > 0, "must have at least one label")
    .optional(),
});
export type Scope = z.infer<typeof scope>;

export const isLimited = (limits: Scope = {}): boolean => Boolean(limits.databases || limits.spokes || limits.labels);

const fold = (name: string): string => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

/** Like SQL, this ignores the case of ASCII letters. */
export function allowsDatabase({ databases }: Scope, database: string): boolean {
  return databases?.some((name) => fold(name) === fold(database)) ?? true;
}

export function allowsSpoke({ spokes }: Scope, spoke: string): boolean {
  return spokes?.includes(spoke) ?? true;
}

/** An artifact's database is the first folder of its path. */
export function allowsArtifact(limits: Scope, { spoke_id, path }: { spoke_id: string; path: string }): boolean {
  return allowsSpoke(limits, spoke_id) && allowsDatabase(limits, path.includes("/") ? (path.split("/")[0] ?? "") : "");
}

export function outOfScope(subject: string): Fault {
  const remedy = "Use a token whose scope has it. `hubward tokens list` shows each token's scope.";
  return new Fault("forbidden", "out_of_scope", `${subject} is outside this token's scope.`, remedy);
}
