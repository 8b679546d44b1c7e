// A spoke's files as the SELECT behind a name.
import { allowsDatabase, allowsSpoke, type Scope } from "../../src/platform/auth/scope.js";
import { Columns } from "../../src/sql/files/columns.js";
import { type allTime, forTimeOf, touches } from "../../src/sql/files/filter.js";
import { odditiesOf } from "../../src/sql/files/oddities.js";
import type { ScannedFile } from "../../src/sql/files/scan.js";
import { selectRows, unitsOf, type View } from "../../src/sql/files/views.js";
import { fold, literal } from "../../src/sql/quote.js";
import type { Reference } from "../../src/sql/statement/analyze.js";
import { namesUsed } from "../../src/sql/statement/references.js";
import type { TableFile } from "./files.js";
import { spanOfTime, type TableRead } from "./gaps.js";
import type { Shapes } from "./shapes.js";

interface Reading {
  spoke: string;
  scope: Scope;
  shapesOf(files: TableFile[]): ReturnType<Shapes["of"]>;
}

const mostWarnings = 20;

/** The columns are those of the files that are read, and of the table's first and last. */
export async function selectTable(
  files: TableFile[],
  uses: Reference[],
  { spoke, scope, shapesOf }: Reading,
): Promise<Pick<View, "select" | "units"> & { read: TableRead }> {
  const asked = allowsSpoke(scope, spoke) ? uses.map(({ filter }) => filter) : [];
  // Until the type of `time` is known, a text with an offset may mean either of its times.
  const isNear = ({ time }: TableFile): boolean => touches(asked, { spoke_id: spoke, ...spanOfTime(time) });
  const here = files.filter(({ local }) => local);
  const near = here.filter((file, at) => at === 0 || at === here.length - 1 || isNear(file));
  const shapes = await shapesOf(near);
  const columns = new Columns();
  const layouts = new Set(shapes.flatMap((shape) => ("layout" in shape ? shape.layout : [])));
  for (const { fields } of layouts) for (const field of fields) columns.absorb(field);

  const filters = asked.map((filter) => forTimeOf(columns.named("time")?.type, filter));
  const isRead = (span: typeof allTime): boolean => touches(filters, { spoke_id: spoke, ...span });
  const table = files[0]?.table ?? "";
  const deleted = files.filter(({ local, time }) => !local && isRead(spanOfTime(time)));
  const read: TableRead = { table, filters, deleted, unreadable: [], warnings: [] };
  const scanned: ScannedFile[] = [];
  for (const [at, shape] of shapes.entries()) {
    const { path, local = "", time } = near[at] as TableFile;
    const artifact = `${spoke}/${path}`;
    if (!isRead(spanOfTime(time))) continue;
    if ("problem" in shape) read.unreadable.push(`${artifact} (${shape.problem})`);
    else if (isRead(shape)) scanned.push({ local, spoke, artifact, layout: shape.layout });
  }
  const odd = new Map<string, string | undefined>();
  for (const { layout, artifact } of scanned.filter(({ layout }) => layouts.delete(layout))) {
    for (const oddity of layout.fields.flatMap((field) => odditiesOf(columns, field))) odd.set(oddity, artifact);
  }
  read.warnings = [...odd].slice(0, mostWarnings).map(([oddity, artifact]) => `${table}: ${oddity} ${artifact}.`);
  return { select: selectRows(columns, scanned, namesUsed(uses)), units: unitsOf(columns.all), read };
}

/** What `SHOW TABLES` reads, with the columns that it has on the hub. */
export function selectListing(files: TableFile[], spoke: string, scope: Scope): string {
  const rows = files.flatMap(({ path, local, rows, time }) => {
    const [database = "", name = ""] = path.split("/");
    const isShown = local && allowsDatabase(scope, database) && allowsSpoke(scope, spoke);
    return isShown ? { key: fold(`${database}/${name}`), database, name, rows, ...time } : [];
  });
  const shape =
    '[{"key": "VARCHAR", "database": "VARCHAR", "name": "VARCHAR", "rows": "BIGINT", "min": "BIGINT", "max": "BIGINT"}]';
  return `SELECT min(database) AS database, min(name) AS name, 1::BIGINT AS spokes, count(*) AS artifacts,
      CASE WHEN count(rows) = count(*) THEN sum(rows)::BIGINT END AS rows,
      make_timestamptz(min(min) * 1000) AS min_time, make_timestamptz(max(max) * 1000) AS max_time
    FROM (SELECT unnest(from_json(${literal(JSON.stringify(rows))}, '${shape}'), recursive := true)) GROUP BY key`;
}
