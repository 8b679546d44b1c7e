import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { defineModule } from "../../../src/platform/module.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { sqlText } from "../../../src/sql/answer/routes.js";
import { fold } from "../../../src/sql/quote.js";
import { mainDatabase } from "../../../src/sql/statement/analyze.js";
import { systemDatabase } from "../../../src/sql/statement/references.js";
import type { HubNode } from "../../receive/node.js";
import { findTable, tableName } from "../../tables/catalog/tables.js";
import { type Engine, enginePart } from "../../tables/engine.js";
import { runQuery } from "../run.js";
import { createViews, keyOf, listViews, sourcesOf, type ViewRow, viewsFrom, withViews } from "./saved.js";

export interface ShownView {
  name: string;
  sql: string;
  saved_at: string | null;
}

const route = "/api/v1/views";
const mostViews = 1000;

const viewName = z
  .string()
  .regex(/^([\p{L}\p{N}_][\p{L}\p{N}_-]{0,63}(\.(?=.)|$)){1,2}$/u, "must be a name such as hot or reports.hot");
const addition = z.strictObject({ name: viewName, sql: sqlText, replace: z.boolean().default(false) });

function placeOf(text: string): Pick<ViewRow, "key" | "database" | "name"> {
  const dot = text.indexOf(".");
  const place = { database: dot < 0 ? mainDatabase : text.slice(0, dot), name: text.slice(dot + 1) };
  return { ...place, key: keyOf(place) };
}

const shown = (view: ViewRow): ShownView => ({
  name: tableName(view),
  sql: view.sql,
  saved_at: isoTime(view.saved_at) ?? null,
});

const badView = (message: string, remedy: string): Fault => new Fault("usage", "bad_view", message, remedy);

/** The keys of what a query names. It throws whatever running the query would, short of reading rows. */
async function checkedSources(engine: Engine, sql: string): Promise<string[]> {
  const references = await engine.pool.use((child) =>
    child.call("analyze", { sql }, "").finally(() => child.call("finish")),
  );
  (await runQuery(engine, { sql: `DESCRIBE FROM (\n${sql}\n)`, format: "json" })).cancel();
  return [...new Set(references.map((reference) => keyOf(reference)))];
}

async function add(engine: Engine, { name, replace, ...given }: z.output<typeof addition>): Promise<ShownView> {
  const { db, node } = engine;
  const place = placeOf(name);
  if (fold(place.database) === systemDatabase)
    throw badView(`The database ${systemDatabase} is for system tables.`, "Choose another name.");
  const sql = given.sql.replace(/^[\s;]+/, "").replace(/(?<![\s;])[\s;]+$/, "");
  const sources = await checkedSources(engine, sql);
  const view = { ...place, sql, sources: JSON.stringify(sources), saved_at: Math.floor(node.system.clock.now()) };
  await node.coordination.exclusively("views", async () => {
    const all = await listViews(db);
    const isNew = !all.some(({ key }) => key === view.key);
    if (!isNew && !replace)
      throw new Fault("conflict", "view_exists", `There is a view ${name} already.`, "Add --replace to change it.");
    if (isNew && (await findTable(db, place.database, place.name)))
      throw badView(`There is a table ${name}.`, "Choose another name.");
    if (isNew && all.length >= mostViews) throw badView(`The hub has ${mostViews} views.`, "Remove some.");
    if ((await viewsFrom(db, sources)).has(view.key))
      throw badView(`The view ${name} would read itself.`, "Read the tables behind it.");
    const insert = withViews(db).insertInto("views").values(view);
    await insert.onConflict((conflict) => conflict.column("key").doUpdateSet(view)).execute();
  });
  return shown(view);
}

function remove({ db, node }: Engine, name: string): Promise<ShownView> {
  const { key } = placeOf(name);
  return node.coordination.exclusively("views", async () => {
    const all = await listViews(db);
    const view = all.find((one) => one.key === key);
    if (!view) throw new Fault("not_found", "unknown_view", `There is no view ${name}.`, "See `hubward views list`.");
    const readers = all.filter((other) => sourcesOf(other).includes(key)).map(tableName);
    if (readers.length > 0)
      throw badView(`${name} is read by ${readers.join(", ")}.`, "Remove or replace those first.");
    await withViews(db).deleteFrom("views").where("key", "=", key).execute();
    return shown(view);
  });
}

export const views = defineModule({
  name: "views",
  migrations: [createViews],
  needs: { engine: enginePart },
  open({ api }: HubNode, _settings, { engine }) {
    api.get(route, { summary: "Lists views.", access: "read", scoped: true }, async ({ caller }) => ({
      views: (await listViews(engine.db, caller.scope)).map(shown),
    }));
    api.post(route, { summary: "Saves a query as a view.", access: "admin", body: addition }, ({ body }) =>
      add(engine, body),
    );
    api.route("DELETE", `${route}/:name`, { summary: "Removes a view.", access: "admin" }, ({ param }) =>
      remove(engine, param("name")),
    );
    return {};
  },
});
