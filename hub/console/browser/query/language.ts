// SQL for the editor: its colours, and completion of the tables and columns that the visitor may read.
import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { keywordCompletionSource, SQLDialect } from "@codemirror/lang-sql";
import { syntaxTree } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import type { SchemaTable } from "../../chart/shape.js";
import { quoted, quotedTable } from "../../query/names.js";

const duckdb = SQLDialect.define({
  keywords: `all and anti as asc asof between by case cast cross cube desc describe distinct else end except exclude
    exists false filter following from full group having ilike in inner intersect interval is join lateral left like
    limit not null nulls offset on or order outer over partition pivot preceding qualify recursive replace right rollup
    rows select semi show summarize then true unbounded union unpivot using values when where window with`.replace(
    /\s+/g,
    " ",
  ),
  types: "bigint blob boolean date decimal double float hugeint integer json timestamp timestamptz uuid varchar",
  doubleDollarQuotedStrings: true,
});

const functions =
  `abs any_value arg_max arg_min avg coalesce count date_trunc epoch first lag last lead max median min now
  quantile_cont round row_number stddev strftime sum time_bucket`
    .split(/\s+/)
    .map((label): Completion => ({ label, detail: "function" }));

const name = String.raw`(?:"(?:[^"]|"")*"|[\p{L}\p{N}_]+)`;
/** What is being typed, and the name before it if a dot is between them. */
const typed = new RegExp(String.raw`(?:(${name})\.)?("[^"]*|[\p{L}\p{N}_]*)$`, "u");
/** A view in `main` may be named without it. */
const mention = new RegExp(
  String.raw`(?:(${name})\.|\b(?:from|join)\s+)(${name})(?![.\p{L}\p{N}_])(?=(?:\s+(?:as\s+)?(${name}))?)`,
  "giu",
);
const plain = (text = ""): string => text.replace(/^"|"$/g, "").replaceAll('""', '"').toLowerCase();

const described = new Map<SchemaTable, Promise<void>>();
const patienceMs = 2000;

/** Only a query can tell a view's columns, so the hub is asked once a text names it. A busy hub is not waited for. */
function describe(view: SchemaTable): Promise<unknown> {
  const ask = async (): Promise<void> => {
    const query = new URLSearchParams({ database: view.database, name: view.name });
    view.columns = await (await fetch(`/console/query/columns?${query}`)).json();
  };
  // A view that cannot be read offers no columns, and running the query says why.
  if (!described.has(view))
    described.set(
      view,
      ask().catch(() => {}),
    );
  return Promise.race([described.get(view), new Promise((resolve) => setTimeout(resolve, patienceMs))]);
}

async function optionsFor(tables: SchemaTable[], sql: string, parent: string | undefined): Promise<Completion[]> {
  const mentioned = [...sql.matchAll(mention)].flatMap(([, database = "main", name, alias]) =>
    tables
      .filter((table) => plain(table.database) === plain(database) && plain(table.name) === plain(name))
      .map((table) => ({ table, names: [plain(name), plain(alias)] })),
  );
  await Promise.all(mentioned.map(({ table }) => table.kind === "view" && describe(table)));
  const columnsOf = (some: SchemaTable[]): Completion[] =>
    some.flatMap(({ columns }) =>
      columns.map(({ name, type, unit }) => ({
        label: name,
        apply: quoted(name),
        detail: unit ?? type.toLowerCase(),
        boost: 2,
      })),
    );
  if (parent !== undefined) {
    const inDatabase = tables.filter(({ database }) => plain(database) === plain(parent));
    return [
      ...inDatabase.map(({ name, kind }) => ({ label: name, apply: quoted(name), detail: kind })),
      ...columnsOf(mentioned.filter(({ names }) => names.includes(plain(parent))).map(({ table }) => table)),
    ];
  }
  // People write the columns before they write FROM.
  const likely =
    mentioned.length > 0 ? mentioned.map(({ table }) => table) : tables.filter(({ kind }) => kind === "table");
  const named = tables.map((table) => ({
    ...{ label: `${table.database}.${table.name}`, apply: quotedTable(table) },
    ...{ detail: table.kind, boost: table.kind === "system" ? -1 : 1 },
  }));
  return [...columnsOf(likely), ...named, ...functions];
}

export function sqlLanguage(tables: SchemaTable[]): Extension {
  async function names({ state, pos, explicit }: CompletionContext): Promise<CompletionResult | null> {
    if (/String|Comment|Number/.test(syntaxTree(state).resolveInner(pos, -1).name)) return null;
    const before = state.sliceDoc(Math.max(state.doc.lineAt(pos).from, pos - 300), pos);
    // Quotes that are closed begin no name.
    const closed = before.replace(/"[^"]*"(?!\.[^\s.]*$)/g, (text) => " ".repeat(text.length));
    const [, parent, word = ""] = typed.exec(closed) ?? [];
    if (!explicit && !word && parent === undefined) return null;
    const options = await optionsFor(tables, state.doc.toString(), parent);
    const to = word.startsWith('"') && state.sliceDoc(pos, pos + 1) === '"' ? pos + 1 : pos;
    if (!word.startsWith('"')) return { from: pos - word.length, options, validFor: /^[\p{L}\p{N}_]*$/u };
    return { from: pos - word.length, to, options: options.map((one) => ({ ...one, label: `"${one.label}"` })) };
  }
  const sources = [names, keywordCompletionSource(duckdb, true)];
  return [duckdb.language, sources.map((autocomplete) => duckdb.language.data.of({ autocomplete }))];
}
