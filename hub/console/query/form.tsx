import type { FC } from "hono/jsx";
import type { SchemaTable } from "../chart/shape.js";
import { Form, Hidden } from "../layout.js";
import { link, type Page } from "../visit.js";

export const viewsRoute = "/api/v1/views";
const downloads = { csv: "CSV", parquet: "Parquet", ndjson: "NDJSON" };

interface Props {
  c: Page;
  sql: string;
  /** What was sent, or what the address holds. */
  fields: Record<string, string | undefined>;
  tables: SchemaTable[];
}

export const QueryForm: FC<Props> = ({ c, sql, fields, tables }) => (
  <Form c={c} action={link("/query")} id="query" class="card" data-repeatable>
    <Hidden fields={{ view: fields.view ?? "", from: fields.from ?? "", to: fields.to ?? "" }} />
    <textarea
      name="sql"
      aria-label="SQL"
      rows={7}
      spellcheck={false}
      autocapitalize="off"
      autocomplete="off"
      required
      autofocus
      data-draft={`query ${c.var.hub} ${c.var.caller.name}`}
      data-tables={JSON.stringify(tables)}
      data-sample={fields.sql === undefined ? "" : undefined}
    >
      {/* HTML drops a line break that comes first. */}
      {`\n${sql}`}
    </textarea>
    <footer class="row">
      <button type="submit" class="primary">
        Run
      </button>
      <kbd>Ctrl Enter</kbd>
      <span class="row push downloads">
        Download
        {Object.entries(downloads).map(([format, label]) => (
          <button type="submit" name="format" value={format} formaction={link("/query/download")}>
            {label}
          </button>
        ))}
      </span>
      <input type="hidden" name="guard" value="off" />
      <label class="tick guard">
        <input type="checkbox" name="guard" value="on" checked={fields.guard !== "off"} />
        <span>
          Safe for spreadsheets: in CSV, put <code>'</code> before text that starts with <code>= + - @</code>
        </span>
      </label>
    </footer>
    {c.var.client.may("POST", viewsRoute) && (
      <details class="save" open={!!fields.name}>
        <summary>Save as a view</summary>
        <div class="row">
          <input name="name" aria-label="Name of the view" placeholder="reports.hot" value={fields.name} />
          <button type="submit" name="save" value="new">
            Save
          </button>
        </div>
      </details>
    )}
  </Form>
);
