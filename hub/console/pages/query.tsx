import type { Child, FC } from "hono/jsx";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { Card, Notice } from "../../../src/platform/web/parts.js";
import { fold } from "../../../src/sql/quote.js";
import type { ShownView } from "../../query/views/module.js";
import { schemaRoute } from "../chart/routes.js";
import type { Schema, SchemaTable } from "../chart/shape.js";
import { chartFor } from "../chart/view.js";
import { assets, Layout } from "../layout.js";
import { done } from "../outcome.js";
import { queryAddress } from "../query/address.js";
import { ask, describeView } from "../query/answer.js";
import { download } from "../query/download.js";
import { QueryForm, viewsRoute } from "../query/form.js";
import { Failure, Result, Rows, wantsOnlyResult } from "../query/result.js";
import { ColumnList, Indexing, sampleOf, Tables } from "../query/tables.js";
import { type ConsoleApp, link, type Page, queryOf } from "../visit.js";

type Fields = Record<string, string | undefined> & { sql: string };

const viewName = z.object({ database: z.string().min(1).max(300), name: z.string().min(1).max(300) });

async function queryPage(c: Page, fields: Partial<Fields>, result?: Child): Promise<Response> {
  if (wantsOnlyResult(c)) return c.html(<Result>{result}</Result>);
  const schema = await c.var.client.get<Schema>(schemaRoute);
  const { tables } = schema;
  const first = tables.find(({ kind }) => kind === "table");
  const sql = fields.sql ?? (first ? sampleOf(first) : "FROM hubward.spokes");
  return c.html(
    <Layout c={c} title="Query" section="Query">
      <h1>Query</h1>
      <div class="workbench">
        <div class="stack">
          <QueryForm c={c} sql={sql} fields={fields} tables={tables} />
          <Result>{result}</Result>
        </div>
        <div class="stack" id="aside">
          <Indexing schema={schema} />
          <Tables tables={tables} />
        </div>
      </div>
      <script type="module" src={assets.url("query.js")} />
    </Layout>,
  );
}

const Views: FC<{ current: string }> = ({ current }) => (
  <div class="segments">
    {Object.entries({ table: "Table", chart: "Chart" }).map(([name, label]) => (
      <button
        type="submit"
        form="query"
        id={`as-${name}`}
        name="view"
        value={name}
        aria-pressed={`${name === current}`}
      >
        {label}
      </button>
    ))}
  </div>
);

async function run(c: Page, { sql, view, from, to }: Fields): Promise<Response | Child> {
  if (view === "chart") {
    const back = queryAddress({ sql, view, from, to }) ?? link("/query");
    return chartFor(c, { sql, from, to }, back, <Views current="chart" />);
  }
  const startedAt = performance.now();
  const answer = await ask(c.var.client, sql);
  return <Rows answer={answer} ms={performance.now() - startedAt} aside={<Views current="table" />} />;
}

async function saveView(c: Page, { sql, name = "", save, replace }: Fields): Promise<Response | Child> {
  const { client } = c.var;
  try {
    // The button names the view that it replaces, so typing another name cannot change what it does.
    const saved = await client.call<ShownView>("POST", viewsRoute, {
      name: replace ?? name.trim(),
      sql,
      replace: !save,
    });
    return done(c, queryAddress({ sql }) ?? link("/query"), `Saved as the view ${saved.name}.`);
  } catch (error) {
    if (Fault.from(error).code !== "view_exists") throw error;
    const { views } = await client.get<{ views: ShownView[] }>(viewsRoute);
    const old = views.find((one) => [name.trim(), `main.${name.trim()}`].map(fold).includes(fold(one.name)));
    c.status(409);
    const remedy = "Replacing it changes the answers of all who read it.";
    return (
      <>
        <Notice tone="warn" message={Fault.from(error).message} remedy={remedy} urgent>
          <button type="submit" form="query" name="replace" value={name.trim()} class="danger">
            Replace it
          </button>
        </Notice>
        <Card title="Its query now">
          <pre class="pad sql">{old?.sql}</pre>
        </Card>
      </>
    );
  }
}

async function respond(c: Page, work: (c: Page, fields: Fields) => Promise<Response | Child>): Promise<Response> {
  // A browser sends each line break as CRLF, also one inside a string.
  const fields: Fields = { ...c.var.form, sql: (c.var.form.sql ?? "").replaceAll("\r\n", "\n") };
  try {
    const result = await work(c, fields);
    return result instanceof Response ? result : await queryPage(c, fields, result);
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    c.status(error.status);
    return queryPage(c, fields, <Failure fault={error} sql={fields.sql} />);
  }
}

export function addQueryPage(app: ConsoleApp): void {
  // A link only fills the editor. Running a query takes the visitor's own click.
  app.get("/query", (c) => {
    const { sql, view, from, to } = c.req.query();
    return queryPage(c, { sql, view, from, to });
  });
  const columnsOf = (c: Page): Promise<SchemaTable["columns"]> => describeView(c.var.client, queryOf(c, viewName));
  app.get("/query/columns", async (c) => c.json(await columnsOf(c)));
  app.get("/query/column-list", async (c) =>
    c.html(
      <Result>
        <ColumnList columns={await columnsOf(c)} />
      </Result>,
    ),
  );
  app.post("/query", (c) => respond(c, c.var.form.save || c.var.form.replace ? saveView : run));
  app.post("/query/download", (c) => respond(c, (_, { sql }) => download(c, sql)));
}
