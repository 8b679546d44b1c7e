import { Fault } from "../../../protocol/fault.js";
import type { TableFile } from "../../../src/pipeline/step.js";
import type { Layout } from "../../../src/sql/files/fields.js";
import { ownColumnsIn } from "../../../src/sql/merge/plan.js";
import { selectArtifacts } from "../../tables/catalog/contents.js";
import { withheldProblem } from "../../tables/catalog/erased.js";
import { artifactName } from "../../tables/catalog/files.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { findTable, layoutsOf } from "../../tables/catalog/tables.js";
import type { Engine } from "../../tables/engine.js";
import { refuseView } from "../views/saved.js";

const pageArtifacts = 2000;

/** The files that hold a table's next artifacts, for `read_table`. Each merged file is read once for a page. */
export async function tableFiles({ node, db, catalog }: Engine, name: string, after = "0"): Promise<TableFile[]> {
  await refuseView(db, name);
  const page = await catalog.current(async () => {
    const table = await findTable(db, ...(name.split(".") as [string, string]));
    if (!table) return [];
    return selectArtifacts(db)
      .select("file.layout_id")
      .where("artifact.id", ">", Number(after))
      .where("file.table_id", "=", table.id)
      .where("artifact.state", "=", "held")
      .where("retractions.artifact_id", "is", null)
      .orderBy("artifact.id")
      .limit(pageArtifacts)
      .execute();
  }, onlyTables(name));
  const withheld = page.find(({ problem }) => problem === withheldProblem);
  if (withheld) {
    const message = `${artifactName(withheld)} cannot be read yet: ${withheldProblem}.`;
    throw new Fault("unavailable", "file_withheld", message, "The run is tried again.");
  }
  const merged = page.flatMap((row) => (row.merged_into === null ? [] : (row.layout_id as number)));
  const layouts = await layoutsOf(db, merged);
  const files = new Map<string, TableFile>();
  for (const row of page) {
    const artifact = artifactName(row);
    const location = row.merged_into ?? row.location ?? "";
    const file = files.get(location) ?? {
      file: await node.store.localFile(location),
      cursor: after,
      ...(row.merged_into === null
        ? { artifact, columns: { _spoke: row.spoke_id, _artifact: artifact } }
        : {
            artifact: location,
            only: { column: "_artifact", values: [] },
            without: ownColumnsIn(layouts.get(row.layout_id as number) as Layout),
          }),
    };
    file.only?.values.push(artifact);
    files.set(location, file);
  }
  // Files are not in the artifacts' order, so the cursor moves only with the last.
  return [...files.values()].map((file, at) =>
    at === files.size - 1 ? { ...file, cursor: `${page.at(-1)?.id}` } : file,
  );
}
