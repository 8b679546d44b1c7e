import { plural } from "../../src/platform/text/format.js";
import type { Columns } from "../../src/sql/files/columns.js";
import type { Layout } from "../../src/sql/files/fields.js";
import { odditiesOf } from "../../src/sql/files/oddities.js";
import { type CatalogFile, fileName, originsOf } from "../tables/catalog/files.js";
import type { CatalogDb } from "../tables/catalog/schema.js";
import { layoutsOf } from "../tables/catalog/tables.js";
import type { TableScan } from "./table-scan.js";

/** One odd file can have thousands of odd columns. */
const mostWarnings = 20;

/** Names the artifacts whose values are not where, or not of the kind, that their own column would suggest. */
export async function typeWarnings(
  db: CatalogDb,
  table: string,
  columns: Columns,
  { readable, files }: TableScan,
): Promise<string[]> {
  const known = new Map<Layout, Set<string>>();
  function findingsIn(layout: Layout): Set<string> {
    const findings = known.get(layout) ?? new Set(layout.fields.flatMap((field) => odditiesOf(columns, field)));
    known.set(layout, findings);
    return findings;
  }
  const found = new Map<string, { first: string; count: number }>();
  function note(layout: Layout, name: string, more: number): void {
    for (const finding of findingsIn(layout)) {
      const { first = name, count = 0 } = found.get(finding) ?? {};
      found.set(finding, { first, count: count + more });
    }
  }
  for (const [at, { layout }] of files.entries()) {
    const file = readable[at] as CatalogFile;
    if (findingsIn(layout).size === 0) continue;
    const origins = file.path === null ? await originsOf(db, file.id) : [{ layout_id: null, first: "", count: 1 }];
    const ids = origins.flatMap(({ layout_id }) => layout_id ?? []);
    const layouts = await layoutsOf(db, ids);
    for (const { layout_id, first, count } of origins) {
      // 0.1.0 did not keep the layouts of the artifacts that it merged.
      if (layout_id === null) note(layout, fileName(file), 1);
      else note(layouts.get(layout_id) as Layout, first, count);
    }
  }
  const warnings = [...found].slice(0, mostWarnings).map(([finding, { first, count }]) => {
    return `${table}: ${finding} ${first}${count > 1 ? ` and ${plural(count - 1, "other file")}` : ""}.`;
  });
  const more = found.size - warnings.length;
  return more > 0 ? [...warnings, `${table}: ${plural(more, "more notice")} about types are not shown.`] : warnings;
}
