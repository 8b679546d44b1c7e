import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import Database from "better-sqlite3";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { stateFolder } from "../folders.js";
import { tryLock } from "./lock.js";
import { openState, since, stateFile, withoutSync } from "./state.js";

function directory() {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  fs.mkdirSync(stateFolder(dir));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  return dir;
}
const step = (text) => async (db) => void (await sql.raw(text).execute(db));
const first = [step("create table t (a)"), step("insert into t values (1)")];
const open = (dir, migrations) => openState(dir, [{ name: "m", migrations }]);

test("an upgrade runs only its new steps, leaves a copy, and is refused by the older version", async () => {
  const dir = directory();
  await (await open(dir, first)).destroy();
  const db = await open(dir, [...first, step("update t set a = a + 1")]);
  expect((await sql`select a from t`.execute(db)).rows).toEqual([{ a: 2 }]);
  expect((await sql`pragma synchronous`.execute(db)).rows).toEqual([{ synchronous: 2 }]);
  await db.destroy();
  expect(new Database(`${stateFile(dir)}.before-upgrade`).prepare("select a from t").all()).toEqual([{ a: 1 }]);
  await expect(open(dir, first)).rejects.toMatchObject({ code: "newer_state" });
});

test("an upgrade that fails changes nothing", async () => {
  const dir = directory();
  await (await open(dir, first)).destroy();
  await expect(open(dir, [...first, step("delete from t"), step("nonsense")])).rejects.toThrow("syntax");
  const db = await open(dir, first);
  expect((await sql`select a from t`.execute(db)).rows).toEqual([{ a: 1 }]);
  await db.destroy();
});

test("the lock has one holder at a time", () => {
  const dir = directory();
  const unlock = tryLock(dir);
  expect(tryLock(dir)).toBeUndefined();
  unlock();
  expect(tryLock(dir)).toBeTypeOf("function");
});

test("migrations run in release order, whichever module is listed first", async () => {
  const ran = [];
  const step = (name) => async () => void ran.push(name);
  const db = await openState(directory(), [
    { name: "a", migrations: [step("a1"), since("0.2.0", step("a2")), since("0.10.0", step("a3"))] },
    { name: "b", migrations: [step("b1"), since("0.2.0", step("b2"))] },
  ]);
  await db.destroy();
  expect(ran).toEqual(["a1", "b1", "a2", "b2", "a3"]);
});

test("a migration that lacks its release, after one that has it, is refused", async () => {
  const migrations = [since("0.2.0", async () => {}), async () => {}];
  await expect(openState(directory(), [{ name: "a", migrations }])).rejects.toThrow("Migration 2 of a needs since()");
});

test("a state on flash gets small pages and keeps its rows, and only a commit that asks for it skips the sync", async () => {
  const dir = directory();
  const modules = [{ name: "m", migrations: [(db) => sql`create table t as select 1 as a`.execute(db)] }];
  await (await openState(dir, modules)).destroy();
  const db = await openState(dir, modules, "flash");
  const settings = async (on) =>
    (await sql`select * from pragma_page_size, pragma_synchronous, pragma_journal_mode, t`.execute(on)).rows[0];
  const usual = { page_size: 1024, synchronous: 2, journal_mode: "wal", a: 1 };
  for (let round = 0; round < 2; round++) {
    expect(await withoutSync(db, settings)).toEqual({ ...usual, synchronous: 1 });
    await expect(withoutSync(db, () => Promise.reject(new Error("no")))).rejects.toThrow("no");
    expect(await settings(db)).toEqual(usual);
  }
  expect(fs.existsSync(`${stateFile(dir)}-shm`)).toBe(false);
  await db.destroy();
});
