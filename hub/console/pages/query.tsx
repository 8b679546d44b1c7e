import type { Child, FC } from "hono/jsx";
import { isLosslessNumber } from "lossless-json";
import { Fault } from "../../../protocol/fault.js";
import type { Client } from "../../../src/platform/http/client.js";
import { formatCount } from "../../../src/platform/text/format.js";
import { Card, Empty, Notice } from "../../../src/platform/web/parts.js";
import { identifier } from "../../../src/sql/quote.js";
import { Form, Layout } from "../layout.js";
import type { Answer } from "../query/answer.js";
import { ask, cellText } from "../query/answer.js";
import { seriesOf } from "../query/series.js";
import type { ConsoleApp, Page } from "../visit.js";
import { link } from "../visit.js";

const shownRows = 500;
const downloads = { csv: "CSV", parquet: "Parquet", ndjson: "NDJSON" };

type Tables = Map<string, { name: string; type: string }[]>;

const quoted = (name: string): string => (/^[a-z_][a-z0-9_]*$/.test(name) ? name : identifier(name));
const sampleOf = (table: string): string =>
  `SELECT *\nFROM ${table.replace(/^([^.]*)\.(.*)$/s, (_, ...parts) => parts.slice(0, 2).map(quoted).join("."))}\nLIMIT 100`;

async function tablesOf(client: Client): Promise<Tables> {
  const { rows } = await ask(client, "SELECT table_name, name, type FROM hubward.columns ORDER BY table_name, id");
  const tables: Tables = new Map();
  for (const [table = "", name = "", type = ""] of rows.map((row) => row.map(cellText))) {
    tables.set(table, [...(tables.get(table) ?? []), { name, type }]);
  }
  return tables;
}

