import type { Scope } from "../../../src/platform/auth/scope.js";
import type { Bounds } from "../../../src/sql/statement/filter-of.js";
import type { Wanted } from "../../tables/catalog/queue.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";

export interface SystemTable {
  /** DuckDB types. A TIMESTAMPTZ is given in Unix milliseconds. */
  columns: Record<string, string>;
  /** The rows that `scope` may see, a page at a time. It may leave out those that are not within `bounds`. */
  pages(db: CatalogDb, scope: Scope, bounds: Bounds, now: number): AsyncIterable<object[]>;
  /** The tables whose files its rows tell of, and which must therefore be indexed first. */
  describes?(bounds: Bounds): Wanted;
}

export const text = "VARCHAR";
export const count = "BIGINT";
export const time = "TIMESTAMPTZ";

/** The spokes and paths that bounds on `artifact`, `spoke` and `path` leave. */
export function placesIn({ artifact, spoke, path }: Bounds): { spokes?: string[]; paths?: string[] } {
  const names = artifact?.is?.map((name) => name.split("/"));
  return {
    spokes: names?.map(([id = ""]) => id) ?? spoke?.is,
    paths: names?.map((parts) => parts.slice(1).join("/")) ?? path?.is,
  };
}
