import type { Child } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { Card, Empty } from "../../../src/platform/web/parts.js";
import { tableName } from "../../tables/catalog/tables.js";
import { isMeasure, timeColumn } from "../chart/plan.js";
import { schemaRoute } from "../chart/routes.js";
import type { Schema, SchemaTable } from "../chart/shape.js";
import { chartFor } from "../chart/view.js";
import { type Choice, choiceOf, sqlOf, windowOf } from "../explore/choice.js";
import { ChoiceForm, TablePicker } from "../explore/form.js";
import { assets, Layout } from "../layout.js";
import { queryAddress } from "../query/address.js";
import { describeView } from "../query/answer.js";
import { quoted } from "../query/names.js";
import { Failure, Result, wantsOnlyResult } from "../query/result.js";
import { Indexing } from "../query/tables.js";
import { type ConsoleApp, link, type Page } from "../visit.js";

const isDrawable = ({ columns }: SchemaTable): boolean => !!timeColumn(columns) && columns.some(isMeasure);

async function resultOf(c: Page, choice: Choice): Promise<Child> {
  const window = windowOf(choice, c.var.now);
  const sql = sqlOf(choice, window);
  const { pathname, search } = new URL(c.req.url);
  const asked = { sql, from: isoTime(window.from), to: isoTime(window.to) };
  const ordered = `${sql}\nORDER BY ${quoted(choice.time?.name ?? "")}`;
  const editor = queryAddress({ sql: ordered });
  return (
    <>
      {await chartFor(c, asked, pathname + search)}
      <Card title="The SQL behind it" aside={editor && <a href={editor}>Open in the editor</a>}>
        <pre id="sql" class="pad sql">
          {ordered}
        </pre>
      </Card>
    </>
  );
}

function failure(error: unknown): Child {
  if (!(error instanceof Fault)) throw error;
  if (error.code !== "nothing_to_chart") return <Failure fault={error} />;
  return (
    <Card>
      <Empty title={error.message} hint={error.remedy} />
    </Card>
  );
}

/** The address holds the whole view. The page comes at once, and its script then asks the same address for the chart. */
export function addExplorePage(app: ConsoleApp): void {
  app.get("/explore", async (c) => {
    const address = new URL(c.req.url).searchParams;
    const name = address.get("table");
    const schema = await c.var.client.get<Schema>(schemaRoute, { spokes_of: name ?? undefined });
    const tables = schema.tables.filter(({ kind }) => kind !== "system");
    const first = tables.find(isDrawable) ?? tables[0];
    if (!name && first) return c.redirect(link("/explore", { table: tableName(first) }));

    const table = tables.find((one) => tableName(one) === name);
    let [choice, result]: [Choice?, Child?] = [];
    try {
      if (!name) {
        const hint = "Parquet that arrives under `database/table/` becomes a table.";
        throw new Fault("usage", "nothing_to_chart", "No tables yet", hint);
      }
      if (!table) throw new Fault("not_found", "unknown_table", `There is no table ${name}.`, "Choose another.");
      const columns = table.kind === "view" ? await describeView(c.var.client, table) : table.columns;
      choice = choiceOf({ ...table, columns }, address);
      if (wantsOnlyResult(c)) result = await resultOf(c, choice);
    } catch (error) {
      result = failure(error);
    }
    if (wantsOnlyResult(c)) return c.html(<Result>{result}</Result>);
    return c.html(
      <Layout c={c} title={name ? `Explore ${name}` : "Explore"} section="Explore">
        <h1>Explore</h1>
        <Indexing schema={schema} />
        <div class={first && "explorer"}>
          {first && (
            <div class="card pad stack">
              <TablePicker tables={tables} current={table} />
              {choice && <ChoiceForm choice={choice} spokes={schema.spokes} />}
            </div>
          )}
          <Result>{result ?? <noscript>Drawing a chart needs JavaScript.</noscript>}</Result>
        </div>
        {choice && <script type="module" src={assets.url("explore.js")} />}
      </Layout>,
    );
  });
}
