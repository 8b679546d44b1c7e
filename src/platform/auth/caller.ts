import type { Scope } from "./scope.js";

/** The levels that an admin can give. A `spoke` token comes only with a spoke's registration. */
export const grantedLevels = ["read", "write", "admin", "courier"] as const;

export type Level = (typeof grantedLevels)[number] | "spoke";

export interface Caller {
  name: string;
  level: Level | "public";
  /** The spoke that a `spoke` token belongs to. */
  spoke?: string;
  /** Set for a token that is limited to some databases or spokes. */
  scope?: Scope;
}
