import type { Scope } from "../../../src/platform/auth/scope.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";

export interface SystemTable {
  /** DuckDB types. A TIMESTAMPTZ is given in Unix milliseconds. */
  columns: Record<string, string>;
  /** The rows that `scope` may see, a page at a time. */
  pages(db: CatalogDb, scope: Scope): AsyncIterable<object[]>;
}

export const text = "VARCHAR";
export const count = "BIGINT";
export const time = "TIMESTAMPTZ";