const Schema: FC<{ tables: Tables }> = ({ tables }) => (
  <Card title="Tables">
    {tables.size === 0 && (
      <Empty title="None yet" hint="Parquet that arrives under `database/table/` becomes a table." />
    )}
    {[...tables].map(([table, columns]) => (
      <details class="table" open={tables.size <= 3}>
        <summary>{table}</summary>
        <ul>
          {[{ name: "_spoke", type: "VARCHAR" }, ...columns].map(({ name, type }) => (
            <li>
              <button type="button" class="quiet" data-insert={quoted(name)}>
                {name}
              </button>
              <small>{type.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ").toLowerCase()}</small>
            </li>
          ))}
        </ul>
        <a href={link("/query", { sql: sampleOf(table) })}>Start a query</a>
      </details>
    ))}
    <footer>
      The hub's own records are tables too, such as <code>hubward.gaps</code>.
    </footer>
  </Card>
);

const Rows: FC<{ answer: Answer }> = ({ answer: { columns, rows } }) => {
  const isNumber = columns.map((_, at) => rows.some((row) => isLosslessNumber(row[at])));
  return (
    <div class="scroll results" tabindex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((name, at) => (
              <th scope="col" class={isNumber[at] ? "number" : undefined}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shownRows).map((row) => (
            <tr>
              {row.map((cell, at) => (
                <td class={isNumber[at] ? "number" : undefined}>
                  {cell === null ? <i class="muted">null</i> : cellText(cell)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
};

const Chart: FC<{ answer: Answer }> = ({ answer }) => {
  const series = seriesOf(answer);
  if (!series)
    return (
      <Empty
        title="Nothing to chart"
        hint="A chart needs a column of times and one of numbers. Columns of text split it into lines."
      />
    );
  return (
    <div class="pad">
      <div
        id="chart"
        data-series={JSON.stringify(series)}
        role="img"
        aria-label={`A chart over time of ${series.labels.join(", ")}`}
      />
      <small>{["Times are in UTC. Drag to zoom.", ...series.notes].join(" ")}</small>
    </div>
  );
};

const Result: FC<{ answer: Answer; view: string }> = ({ answer, view }) => {
  const { rows, isCut, completeness, ms } = answer;
  const shown = view === "chart" ? rows.length : Math.min(rows.length, shownRows);
  const count = `${isCut ? "Over " : ""}${formatCount(rows.length)} ${rows.length === 1 ? "row" : "rows"}`;
  const views = (
    <div class="segments">
      {["table", "chart"].map((name) => (
        <button type="submit" form="query" name="view" value={name} aria-pressed={name === view ? "true" : "false"}>
          {name === "table" ? "Table" : "Chart"}
        </button>
      ))}
    </div>
  );
  return (
    <>
      {completeness.notices.length > 0 && (
        <Notice tone={completeness.complete ? "good" : "warn"} message={completeness.notices.join("\n")} />
      )}
      <Card
        title={
          <>
            {count} <span class="muted">in {formatCount(Math.ceil(ms))} ms</span>
          </>
        }
        aside={rows.length > 0 && views}
      >
        {rows.length === 0 ? (
          <Empty title="No rows" hint="The query ran, and nothing matched." />
        ) : view === "chart" ? (
          <Chart answer={answer} />
        ) : (
          <Rows answer={answer} />
        )}
        {(isCut || shown < rows.length) && (
          <footer>The first {formatCount(shown)} are shown. A download has them all.</footer>
        )}
      </Card>
    </>
  );
};

async function queryPage(c: Page, given: string | undefined, view: string, result: Child): Promise<Response> {
  const tables = await tablesOf(c.var.client);
  const [first] = tables.keys();
  return c.html(
    <Layout c={c} title="Query" section="Query">
      <h1>Query</h1>
      <div class="workbench">
        <div class="stack">
          <Form c={c} action={link("/query")} id="query" class="card" data-repeatable>
            <input type="hidden" name="last_view" value={view} />
            <textarea
              name="sql"
              aria-label="SQL"
              rows={7}
              spellcheck={false}
              autocapitalize="off"
              required
              autofocus={!result}
            >
              {given ?? (first ? sampleOf(first) : "FROM hubward.spokes")}
            </textarea>
            <footer class="row">
              <button type="submit" class="primary">
                Run
              </button>
              <kbd>Ctrl Enter</kbd>
              <span class="push">Download</span>
              {Object.entries(downloads).map(([format, label]) => (
                <button type="submit" name="format" value={format} formaction={link("/query/download")}>
                  {label}
                </button>
              ))}
            </footer>
          </Form>
          {result}
        </div>
        <Schema tables={tables} />
      </div>
    </Layout>,
  );
}

export function addQueryPage(app: ConsoleApp): void {
  const failed = (c: Page, error: unknown): Promise<Response> => {
    const { message, remedy, status } = Fault.from(error);
    c.status(status);
    return queryPage(c, c.var.form.sql, "table", <Notice tone="bad" message={message} remedy={remedy} urgent />);
  };

  // A link only fills the editor. Running a query takes the visitor's own click.
  app.get("/query", (c) => queryPage(c, c.req.query("sql"), "table", undefined));
  app.post("/query", (c) => {
    const { sql = "", last_view = "table", view = last_view } = c.var.form;
    return ask(c.var.client, sql).then(
      (answer) => queryPage(c, sql, view, <Result answer={answer} view={view} />),
      (error) => failed(c, error),
    );
  });
  app.post("/query/download", async (c) => {
    const { sql = "", format = "csv" } = c.var.form;
    try {
      const { body, headers } = await c.var.client.fetch("POST", "/api/v1/query", {
        sql,
        format,
        spreadsheet: format === "csv",
      });
      const name = `query${headers.get("hubward-complete") === "true" ? "" : "-incomplete"}.${format}`;
      c.header("content-disposition", `attachment; filename="${name}"`);
      return c.newResponse(body, 200, { "content-type": headers.get("content-type") ?? "" });
    } catch (error) {
      return failed(c, error);
    }
  });
}
