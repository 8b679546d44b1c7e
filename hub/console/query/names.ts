import { identifier } from "../../../src/sql/quote.js";

/** The words that DuckDB does not take for a name. A test holds the list to its `duckdb_keywords()`. */
const keywords = new Set(
  `all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check collate
  collation column concurrently constraint create cross default deferrable desc describe distinct do else end except
  false fetch for foreign freeze from full glob group having ilike in initially inner intersect into is isnull join
  lambda lateral leading left like limit natural not notnull null offset on only or order outer overlaps pivot
  pivot_longer pivot_wider placing positional primary qualify references returning right select semi show similar some
  summarize symmetric table tablesample then to trailing true union unique unpack unpivot using variadic verbose when
  where window with`.split(/\s+/),
);

/** A name as one would type it in SQL: in quotes only if it needs them. */
export const quoted = (name: string): string =>
  /^[a-z_]\w*$/i.test(name) && !keywords.has(name.toLowerCase()) ? name : identifier(name);

export const quotedTable = ({ database, name }: { database: string; name: string }): string =>
  `${quoted(database)}.${quoted(name)}`;
