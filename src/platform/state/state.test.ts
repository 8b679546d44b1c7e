import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import Database from "better-sqlite3";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { tryLock } from "./lock.js";
import { openState, since, stateFile, stateFolder } from "./state.js";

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
