import type { FC } from "hono/jsx";
import { Card, Empty, Notice } from "../../../src/platform/web/parts.js";
import { tableName } from "../../tables/catalog/tables.js";
import type { Schema, SchemaTable } from "../chart/shape.js";
import { link } from "../visit.js";
import { quoted, quotedTable } from "./names.js";

export const sampleOf = (table: SchemaTable): string => `SELECT *\nFROM ${quotedTable(table)}\nLIMIT 100`;

export const ColumnList: FC<Pick<SchemaTable, "columns">> = ({ columns }) => (
  <ul>
    {columns.map(({ name, type, unit }) => (
      <li>
        <button type="button" class="quiet" data-insert={quoted(name)}>
          {name}
        </button>
        <small>
          {unit && `${unit} · `}
          {type.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ").toLowerCase()}
        </small>
      </li>
    ))}
  </ul>
);

/** Only a query can tell a view's columns, so the page's script asks for them when the entry is opened. */
const Entry: FC<{ table: SchemaTable; open?: boolean }> = ({ table, open }) => (
  <details class="table" open={open}>
    <summary>
      {tableName(table)} {table.kind === "view" && <span class="muted">view</span>}
    </summary>
    {table.kind === "view" ? (
      <div data-columns={link("/query/column-list", { database: table.database, name: table.name })} />
    ) : (
      <ColumnList columns={table.columns} />
    )}
    <div class="row">
      <a href={link("/query", { sql: sampleOf(table) })} data-start={sampleOf(table)}>
        Start a query
      </a>
      {table.kind !== "system" && <a href={link("/explore", { table: tableName(table) })}>Chart it</a>}
    </div>
  </details>
);

export const Indexing: FC<{ schema: Schema }> = ({ schema }) =>
  schema.indexing ? (
    <Notice
      tone="info"
      message="New files are being indexed."
      remedy="Load this page again for their tables and columns."
    />
  ) : null;

export const Tables: FC<{ tables: SchemaTable[] }> = ({ tables }) => {
  const own = tables.filter(({ kind }) => kind !== "system");
  return (
    <Card title="Tables">
      {own.length === 0 && (
        <Empty title="None yet" hint="Parquet that arrives under `database/table/` becomes a table." />
      )}
      {own.map((table) => (
        <Entry table={table} open={own.length <= 3 && table.kind !== "view"} />
      ))}
      <footer>
        The hub's own records are tables too, such as <code>hubward.gaps</code>.
      </footer>
    </Card>
  );
};
