import fs from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { objectFile, snapshotsIn } from "../../hub/operations/backup/archive.js";
import { backUp } from "../../hub/operations/backup/backup.js";
import { restore } from "../../hub/operations/backup/restore.js";
import { sha256 } from "../../protocol/crypto.js";
import { commandJson } from "../harness/commands.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { parquet, SqlHub } from "../harness/sql.js";

let hub: SqlHub;
let token: string;
const photo = noise(100_000);
const url = "/api/v1/artifacts/ship-1/photos/bow%20%23%3F%25/%E6%B8%A9.jpg";

beforeAll(async () => {
  hub = await SqlHub.create();
  await hub.deliver("ship-1", {
    "photos/bow #?%/温.jpg": photo,
    "crew/list.txt": noise(5),
    "photos/t/1.parquet": "SELECT 1",
  });
  await hub.deliver("ship-2", { "photos/stern.jpg": noise(5) });
  ({ token } = await hub.call("POST", "tokens", {
    name: "viewer",
    level: "read",
    databases: ["photos"],
    spokes: ["ship-1"],
  }));
});
afterAll(() => hub.remove());

test("artifacts are listed in pages, within a token's scope", async () => {
  const names = async (query: string, options = {}) =>
    (await hub.call("GET", `artifacts?${query}`, undefined, options)).artifacts.map(
      (one: { artifact: string }) => one.artifact,
    );
  expect(await names("prefix=photos/")).toEqual(["ship-1/photos/bow #?%/温.jpg", "ship-2/photos/stern.jpg"]);
  expect(await names("", { token })).toEqual(["ship-1/photos/bow #?%/温.jpg"]);
  const { next } = await hub.call("GET", "artifacts?limit=2");
  expect(await names(`after=${next}&tables=true`)).toEqual(["ship-1/photos/t/1.parquet", "ship-2/photos/stern.jpg"]);
});

test.each([
  [undefined, 200, photo],
  ["bytes=10-19", 206, photo.subarray(10, 20)],
  ["bytes=99990-", 206, photo.subarray(99_990)],
  ["bytes=99990-200000", 206, photo.subarray(99_990)],
  ["bytes=-5", 206, photo.subarray(-5)],
  ["bytes=100000-", 416, Buffer.alloc(0)],
  ["bytes=0-1,5-6", 200, photo],
])("a download with the range %s", async (range, status, bytes) => {
  const response = await hub.request("GET", url, undefined, { token, headers: range ? { range } : {} });
  expect(response.status).toBe(status);
  expect(Buffer.from(await response.arrayBuffer()).equals(bytes)).toBe(true);
});

test.each([
  "artifacts/ship-1/crew/list.txt",
  "artifacts/ship-2/photos/stern.jpg",
  "artifacts/ship-1/photos%2F..%2Fcrew%2Flist.txt",
  "trace?artifact=ship-1/crew/list.txt",
  "proof?artifact=ship-1/photos/t/1.parquet",
  "conflicts",
  "audit",
])("a scoped token does not get %s", async (route) => {
  const { code } = await hub.call("GET", route, undefined, { token });
  expect(["out_of_scope", "unknown_artifact", "wrong_level"]).toContain(code);
});

test("the audit log has admin actions and refusals but no token, and a flood does not fill it", async () => {
  await hub.query("FROM read_text('notes.txt')", {}, { token });
  for (let attempt = 0; attempt < 250; attempt++) await hub.query("SELECT 1", {}, { token: "hwt_guess" });
  await hub.close();
  await hub.open();
  const { entries } = await hub.call("GET", "audit?limit=1000");
  expect(entries.at(-1)).toMatchObject({
    actor: "local",
    action: "POST /api/v1/tokens",
    outcome: "ok",
    refused: false,
  });
  expect(entries).toContainEqual(
    expect.objectContaining({
      actor: "viewer",
      outcome: "sql_not_allowed",
      detail: expect.stringContaining("read_text"),
    }),
  );
  expect(entries).toContainEqual(expect.objectContaining({ actor: null, outcome: "bad_token", refused: true }));
  expect([entries.length, entries[0].outcome]).toEqual([202, "not_recorded"]);
  expect(JSON.stringify(entries)).not.toContain("hwt_");
});

