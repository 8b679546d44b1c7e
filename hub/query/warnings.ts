import { plural } from "../../src/platform/text/format.js";
import type { Column, Layout } from "../../src/sql/files/columns.js";
import { type CatalogFile, fileName } from "../tables/catalog/files.js";

/** Names the files whose values are not where, or not of the kind, that their own column would suggest. */
export function typeWarnings(
  table: string,
  columns: Column[],
  layouts: Map<number, Layout>,
  files: CatalogFile[],
): string[] {
  const layoutsBy = new Map<string, Set<number | null>>();
  for (const [id, { fields }] of layouts) {
    for (const field of fields.filter(({ values }) => values !== "none")) {
      const { name, type, clash_of } = columns[field.column - 1] as Column;
      const note = (finding: string): unknown => layoutsBy.set(finding, (layoutsBy.get(finding) ?? new Set()).add(id));
      if (field.rounded) note(`${table}: ${name} is rounded, since it is a decimal of over 38 digits in`);
      if (clash_of !== null) {
        note(`${table}: the values of ${clash_of} are in ${name} where their type clashes. They are ${field.type} in`);
      } else if (type === "VARCHAR" && field.type !== "VARCHAR") {
        note(`${table}: ${name} is text because its files differ. It is ${field.type} in`);
      }
    }
  }
  return [...layoutsBy].map(([finding, ids]) => {
    const [first, ...others] = files.filter((file) => ids.has(file.layout_id));
    return `${finding} ${fileName(first as CatalogFile)}${others.length > 0 ? ` and ${plural(others.length, "other file")}` : ""}.`;
  });
}
