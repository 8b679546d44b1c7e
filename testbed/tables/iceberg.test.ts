import fs from "node:fs";
import { expect, test } from "vitest";
import { filesUnder } from "../courier/fixture.js";
import { SqlHub } from "../harness/sql.js";

async function withHub(work, env) {
  const hub = await SqlHub.create(env);
  const load = async (table, options) =>
    (await hub.request("GET", `/iceberg/v1/namespaces/plant/tables/${table}`, undefined, options)).json();
  const add = async (n) => {
    await hub.deliver("ship", { [`plant/pumps/${n}.parquet`]: `SELECT ${n} AS n` });
    await hub.call("POST", "compact");
  };
  await work({ hub, load, add }).finally(() => hub.remove());
}

test("each compaction is one snapshot, and files outlive the snapshots that name them", () =>
  withHub(async ({ hub, load, add }) => {
    const kinds = () =>
      filesUnder(`${hub.dir}/tables`)
        .map((name) => name.split(".").at(-1))
        .sort();
    for (const n of [1, 2, 3]) await add(n);
    await hub.call("POST", "compact");
    const { snapshots } = (await load("pumps")).metadata;
    expect(snapshots.map(({ summary }) => summary["total-records"])).toEqual(["1", "2", "3"]);
    expect(kinds().filter((kind) => kind === "parquet")).toHaveLength(3);
    hub.aheadMs = 7 * 3_600_000;
    await hub.call("POST", "compact");
    expect((await load("pumps")).metadata.snapshots).toEqual(snapshots.slice(2));
    expect([...new Set(kinds())].map((kind) => kinds().filter((one) => one === kind).length)).toEqual([2, 2, 1]);
  }));

test("with Iceberg off, there is no catalog and no metadata", () =>
  withHub(
    async ({ hub, add }) => {
      for (const n of [1, 2]) await add(n);
      expect((await hub.request("GET", "/iceberg/v1/config")).status).toBe(404);
      expect(filesUnder(`${hub.dir}/tables`)).toEqual([expect.stringMatching(/\.parquet$/)]);
    },
    { HUBWARD_ICEBERG_ENABLED: "false" },
  ));

test("metadata that is gone, as after a restore, is written again", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    fs.rmSync(`${hub.dir}/tables/plant/pumps/_metadata`, { recursive: true });
    const [snapshot, ...others] = (await load("pumps")).metadata.snapshots;
    expect([snapshot.summary["total-records"], fs.existsSync(new URL(snapshot["manifest-list"])), others]).toEqual([
      "1",
      true,
      [],
    ]);
  }));

test("a manifest or its list that is gone is written again by the next compaction", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    const folder = `${hub.dir}/tables/plant/pumps/_metadata`;
    for (const pattern of [/-m0\.avro$/, /^snap-/]) {
      const named = () => filesUnder(folder).filter((name) => pattern.test(name));
      for (const name of named()) fs.rmSync(`${folder}/${name}`);
      await hub.call("POST", "compact");
      expect([named().length, (await load("pumps")).metadata.snapshots.length]).toEqual([1, 1]);
    }
  }));

test("the catalog is read-only, and keeps to its tokens", () =>
  withHub(async ({ hub, load, add }) => {
    await add(1);
    const as = async (name, scope) => ({
      token: (await hub.call("POST", "tokens", { name, level: "read", ...scope })).token,
    });
    expect(await load("PUMPS", await as("all"))).toHaveProperty("metadata.format-version", 2);
    expect(await load("pumps", { token: "wrong" })).toMatchObject({ error: { code: 401 } });
    expect(await load("pumps", await as("one", { spokes: ["ship"] }))).toMatchObject({
      error: { code: 403, type: "ForbiddenException" },
    });
    expect(await load("pumps", await as("other", { databases: ["lab"] }))).toMatchObject({
      error: { type: "NoSuchTableException" },
    });
    expect((await hub.request("DELETE", "/iceberg/v1/namespaces/plant/tables/pumps")).status).toBe(403);
  }));
