import { badSql } from "../faults.js";
import { fold } from "../quote.js";
import type { Reference } from "./analyze.js";

export const systemDatabase = "hubward";

/** The uses of each table, by the way that its name is spelled. */
export function byName(references: Reference[], defaultDatabase?: string): [Reference, ...Reference[]][] {
  const named = new Map<string, [Reference, ...Reference[]]>();
  for (const reference of references) {
    const { database, name, isInView } = reference;
    if (defaultDatabase !== undefined && !isInView && fold(database ?? systemDatabase) !== systemDatabase)
      throw badSql(`With x-arc-database set, write ${name}, not ${database}.${name}.`);
    const key = JSON.stringify([fold(database ?? "main"), fold(name)]);
    if (!named.get(key)?.push(reference)) named.set(key, [reference]);
  }
  return [...named.values()];
}

/** Unset if any of a table's uses can reach a column without naming it. */
export const namesUsed = (uses: Reference[]): string[] | undefined =>
  uses.every(({ names }) => names) ? [...new Set(uses.flatMap(({ names = [] }) => names))] : undefined;
