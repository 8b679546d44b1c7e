import { Fault } from "../../protocol/fault.js";
import { allowsDatabase, allowsSpoke, outOfScope, type Scope } from "../../src/platform/auth/scope.js";
import { currentSuffix, isChangeLog, selectCurrent } from "../../src/sql/files/change-log.js";
import { Columns } from "../../src/sql/files/columns.js";
import { keepApart } from "../../src/sql/files/fields.js";
import { type Filter, forTimeOf } from "../../src/sql/files/filter.js";
import type { ScannedFile, Values } from "../../src/sql/files/scan.js";
import { asColumns, inSpans, type Span, selectRows, unitsOf, type View } from "../../src/sql/files/views.js";
import { fold, identifier, literal, textList } from "../../src/sql/quote.js";
import type { Reference } from "../../src/sql/statement/analyze.js";
import { byName, namesUsed } from "../../src/sql/statement/references.js";
import { isHolder } from "../records/holdings.js";
import { type CatalogFile, hasFiles } from "../tables/catalog/files.js";
import { partitionMark } from "../tables/catalog/partitions.js";
import { columnsOf, findTable, listTables, type Table, tableKey, tableName } from "../tables/catalog/tables.js";
import type { Engine } from "../tables/engine.js";
import { spokesOf, type TableRead } from "./completeness/shape.js";
import type { SpokeColumns } from "./derived/spoke-columns.js";
import { readableFiles } from "./table-scan.js";
import { typeWarnings } from "./warnings.js";

export interface Window {
  table: number;
  spans: Span[];
}

interface Scan {
  columns: Columns;
  files: ScannedFile[];
  /** Set where the files also have rows that the caller may not see: the column that says whose each is. */
  spokeColumn?: string;
}

/** Turns the names in one query into views over the files that its caller may see. Use it on a current catalog. */
export class Resolver {
  readonly views: View[] = [];
  readonly reads: TableRead[] = [];
  /** By local path. */
  readonly files = new Map<string, CatalogFile>();

  constructor(
    private readonly engine: Engine,
    private readonly scope: Scope,
    private readonly spokeColumns: SpokeColumns,
    private readonly window?: Window,
  ) {}

  async resolve(references: Reference[], defaultDatabase?: string): Promise<void> {
    for (const all of byName(references, defaultDatabase)) {
      const [{ database, name }] = all;
      const select = await this.#select(database ?? defaultDatabase, name, all);
      const table = await findTable(this.engine.db, database ?? defaultDatabase ?? "", name);
      const columns = table ? await columnsOf(this.engine.db, table.id) : [];
      this.views.push({ database: database ?? "main", name, select, units: unitsOf(columns) });
    }
  }

  async #select(database: string | undefined, name: string, uses: Reference[]): Promise<string> {
    const { engine, scope } = this;
    const filters = uses.map(({ filter }) => filter);
    if (database === undefined) throw await this.#unknown(name, name);
    const allowed = allowsDatabase(scope, database);
    const table = allowed && (await findTable(engine.db, database, name));
    if (table && table.id === this.window?.table) {
      const { columns, files } = await this.#scan(table, this.window.spans);
      return `FROM (${selectRows(columns, files)}) WHERE ${inSpans(this.window.spans)}`;
    }
    const current = allowed && !table && (await this.#selectCurrent(database, name, filters));
    if (current) return current;
    const scan = table && (await this.#scan(table, filters, uses));
    const select = scan ? this.#rowsOf(scan, namesUsed(uses)) : await this.#selectSpoke(database, name, filters);
    if (select) return select;
    if (!allowed) throw outOfScope(`${database}.${name}`);
    this.reads.push({ table: `${database}.${name}`, filters: this.#inScope(filters), unreadable: [], warnings: [] });
    throw await this.#unknown(`${database}.${name}`, name);
  }

  #inScope(filters: Filter[]): Filter[] {
    const { scope } = this;
    return filters.map((filter) => ({
      ...filter,
      spokes: filter.spokes?.filter((spoke) => allowsSpoke(scope, spoke)) ?? scope.spokes,
    }));
  }

  #rowsOf({ columns, files, spokeColumn }: Scan, names?: string[]): string {
    if (spokeColumn === undefined) return selectRows(columns, files, names);
    const rows = selectRows(columns, files, names && [...names, spokeColumn]);
    const isRolledUp = `_spoke = ${literal(this.engine.node.id)} AND starts_with(split_part(_artifact, '/', 4), '${partitionMark}')`;
    const whose = `CASE WHEN ${isRolledUp} THEN ${identifier(spokeColumn)}::VARCHAR ELSE _spoke END`;
    // DuckDB moves no condition past an OFFSET. One of the caller's could show another's row in an error.
    return `FROM (${rows}) WHERE list_contains(${textList(this.scope.spokes ?? [])}, ${whose}) OFFSET 0`;
  }

  /** The column that says whose each derived row is, if this query needs one. It throws if a scope cannot do without. */
  async #spokeColumnOf(table: Table, columns: Columns, uses: Reference[]): Promise<string | undefined> {
    const { engine, scope, spokeColumns } = this;
    const [name, hub] = [tableName(table), engine.node.id];
    if (!spokeColumns.isDerived(name) || !uses.some(({ filter }) => allowsSpoke(filter, hub))) return undefined;
    const isNarrowed = uses.every(({ bounds }) => Object.values(bounds).some((bound) => bound?.is));
    if (allowsSpoke(scope, hub) && !isNarrowed) return undefined;
    const column = await spokeColumns.of(name);
    if (column !== undefined && columns.named(column)) return column;
    if (allowsSpoke(scope, hub) || (await hasFiles(engine.db, table.id, ...(scope.spokes ?? [])))) return undefined;
    const message = `${name} is made from the rows of all spokes, and cannot be limited to this token's.`;
    const remedy = "Read its source. Or have it made by a `rollup` that groups by _spoke and joins no other table.";
    throw new Fault("forbidden", "out_of_scope", message, remedy);
  }