test("the OpenAPI document has every route, with its schemas", async () => {
  const { paths } = await hub.call("GET", "openapi.json");
  expect(Object.values<object>(paths).flatMap(Object.keys)).toHaveLength(hub.node.api.routes.length);
  expect(paths["/api/v1/query"].post.requestBody.content["application/json"].schema.required).toEqual(["sql"]);
  expect(paths["/api/v1/artifacts/{spoke}/{path}"].get.parameters).toMatchObject([{ name: "spoke" }, { name: "path" }]);
});

test("metrics count queries and files", async () => {
  await hub.rows("FROM photos.t");
  const text = await (await hub.request("GET", "/metrics")).text();
  expect(text).toMatch(/^hubward_queries_total\{outcome="answered"\} [1-9]/m);
  expect(text).toMatch(/^hubward_table_rows 1$/m);
});

test("a backup of a running hub copies only what is new, and its restore answers the same", async () => {
  const site = testSite();
  const live = await startHub(site);
  const spoke = await startSpoke(site, live, "ship");
  const archive = site.path("backup");
  for (const n of [1, 2]) spoke.put(`a/b/${n}.parquet`, await parquet(`SELECT ${n} AS v`));
  await spoke.sync();
  await live.call("POST", "/api/v1/compact");
  expect(await commandJson(live.dir, ["backup", archive])).toMatchObject({ files: 3, copied_files: 3 });
  spoke.put("a/b/3.parquet", await parquet("SELECT 3 AS v"));
  await spoke.sync();
  expect(await commandJson(live.dir, ["backup", archive])).toMatchObject({ files: 4, copied_files: 1 });
  const copy = site.path("copy");
  await commandJson(copy, ["restore", archive]);
  expect(await commandJson(copy, ["query", "SELECT sum(v) FROM a.b"])).toMatchObject({ data: [[6]], complete: true });
  expect(await commandJson(copy, ["verify"])).toMatchObject({ ok: true });
});

test("a restore refuses a damaged backup and an existing node", async () => {
  const site = testSite();
  const [archive, copy] = [site.path("backup"), site.path("copy")];
  const options = { hub: "shore", secrets: false, keep: 1 };
  await backUp(hub.system, hub.dir, archive, options);
  await backUp(hub.system, hub.dir, archive, options);
  expect(snapshotsIn(archive)).toEqual([expect.stringMatching(/^000002-/)]);
  await expect(restore(hub.system, archive, hub.dir)).rejects.toThrow("already a Hubward directory");
  await expect(backUp(hub.system, hub.dir, archive, { ...options, hub: "other" })).rejects.toThrow(
    "backups of the hub shore",
  );
  fs.writeFileSync(objectFile(archive, sha256(photo)), noise(photo.length, 1));
  await expect(restore(hub.system, archive, copy)).rejects.toThrow("温.jpg");
  expect(fs.existsSync(path.join(copy, "hubward.yaml"))).toBe(false);
  expect((await restore(hub.system, archive, copy, { partial: true })).damaged).toHaveLength(1);
  expect(fs.existsSync(path.join(copy, "secrets.yaml"))).toBe(false);
});

test("files that a backup is copying outlive their compaction", async () => {
  await hub.deliver("ship-1", { "photos/t/2.parquet": "SELECT 1" });
  const original = path.join(hub.dir, "data/ship-1/photos/t/2.parquet");
  const hold = await hub.request("POST", "/api/v1/backup/hold");
  const merging = hub.call("POST", "compact");
  while ((await hub.rows("SELECT count(merged_into) FROM hubward.artifacts"))[0]?.[0] === 0);
  expect(fs.existsSync(original)).toBe(true);
  await hold.body?.cancel();
  await merging;
  await hub.call("POST", "compact");
  expect(fs.existsSync(original)).toBe(false);
});
