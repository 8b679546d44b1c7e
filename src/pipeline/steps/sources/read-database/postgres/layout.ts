// PostgreSQL logs no row for what DDL does to rows. So each run compares the catalog with what it was.
import type { Setup } from "./capture-setup.js";
import type { Postgres } from "./postgres.js";

interface Column {
  number: number;
  name: string;
  type?: number;
  /** Changes with every ALTER of the column. */
  version?: string;
  /** Whether rows from before the column have a value in it. */
  filled?: boolean;
}

/** The table, or a partition at any depth. */
interface Part {
  id: number;
  /** Changes when it is truncated or rewritten. It starts as `id`, and is 0 for what holds no rows itself. */
  file: number;
  /** Changes when it is detached and attached again. */
  link: string;
  /** Whether it was created as a partition, so that it never had a row that was not published. */
  born: boolean;
}

export interface Layout {
  columns: Column[];
  /** The rest is not in the positions that 0.1.0 saved. */
  parts?: Part[];
  /** The labels of its enums, each after its OID. */
  labels?: string[];
  publication?: string;
}

/** What the changes since the last comparison were of, which catches what was made and dropped in between. */
export interface Seen {
  columns: string[];
  partitions: number[];
  /** Whether some changes did not say which row they were for. */
  unkeyed?: boolean;
}

// ATTACH PARTITION writes every column's row of pg_attribute again, and leaves those of the system columns alone.
const layoutQuery = `
  WITH RECURSIVE parts(id, link) AS (
    SELECT $1::oid, '' UNION ALL SELECT inhrelid, i.xmin::text FROM pg_inherits i JOIN parts ON inhparent = id
  ), types(id) AS (
    SELECT atttypid FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0
    UNION SELECT greatest(typbasetype, typelem) FROM pg_type JOIN types ON oid = id
  ) SELECT
    (SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'type', atttypid::bigint, 'version', a.xmin::text,
      'filled', EXISTS (SELECT FROM parts JOIN pg_attribute p ON p.attrelid = id WHERE p.attname = a.attname AND p.atthasmissing)
    ) ORDER BY attnum) FROM pg_attribute a WHERE attrelid = $1::oid AND attnum > 0 AND attgenerated = '') AS columns,
    (SELECT json_agg(json_build_object('id', id::bigint, 'file', relfilenode::bigint, 'link', link, 'born', EXISTS (
      SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid) WHERE attrelid = id AND own.attnum > 0
        AND NOT own.attisdropped AND system.attnum = -1 AND own.xmin = system.xmin AND own.cmin = system.cmin
    )) ORDER BY id) FROM parts JOIN pg_class ON oid = id) AS parts,
    (SELECT coalesce(json_agg(oid || ' ' || enumlabel), '[]') FROM pg_enum JOIN types ON enumtypid = id) AS labels,
    (SELECT xmin::text FROM pg_publication WHERE pubname = $2) AS publication`;

export async function findLayout(db: Postgres, { relation, publication }: Setup): Promise<Required<Layout>> {
  const [layout] = (await db.rows(layoutQuery, [relation, publication])) as [Required<Layout>];
  return layout;
}

/** A dropped column stays in the catalog, with no type. */
const isDropped = (column: Column): boolean => column.type === 0;

function columnCause(before: Layout, now: Layout, seen: Seen, isWanted: (name: string) => boolean): string | undefined {
  const isRewritten = before.parts?.some(({ id, file }) => now.parts?.find((part) => part.id === id)?.file !== file);
  for (const column of now.columns) {
    const old = before.columns.find(({ number }) => number === column.number);
    if (!isWanted(column.name) && !(old && isWanted(old.name))) continue;
    if (isDropped(column) && (old ? isDropped(old) : !before.parts)) continue;
    if (isDropped(column)) return "a column was dropped";
    if (old && old.name !== column.name) return `the column ${old.name} was renamed`;
    if (!old && column.filled) return `the column ${column.name} was added with a default`;
    if ((old?.type ?? column.type) !== column.type || (isRewritten && old?.version !== column.version))
      return `the column ${column.name} was altered`;
  }
  const lost = before.columns.find((old) => !now.columns.some(({ number }) => number === old.number));
  const other = seen.columns.find((name) => isWanted(name) && !now.columns.some((column) => column.name === name));
  return (lost ?? other) === undefined ? undefined : `the column ${lost?.name ?? other} is gone`;
}

async function hasRows(db: Postgres, { table }: Setup, partition: number): Promise<boolean> {
  // Asked through the parent, which may be all that the user can read.
  const [found] = await db.rows<{ bounds: string | null }>("SELECT pg_get_partition_constraintdef($1::oid) AS bounds", [
    partition,
  ]);
  return (await db.rows(`SELECT FROM ${table} WHERE ${found?.bounds ?? "true"} LIMIT 1`)).length > 0;
}

async function partitionCause(
  db: Postgres,
  setup: Setup,
  before: Part[],
  now: Part[],
  seen: Seen,
): Promise<string | undefined> {
  const [old, present] = [new Map(before.map((part) => [part.id, part])), new Set(now.map(({ id }) => id))];
  if ([...old.keys(), ...seen.partitions].some((id) => !present.has(id))) return "a partition was detached or dropped";
  const isNewOneWritten = seen.partitions.some((id) => !old.has(id));
  for (const { id, file, link, born } of now) {
    if (id === setup.relation) continue;
    const was = old.get(id);
    if (was && was.link !== link) return "a partition was detached";
    if (file !== 0 && file !== (was?.file ?? id)) return "a partition was truncated or rewritten";
    const isWritten = file === 0 ? isNewOneWritten : seen.partitions.includes(id);
    if (!was && !born && (isWritten || (await hasRows(db, setup, id)))) return "a partition with rows was attached";
  }
}

/** What has changed rows between two layouts without logging them, if anything. */
export async function unloggedChange(
  db: Postgres,
  setup: Setup,
  { before, now, seen }: { before: Layout; now: Required<Layout>; seen: Seen },
  isWanted: (name: string) => boolean,
): Promise<string | undefined> {
  if (seen.unkeyed) return "the replica identity lacked the key for a time";
  if ((before.publication ?? now.publication) !== now.publication) return "the publication was altered";
  if (before.labels?.some((label) => !now.labels.includes(label))) return "a label of an enum was changed";
  return (
    columnCause(before, now, seen, isWanted) ??
    (await partitionCause(db, setup, before.parts ?? now.parts, now.parts, seen))
  );
}