  async #scan(table: Table, wanted: Filter[], uses: Reference[] = []): Promise<Scan> {
    const { db, node } = this.engine;
    const columns = new Columns(await columnsOf(db, table.id));
    const column = await this.#spokeColumnOf(table, columns, uses);
    const isMixed = column !== undefined && !allowsSpoke(this.scope, node.id);
    const asked = uses.map(({ bounds }): Filter => ({ spokes: bounds[column ?? ""]?.is }));
    const origins = column === undefined ? undefined : spokesOf(isMixed ? this.#inScope(asked) : asked);
    const filters = this.#inScope(wanted).map(({ spokes, ...time }) =>
      forTimeOf(columns.named("time")?.type, { ...time, spokes: isMixed ? [...(spokes ?? []), node.id] : spokes }),
    );
    const found = await readableFiles(this.engine, table, filters);
    const { shown, readable, files } = found;
    for (const [at, { local }] of files.entries()) this.files.set(local, readable[at] as CatalogFile);
    this.reads.push({
      table: tableName(table),
      filters,
      origins,
      unreadable: shown.filter((file) => file.problem !== null),
      warnings: await typeWarnings(db, tableName(table), columns, found),
    });
    return { columns, files, spokeColumn: isMixed ? column : undefined };
  }

  /** The rows that a change log's source table has now. Any file may bear on them, whatever its times. */
  async #selectCurrent(database: string, name: string, filters: Filter[]): Promise<string | undefined> {
    const { db } = this.engine;
    const log =
      fold(name).endsWith(currentSuffix) && (await findTable(db, database, name.slice(0, -currentSuffix.length)));
    if (!log || !isChangeLog(await columnsOf(db, log.id))) return undefined;
    const { columns, files } = await this.#scan(
      log,
      filters.map(({ spokes }) => ({ spokes })),
    );
    return selectCurrent(columns.all, selectRows(columns, files));
  }

  /** Arc's `"spoke".database`: every table of that database, for one spoke, united by column name. */
  async #selectSpoke(spoke: string, database: string, filters: Filter[]): Promise<string | undefined> {
    const { db } = this.engine;
    if (!allowsDatabase(this.scope, database)) return undefined;
    const holder = await isHolder(db, spoke);
    const tables = (await listTables(db)).filter((table) => fold(table.database) === fold(database));
    if (!holder || tables.length === 0) return undefined;
    if (!allowsSpoke(this.scope, spoke)) throw outOfScope(`The spoke ${spoke}`);
    const united = new Columns();
    const sources: { rows: string; values: Values[] }[] = [];
    for (const table of tables) {
      const { columns, files } = await this.#scan(
        table,
        filters.map((filter) => ({ ...filter, spokes: [spoke] })),
      );
      if (!(await hasFiles(db, table.id, spoke))) continue;
      const fields = keepApart(columns.all.map((column) => ({ ...column, source: column.id })));
      for (const field of fields) united.absorb(field);
      const filled = fields.filter(({ values }) => values !== "none");
      const values = filled.map((field) => ({ field, sql: `own.${identifier(field.name)}` }));
      sources.push({ rows: selectRows(columns, files), values });
    }
    const selects = sources.map(
      ({ rows, values }) => `SELECT ${[...asColumns(united, values), "_spoke", "_artifact"]} FROM (${rows}) own`,
    );
    return selects.join(" UNION ALL ") || selectRows(united, []);
  }

  async #unknown(spelled: string, name: string): Promise<Fault> {
    const tables = (await listTables(this.engine.db)).filter(({ database }) => allowsDatabase(this.scope, database));
    const alike = tables.find((table) => tableKey(table.database, table.name) === tableKey(table.database, name));
    const remedy = alike
      ? `Did you mean ${tableName(alike)}?`
      : "Name a table as database.table. `SHOW TABLES` lists them. Queries cannot read files.";
    return new Fault("usage", "unknown_table", `There is no table ${spelled}.`, remedy);
  }
}
