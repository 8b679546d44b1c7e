// What change capture needs of a server, for a run and for `doctor` alike.

import type { Fault } from "../../../../../../protocol/fault.js";
import { plural } from "../../../../../platform/text/format.js";
import { notReady } from "../changes/capture.js";
import { doubleQuoted, findColumn } from "../database.js";
import type { ReadOptions } from "../definition.js";
import type { Postgres } from "./postgres.js";

export type CaptureOptions = ReadOptions & { table: string; changes: { slot: string; publication?: string } };

export interface Slot {
  /** How far it has been read, in bytes of WAL. */
  confirmed: bigint;
  retainedBytes: number;
  lost: boolean;
}

export interface Setup {
  /** The table's name in SQL, and what a SELECT of its published rows is from. */
  table: string;
  from: string;
  relation: number;
  partitioned: boolean;
  /** Generated columns are left out, since the server does not publish them. */
  columns: { name: string; type: string }[];
  generated: string[];
  key: string[];
  /** Whether the server keeps two rows from having the same key, even within a statement. */
  isKeyEnforced: boolean;
  publication: string;
  /** The statement that makes the publication, if it is missing. */
  createPublication?: string;
  /** Changes when the server, the table or its place in the publication is replaced, which leaves a hole in the log. */
  identity: string;
  problems: Fault[];
}

interface Facts extends Pick<Setup, "table" | "relation" | "partitioned" | "columns" | "generated"> {
  /** The tables that inherit from it. */
  children: string[] | null;
  identity: string;
  identity_key: string[] | null;
  wal_level: string;
  system: string;
  user: string;
  replicates: boolean;
  may_publish: boolean;
  has_primary_key: boolean;
}

/** A table that holds rows: the table itself, or one of its partitions. */
interface Leaf {
  table: string;
  is_full: boolean;
  is_logged: boolean;
  identity_key: string[] | null;
  /** Generated columns, where the server refuses writes while one is part of a published identity. */
  generated: string[] | null;
}

interface Publication {
  id: string;
  whole: boolean;
  entry: { rowfilter?: string | null; attnames?: string[] } | null;
}

/** The columns of the index by which the changes of table `c` name their rows. */
const identityKey = `(SELECT json_agg(attname ORDER BY place)
  FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS k(number, place), pg_attribute
  WHERE indrelid = c.oid AND indimmediate AND indisvalid AND place <= indnkeyatts AND attrelid = c.oid AND attnum = number
    AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END)`;

const leavesQuery = `
  SELECT format('%I.%I', n.nspname, c.relname) AS table, relreplident = 'f' AS is_full, ${identityKey} AS identity_key,
    relkind = 'r' AND relpersistence = 'p' AS is_logged,
    (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND attgenerated <> ''
      AND current_setting('server_version_num')::int >= 180000) AS generated
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind <> 'p' AND (c.oid = $1::oid OR c.oid IN (SELECT relid FROM pg_partition_tree($1::oid))) ORDER BY 1`;

const factsQuery = `
  SELECT c.oid AS relation, format('%I.%I', n.nspname, c.relname) AS table, relkind = 'p' AS partitioned,
    relreplident AS identity, current_setting('wal_level') AS wal_level, quote_ident(current_user) AS user,
    (SELECT system_identifier::text FROM pg_control_system()) AS system,
    (SELECT rolreplication OR rolsuper OR EXISTS (
      SELECT FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'member')
    ) FROM pg_roles WHERE rolname = current_user) AS replicates,
    has_database_privilege(current_database(), 'CREATE') AND pg_has_role(relowner, 'USAGE') AS may_publish,
    (SELECT json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)) ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns,
    (SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute
      WHERE attrelid = c.oid AND NOT attisdropped AND attgenerated <> '') AS generated,
    (SELECT json_agg(inhrelid::regclass::text) FROM pg_inherits WHERE inhparent = c.oid AND relkind = 'r') AS children,
    EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate) AS has_primary_key,
    ${identityKey} AS identity_key
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::regclass`;

const publicationQuery = `
  SELECT concat(p.oid, '/', (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = $2::oid)) AS id,
    pubinsert AND pubupdate AND pubdelete AND pubtruncate AS whole,
    (SELECT to_jsonb(t) FROM pg_publication_tables t
      WHERE t.pubname = p.pubname AND format('%I.%I', schemaname, tablename) = $3) AS entry
  FROM pg_publication p WHERE pubname = $1`;

/** Rows that a SELECT from the table returns, and whose changes would never be seen. */
function unseenRows({ table, children }: Facts, leaves: Leaf[]): Fault[] {
  const problems = leaves
    .filter((leaf) => !leaf.is_logged)
    .map((leaf) =>
      notReady(
        `PostgreSQL does not log the changes of ${leaf.table}.`,
        `If it is an unlogged table, as its owner: ALTER TABLE ${leaf.table} SET LOGGED; Otherwise read it by a \`cursor\`.`,
      ),
    );
  if (children) {
    const message = `${children.slice(0, 5).join(", ")} inherits from ${table}, whose key and changes do not cover inherited rows.`;
    problems.push(notReady(message, `Capture each child table by itself, or read ${table} by a \`cursor\`.`));
  }
  return problems;
}

