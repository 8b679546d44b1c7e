import { plural } from "../../src/platform/text/format.js";
import type { Columns } from "../../src/sql/files/columns.js";
import type { Field, Layout } from "../../src/sql/files/fields.js";
import { type CatalogFile, fileName, originsOf } from "../tables/catalog/files.js";
import type { CatalogDb } from "../tables/catalog/schema.js";
import { layoutsOf } from "../tables/catalog/tables.js";
import type { TableScan } from "./table-scan.js";

/** One odd file can have thousands of odd columns. */
const mostWarnings = 20;

function findingsOf(columns: Columns, field: Field): string[] {
  const { main, beside } = columns.place(field);
  const column = beside ?? main;
  if (!column || field.values === "none") return [];
  const { name, type, clash_of, pinned } = column;
  const findings = field.rounded ? [`${name} is rounded, since it is a decimal of over 38 digits in`] : [];
  const are = `They are ${field.type} in`;
  if (main && beside) findings.push(`any values of ${main.name} that do not fit ${main.type} are in ${name}. ${are}`);
  else if (beside || clash_of !== null)
    findings.push(`the values of ${clash_of ?? field.name} are in ${name} where their type clashes. ${are}`);
  else if (type === "VARCHAR" && field.type !== "VARCHAR" && !pinned)
    findings.push(`${name} is text because its files differ. It is ${field.type} in`);
  return findings;
}

/** Names the artifacts whose values are not where, or not of the kind, that their own column would suggest. */
export async function typeWarnings(
  db: CatalogDb,
  table: string,
  columns: Columns,
  { readable, files }: TableScan,
): Promise<string[]> {
  const known = new Map<Layout, Set<string>>();
  function findingsIn(layout: Layout): Set<string> {
    const findings = known.get(layout) ?? new Set(layout.fields.flatMap((field) => findingsOf(columns, field)));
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
