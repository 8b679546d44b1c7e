import { sql } from "kysely";
import { type Migration, since } from "../src/platform/state/state.js";

export type SpokeTables = {
  /** `text` is the entry's JSON as it is signed, and `hash` the chain up to it. */
  ledger: { seq: number; text: string; hash: string };
  /** Committed files that may not have been moved into `data/` yet. `file` is relative to the node's directory. */
  unpublished: { path: string; file: string };
  /** Folders of `data/`, with their change time when all in them was last known. Null means look again. */
  folders: { path: string; changed_at: number | null };
};

export const createSpokeTables: Migration = async ({ schema }) => {
  await schema
    .createTable("ledger")
    .addColumn("seq", "integer", (column) => column.primaryKey())
    .addColumn("text", "text", (column) => column.notNull())
    .addColumn("hash", "text", (column) => column.notNull())
    .execute();
  await schema
    .createTable("unpublished")
    .addColumn("path", "text", (column) => column.primaryKey())
    .addColumn("file", "text", (column) => column.notNull())
    .execute();
  await schema
    .createTable("folders")
    .addColumn("path", "text", (column) => column.primaryKey())
    .addColumn("changed_at", "double precision")
    .execute();
};

/** With no index beside it, each change of the table writes one page to the flash and not two. */
export const keyUnpublishedByPath = since("0.2.0", async (db) => {
  await sql`alter table unpublished rename to unpublished_before`.execute(db);
  await sql`create table unpublished (path text primary key, file text not null) without rowid`.execute(db);
  await sql`insert into unpublished select path, file from unpublished_before`.execute(db);
  await sql`drop table unpublished_before`.execute(db);
});
