import { currentSuffix } from "../../src/sql/files/change-log.js";
import { fold } from "../../src/sql/quote.js";
import type { Reference } from "../../src/sql/statement/analyze.js";
import type { Wanted } from "../tables/catalog/queue.js";
import { systemTableOf } from "./provenance/system-tables.js";

/** The tables that a query's names may stand for, and whose new files it must therefore wait for. */
export function wantedTables(references: Reference[], defaultDatabase?: string): Wanted {
  const tests = references.map((reference): Wanted => {
    const system = systemTableOf(reference, defaultDatabase);
    if (system) return system.describes?.(reference.bounds) ?? (() => false);
    const [database, name] = [fold(reference.database ?? defaultDatabase ?? ""), fold(reference.name)];
    const own = `${database}.${name}`;
    // The last is Arc's `"spoke".database`.
    return (table) => table === own || table + currentSuffix === own || table.startsWith(`${name}.`);
  });
  return (table) => tests.some((test) => test(table));
}
