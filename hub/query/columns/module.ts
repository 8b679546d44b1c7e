import { z } from "zod";
import { withProgress } from "../../../src/platform/http/progress.js";
import { defineModule } from "../../../src/platform/module.js";
import type { Service } from "../../../src/platform/service.js";
import type { HubNode } from "../../receive/node.js";
import { onlyTables } from "../../tables/catalog/queue.js";
import { columnsOf, requireTable, tableName } from "../../tables/catalog/tables.js";
import { type Engine, enginePart } from "../../tables/engine.js";
import { pinType } from "./pin.js";

export interface Listed {
  table: string;
  columns: { name: string; type: string; pinned: boolean; clash_of: string | null }[];
}

const name = z.string().min(1).max(2000);

function open(engine: Engine): Service {
  const { node, db, catalog } = engine;
  node.api.get(
    "/api/v1/columns",
    { summary: "Lists a table's columns, and which are pinned.", access: "read", query: z.object({ table: name }) },
    async ({ query }): Promise<Listed> => {
      await catalog.catchUp(onlyTables(query.table));
      const table = await requireTable(db, query.table);
      const columns = (await columnsOf(db, table.id)).map(({ name, type, pinned, clash_of }) => {
        return { name, type, pinned: pinned === 1, clash_of };
      });
      return { table: tableName(table), columns };
    },
  );

  const body = z.strictObject({ table: name, column: name, type: name, dry_run: z.boolean().default(false) });
  node.api.post("/api/v1/columns", { summary: "Pins a column's type.", access: "admin", body }, ({ c, body }) =>
    withProgress(c, () => pinType(engine, body)),
  );
  return {};
}

export const columnTypes = defineModule({
  name: "columns",
  needs: { engine: enginePart },
  open: (_node: HubNode, _settings, { engine }) => open(engine),
});
