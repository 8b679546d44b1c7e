import fs from "node:fs";
import { expect, test } from "vitest";
import { connectPostgres } from "../../src/pipeline/steps/sources/read-database/postgres/connect.js";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { startPostgres } from "../services/postgres.js";

test("write_database appends and upserts exact values, and a refused row leaves nothing behind", async () => {
  const site = testSite();
  const { url } = await startPostgres(site);
  const client = await connectPostgres({ url });
  site.onClose(() => client.end());
  const hub = await startHub(site);
  const rows = async (text: string) => (await client.query({ text, rowMode: "array" })).rows;
  const run = (sql: string, options: object) => {
    const steps = [{ sql }, { write_database: { url, ...options } }];
    fs.writeFileSync(`${hub.dir}/pipelines/out.yaml`, JSON.stringify({ steps }));
    return hub.call("POST", "/api/v1/pipelines/out/runs", { wait: true });
  };

  const exact = `SELECT 9007199254740993 a, 18446744073709551615::UBIGINT b, '00123' AS "it's ""c""", '' d, NULL::VARCHAR e,
    TIMESTAMPTZ '2026-01-01 00:00:00.000001' f, 0.1::DOUBLE g, unhex('00ff') h, true i, 0.100000000000000000001 j`;
  for (let times = 0; times < 2; times++)
    expect(await run(exact, { table: "Exact" })).toMatchObject({ status: "succeeded" });
  const text =
    '(9007199254740993,18446744073709551615,00123,"",,"2026-01-01 00:00:00.000001+00",0.1,"\\\\x00ff",t,0.100000000000000000001)';
  expect(await rows('SELECT t::text FROM "Exact" t')).toEqual([[text], [text]]);

  await run("FROM (VALUES (1, 'old'), (2, 'kept'), (1, 'newer')) t(id, note)", { table: "public.notes", key: "id" });
  await run("FROM (VALUES (1, 'newest', 7), (3, 'added', 8)) t(id, note, late)", { table: "public.notes", key: "id" });
  expect((await rows("SELECT t::text FROM notes t ORDER BY id")).flat()).toEqual([
    "(1,newest,7)",
    "(2,kept,)",
    "(3,added,8)",
  ]);

  await rows("CREATE TABLE short (note varchar(4))");
  const refused = await run("SELECT range::VARCHAR AS note FROM range(10001)", { table: "short", create: false });
  expect(refused).toMatchObject({ status: "failed", error: { code: "row_refused" } });
  expect(await rows("SELECT * FROM short")).toEqual([]);
  const unknown = await run("SELECT 1 AS other", { table: "short", create: false });
  expect(unknown).toMatchObject({ error: { message: expect.stringContaining("short has no column other") } });
});