/** A published table's updates and deletes fail unless each of its leaves has a replica identity that is published. */
function harmsToWrites(
  { table, partitioned, has_primary_key }: Facts,
  leaves: Leaf[],
  key: string[],
  isNew: boolean,
): Fault[] {
  const harms: Fault[] = [];
  const addKey = `As its owner: ALTER TABLE ${table} ADD PRIMARY KEY (…);`;
  const unnamed = leaves.filter(
    (leaf) => !leaf.is_full && !(leaf.identity_key && key.every((name) => leaf.identity_key?.includes(name))),
  );
  if (partitioned && unnamed.length > 0) {
    const statements = unnamed.map((leaf) => `ALTER TABLE ${leaf.table} REPLICA IDENTITY FULL;`);
    const message = `The changes of ${plural(unnamed.length, "partition")} of ${table} would not say which row they are for.`;
    harms.push(notReady(message, `As its owner: ${statements.join(" ")}`));
  }
  // A new partition takes over its parent's primary key, and not its replica identity.
  if (partitioned && isNew && !has_primary_key) {
    const message = `${table} has no primary key, so a publication would make updates fail in partitions added later.`;
    const byHand = "Or make the publication yourself, and set REPLICA IDENTITY FULL on every partition, now and later.";
    harms.push(notReady(message, `${addKey} ${byHand}`));
  }
  for (const leaf of isNew ? leaves : []) {
    const generated = leaf.generated?.find((name) => leaf.is_full || leaf.identity_key?.includes(name));
    if (generated === undefined) continue;
    const message = `The generated column ${generated} is in the replica identity of ${leaf.table}, so a publication would make its updates fail.`;
    const remedy = `Give it a primary key of other columns, and as its owner: ALTER TABLE ${leaf.table} REPLICA IDENTITY DEFAULT;`;
    harms.push(notReady(message, remedy));
  }
  return harms;
}

export async function findSetup(db: Postgres, options: CaptureOptions): Promise<Setup> {
  const given = options.table.split(".").map(doubleQuoted).join(".");
  const [facts] = (await db.rows<Facts>(factsQuery, [given])) as [Facts];
  const { table, relation, columns, user } = facts;
  const from = facts.partitioned ? table : `ONLY ${table}`;
  const publication = options.changes.publication ?? options.changes.slot;
  const [found] = await db.rows<Publication>(publicationQuery, [publication, relation, table]);
  const names = columns.map(({ name }) => name);
  const key = options.key?.map((name) => findColumn(names, name)) ?? facts.identity_key ?? [];
  const viaRoot = facts.partitioned ? " WITH (publish_via_partition_root = true)" : "";
  const create = `CREATE PUBLICATION ${doubleQuoted(publication)} FOR TABLE ${from}${viaRoot}`;

  const problems: Fault[] = [];
  if (facts.wal_level !== "logical") {
    const remedy = "As a superuser: ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL.";
    problems.push(notReady(`The server's wal_level is ${facts.wal_level}.`, remedy));
  }
  if (!facts.replicates) {
    problems.push(
      notReady(`${user} may not use replication slots.`, `As a superuser: ALTER ROLE ${user} REPLICATION;`),
    );
  }
  // Publishing a table that has no replica identity would make its owner's updates fail.
  const identified = facts.identity === "f" || key.every((name) => facts.identity_key?.includes(name));
  if (key.length === 0 || !identified || !key.every((name) => names.includes(name))) {
    const remedy = `Give it a primary key. Or set \`key\`, and as its owner: ALTER TABLE ${table} REPLICA IDENTITY FULL;`;
    problems.push(notReady(`The changes of ${table} would not say which row they are for.`, remedy));
  }
  const leaves = await db.rows<Leaf>(leavesQuery, [relation]);
  problems.push(...unseenRows(facts, leaves), ...harmsToWrites(facts, leaves, key, !found));
  if (!found && !facts.may_publish) {
    const message = `There is no publication ${publication}, and ${user} may not make it.`;
    problems.push(notReady(message, `As the table's owner: ${create};`));
  }
  const { rowfilter, attnames = names } = found?.entry ?? {};
  if (found && (!found.whole || !found.entry || rowfilter || names.some((name) => !attnames.includes(name)))) {
    const message = `The publication ${publication} does not have every change, row and column of ${table}.`;
    problems.push(notReady(message, `Name another \`publication\`, or drop that one and run: ${create};`));
  }
  const identity = `${facts.system}/${relation}/${found?.id}/${JSON.stringify(key)}`;
  return {
    table,
    from,
    relation,
    partitioned: facts.partitioned,
    columns,
    generated: facts.generated,
    key,
    isKeyEnforced: facts.identity_key?.every((name) => key.includes(name)) ?? false,
    publication,
    createPublication: found ? undefined : create,
    identity,
    problems,
  };
}

export async function findSlot(db: Postgres, name: string): Promise<Slot | undefined> {
  const sql = `SELECT confirmed_flush_lsn - '0/0' AS confirmed, pg_current_wal_lsn() - restart_lsn AS retained,
    restart_lsn IS NULL OR wal_status = 'lost' AS lost FROM pg_replication_slots WHERE slot_name = $1`;
  const [row] = await db.rows<{ confirmed: string | null; retained: string | null; lost: boolean }>(sql, [name]);
  return row && { confirmed: BigInt(row.confirmed ?? 0), retainedBytes: Number(row.retained), lost: row.lost };
}

export const formatLsn = (lsn: bigint): string =>
  `${(lsn >> 32n).toString(16)}/${BigInt.asUintN(32, lsn).toString(16)}`.toUpperCase();

export const parseLsn = (text: string): bigint =>
  text.split("/").reduce((sum, half) => (sum << 32n) + BigInt(`0x${half}`), 0n);
