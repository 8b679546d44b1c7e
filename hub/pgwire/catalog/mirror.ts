// Tools ask PostgreSQL's catalog in PostgreSQL's own SQL, each in its own way. So a real PostgreSQL answers them: one
// in wasm, with no network and none of the machine's files, which is told the tables' names and columns and no rows.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { PGlite } from "@electric-sql/pglite";
import { driver } from "../../../src/platform/driver.js";
import { literal } from "../../../src/sql/quote.js";
import { defaultSearchPath } from "../variables.js";
import type { ListedTable } from "./listing.js";

export const readerRole = "reader";
const firstOid = 1 << 20;
const publicOid = 2200;
const nameBytes = 63;

const prepare = `
  CREATE ROLE ${readerRole};
  -- All that changes anything, reads a file or runs SQL from a string is marked volatile.
  UPDATE pg_proc SET proacl = '{postgres=X/postgres}'
    WHERE provolatile = 'v' AND proname !~ '^(pg_\\w+_size|pg_is_in_recovery|pg_partition_\\w+|clock_timestamp)$';
  -- Until a client sets a search path, a table in any database can be named by itself, and psql's \\dt lists it.
  UPDATE pg_proc SET proname = 'pg_table_is_on_path' WHERE proname = 'pg_table_is_visible';
  CREATE FUNCTION pg_catalog.pg_table_is_visible(oid) RETURNS boolean STABLE LANGUAGE sql RETURN
    CASE WHEN $1 >= ${firstOid} AND current_setting('search_path') = ${literal(defaultSearchPath)}
    THEN (SELECT relnamespace::regnamespace::text <> 'hubward' FROM pg_class WHERE oid = $1)
    ELSE pg_table_is_on_path($1) END;
  -- psql 15 and 16 ask for this column by its old name, and a function of the row can pass for a column.
  CREATE FUNCTION pg_catalog.daticulocale(pg_database) RETURNS text STABLE LANGUAGE sql RETURN $1.datlocale;
  DELETE FROM pg_database WHERE datname <> current_database();`;

/** Making an empty one takes seconds, so a copy is kept for the next process. It holds nothing of the hub's. */
export async function openCatalog(emptyCopy: string): Promise<PGlite> {
  const { PGlite } = await driver("@electric-sql/pglite", import("@electric-sql/pglite"));
  const settings = ["shared_buffers=8MB", "temp_file_limit=64MB", "timezone=UTC"];
  const startParams = [...PGlite.defaultStartParams, ...settings.flatMap((setting) => ["-c", setting])];
  const loadDataDir = fs.existsSync(emptyCopy)
    ? new Blob([fs.readFileSync(emptyCopy)], { type: "application/x-gzip" })
    : undefined;
  const catalog = await PGlite.create({ startParams, loadDataDir, initialMemory: 128 << 20 });
  if (!loadDataDir) {
    const partial = `${emptyCopy}.${process.pid}`;
    try {
      fs.mkdirSync(path.dirname(emptyCopy), { recursive: true });
      fs.writeFileSync(partial, Buffer.from(await (await catalog.dumpDataDir("gzip")).arrayBuffer()));
      fs.renameSync(partial, emptyCopy);
    } catch {
      // On a full disk, the next one starts slowly too.
      fs.rmSync(partial, { force: true });
    }
  }
  await catalog.exec(prepare);
  return catalog;
}

/** Leaves out what PostgreSQL cannot name. A name that was cut short could stand for another. */
const nameable = <T extends { name: string }>(items: T[]): T[] =>
  items.filter(({ name }) => Buffer.byteLength(name) <= nameBytes);

/** An OID comes from a name, so that it means the same to a client after this process has been replaced. */
function numbering(): (...names: string[]) => number {
  const taken = new Set<number>();
  return (...names) => {
    let oid = firstOid + (createHash("sha256").update(names.join("\0")).digest().readUInt32BE() >>> 2);
    while (taken.has(oid)) oid++;
    taken.add(oid);
    return oid;
  };
}

/** Writes the catalog's own rows. CREATE TABLE would choose the OIDs, and refuse `xmin` or 1,601 columns. */
export async function mirror(catalog: PGlite, listed: ListedTable[]): Promise<void> {
  const oidOf = numbering();
  const names = [...new Set(listed.map((table) => table.database))].filter(
    (name) => !/^(pg_catalog|pg_toast|information_schema)$/.test(name),
  );
  const schemas = nameable(names.map((name) => ({ name, oid: name === "public" ? publicOid : oidOf(name) })));
  const schemaOids = new Map(schemas.map(({ name, oid }) => [name, oid]));
  const tables = nameable(listed)
    .filter((table) => schemaOids.has(table.database))
    .map(({ database, name, columns }) => ({
      oid: oidOf(database, name),
      schema: schemaOids.get(database),
      name,
      columns: nameable([...new Map(columns.map((column) => [column.name, column])).values()]),
    }));
  await catalog.transaction(async (trx) => {
    await trx.exec(`
      DELETE FROM pg_attribute WHERE attrelid >= ${firstOid};
      DELETE FROM pg_class WHERE oid >= ${firstOid};
      DELETE FROM pg_namespace WHERE oid >= ${firstOid}`);
    await trx.query(
      `INSERT INTO pg_namespace SELECT oid, name, 10, '{${readerRole}=U/postgres}'
       FROM json_to_recordset($1) AS s(oid oid, name name) WHERE oid >= ${firstOid}`,
      [schemas],
    );
    await trx.query(
      `INSERT INTO pg_class SELECT made.*
       FROM json_to_recordset($1) AS t(oid oid, schema oid, name name, columns json), pg_class plain,
         json_populate_record(plain, json_build_object(
           'oid', t.oid, 'relfilenode', t.oid, 'relname', t.name, 'relnamespace', t.schema, 'reltype', 0,
           'reltoastrelid', 0, 'relpages', 0, 'reltuples', -1, 'relallvisible', 0,
           'relnatts', json_array_length(t.columns), 'relacl', '{${readerRole}=r/postgres}')) made
       WHERE plain.oid = 'information_schema.sql_parts'::regclass`,
      [tables],
    );
    await trx.query(
      `INSERT INTO pg_attribute (attrelid, attname, atttypid, attlen, attnum, atttypmod, attndims, attbyval, attalign,
         attstorage, attcollation, attcompression, attidentity, attgenerated, attnotnull, atthasdef, atthasmissing,
         attisdropped, attislocal, attinhcount)
       SELECT t.oid, c.name, c.oid, typlen, c.number, c.modifier, (typcategory = 'A')::int, typbyval, typalign,
         typstorage, typcollation, '', '', '', false, false, false, false, true, 0
       FROM json_to_recordset($1) AS t(oid oid, columns json),
         ROWS FROM (json_to_recordset(t.columns) AS (name name, oid oid, modifier int))
           WITH ORDINALITY c(name, oid, modifier, number)
         JOIN pg_type ON pg_type.oid = c.oid`,
      [tables],
    );
  });
  // Nothing else frees the rows that were replaced.
  await catalog.exec("VACUUM pg_attribute, pg_class, pg_namespace");
}
