import fs from "node:fs";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import type { Content, Store } from "../../hub/store/store.js";
import type { CatalogTables } from "../../hub/tables/catalog/schema.js";
import { sha256 } from "../../protocol/crypto.js";
import { fileProblem, hashFile } from "../../src/platform/system/hash-file.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke, type TestHub } from "../harness/nodes.js";
import { putFile, type Site } from "../harness/site.js";
import { askHub, parquet } from "../harness/sql.js";
import { send, states } from "../orders/fixture.js";
import { repair } from "../recovery/fixture.js";
import { filesWith } from "../tables/erased.js";

/** What the hub's code counts on from its state and its store. `placeOf` gives the settings that choose them. */
export function contract(placeOf: () => Promise<NodeJS.ProcessEnv>): void {
  async function open(): Promise<{ site: Site; hub: TestHub; store: Store }> {
    const site = testSite();
    const hub = await startHub(site, { system: { env: await placeOf() } });
    return { site, hub, store: hub.node.store };
  }
  const bytesIn = (content: unknown): Buffer => {
    const own = content as Content;
    return "file" in own ? fs.readFileSync(own.file) : own.bytes;
  };

  test("the store gives back what it was given, whole or in part, until that is removed", async () => {
    const { hub, store } = await open();
    const [small, large] = [noise(100), noise(17 << 20)];
    const file = putFile(path.join(hub.dir, "work/large"), large);
    const names = ["data/s/a b+c%20?é#.parquet", "data/s/large"] as const;
    await store.publish([
      { location: names[0], content: { bytes: small } },
      { location: names[1], content: { file } },
    ]);
    const stored = [small, large].map((bytes, at) => ({
      location: names[at] as string,
      size: bytes.length,
      sha256: sha256(bytes),
    }));
    const giveBack = await store.lend(stored);
    for (const one of stored) {
      expect((await hashFile(store.pathOf(one.location))).sha256).toBe(one.sha256);
      expect(sha256(await buffer((await store.read(one)) as AsyncIterable<Buffer>))).toBe(one.sha256);
    }
    giveBack();
    const part = await store.read({ location: names[0], size: 100 }, { start: 10, end: 19 });
    expect(await buffer(part as AsyncIterable<Buffer>)).toEqual(small.subarray(10, 20));
    expect(await store.read({ location: names[0], size: 99 })).toBeUndefined();
    await store.remove([...names, "data/s/never"]);
    expect(await fileProblem(await store.localFile(names[0]), "")).toBe("The file is gone.");
  });

  test("slices in any order, overlapping, side by side and across restarts, make the whole file", async () => {
    const { hub } = await open();
    const bytes = noise(1000);
    const slices = fc.sample(fc.array(fc.tuple(fc.nat(999), fc.nat(400)), { maxLength: 5 }), { seed: 3, numRuns: 8 });
    for (const [run, extra] of slices.entries()) {
      const upload = { spoke: "s", path: `f${run}`, sha256: sha256(bytes) };
      const write = (from: number, to: number): Promise<void> =>
        hub.node.store.staging.write(upload, from, [bytes.subarray(from, to)]);
      for (const [from, length] of extra) await write(from, from + length);
      const { staging } = (await hub.start()).node.store;
      await Promise.all([write(700, 1000), write(300, 700), write(0, 300)]);
      expect(Object.values(await staging.list("s"))).toEqual([[[0, 999]]]);
      const content = (await staging.finish(upload, 1000)) as Content;
      expect(bytesIn(content)).toEqual(bytes);
      await hub.node.committer.commit({ spoke: "s", route: "link", arrivals: [{ ...upload, size: 1000, content }] });
      expect(await staging.list("s")).toEqual({});
    }
  });

  test("a whole upload stays staged until its commit has succeeded", async () => {
    const { hub, store } = await open();
    const bytes = noise(1000);
    const { publish, staging } = store;
    for (const cuts of [[0], [0, 400]]) {
      const upload = { spoke: "s", path: `f${cuts.length}`, sha256: sha256(bytes) };
      const deliver = async (): Promise<unknown> => {
        const content = (await staging.finish(upload, 1000)) as Content;
        return hub.node.committer.commit({ spoke: "s", route: "link", arrivals: [{ ...upload, size: 1000, content }] });
      };
      for (const [at, from] of cuts.entries()) await staging.write(upload, from, [bytes.subarray(from, cuts[at + 1])]);
      store.publish = () => Promise.reject(new Error("no room"));
      await expect(deliver()).rejects.toThrow("no room");
      store.publish = publish;
      expect(await staging.length(upload)).toBe(1000);
      expect(await deliver()).toEqual([{ outcome: "committed" }]);
      expect(fs.readFileSync(await store.localFile(`data/s/${upload.path}`))).toEqual(bytes);
      expect(await staging.list("s")).toEqual({});
    }
  });

  test("staging keeps what came before a cut, drops wrong bytes, and sweeps stale uploads", async () => {
    const { staging } = (await open()).store;
    const upload = { spoke: "s", path: "f", sha256: sha256("right") };
    async function* cut(): AsyncGenerator<Buffer> {
      yield Buffer.from("wr");
      throw new Error("cut");
    }
    await expect(staging.write(upload, 0, cut())).rejects.toThrow("cut");
    expect([await staging.length(upload), await staging.finish(upload, 5)]).toEqual([2, undefined]);
    await staging.write(upload, 2, [Buffer.from("ong")]);
    expect(await staging.finish(upload, 5)).toBe("mismatch");
    await staging.write(upload, 0, [Buffer.from("ri")]);
    expect(await staging.sweep(Date.now() - 60_000)).toBe(0);
    expect(await staging.sweep(Date.now() + 60_000)).toBe(1);
    expect(await staging.length(upload)).toBe(0);
  });

  test("the state commits all or nothing, and gives a path one owner however many race for it", async () => {
    const { committer, db } = (await open()).hub.node;
    const deliver = (text: string, alongside?: () => Promise<void>): ReturnType<typeof committer.commit> => {
      const arrival = { path: "a", sha256: sha256(text), size: text.length, content: { bytes: Buffer.from(text) } };
      return committer.commit({ spoke: "s", route: "link", arrivals: [arrival], alongside });
    };
    await expect(deliver("one", () => Promise.reject(new Error("no")))).rejects.toThrow("no");
    expect(await recordTables(db).selectFrom("artifacts").selectAll().execute()).toEqual([]);
    const outcomes = (await Promise.all(["one", "one", "two"].map((text) => deliver(text)))).flat();
    expect(outcomes.map(({ outcome }) => outcome)).toEqual(["committed", "already_present", "conflict"]);
  });

  test("erased rows leave the store, its cache and its orphans", async () => {
    const { hub, store } = await open();
    const bytes = await parquet("SELECT unnest(['mallory', 'ann']) AS customer");
    const location = "data/ship/shop/orders/a.parquet";
    const arrival = { path: "shop/orders/a.parquet", sha256: sha256(bytes), size: bytes.length, content: { bytes } };
    await hub.node.committer.commit({ spoke: "ship", route: "link", arrivals: [arrival] });
    await store.publish([{ location: `orphans/0a/${location}`, content: { bytes } }]);
    await store.staging.write({ spoke: "ship", ...arrival }, 0, [bytes.subarray(0, -1)]);
    await hub.call("GET", "/iceberg/v1/namespaces/shop/tables/orders");
    await hub.call("POST", "/api/v1/verify");
    const request = { table: "shop.orders", where: "customer = 'mallory'", reason: "asked" };
    expect(await hub.call("POST", "/api/v1/erase", request)).toMatchObject({ rows: 1, problems: [] });
    // On a shared state the old files wait for other replicas' readers, which is skipped here.
    const state = hub.node.db.withTables<CatalogTables>();
    await state.updateTable("catalog_garbage").set({ listed_at: 0 }).execute();
    await state.updateTable("erasures").set({ stage_at: 0 }).execute();
    expect(await repair(hub)).toMatchObject({ ok: true });
    expect(await hub.status()).toMatchObject({ unfinished_erasures: 0 });
    expect(await filesWith(hub.dir, "mallory")).toEqual([]);
    expect([await store.read({ location, size: bytes.length }), await store.orphans()]).toEqual([undefined, []]);
    expect(await store.staging.list("ship")).toEqual({});
    expect(await askHub(hub, "SELECT customer FROM shop.orders")).toMatchObject({ data: [["ann"]], complete: true });
  });

  test("an order's file reaches spokes in waves", async () => {
    const { site, hub } = await open();
    const settings = { "deploy.allow": ["files"] };
    const spokes = [await startSpoke(site, hub, "a", { settings }), await startSpoke(site, hub, "b", { settings })];
    const model = noise(100_000);
    await send(hub, "model", model, { waves: [1], watch: "0s" });
    for (const spoke of spokes) {
      await spoke.sync();
      expect(fs.readFileSync(`${spoke.dir}/inbox/model`).equals(model)).toBe(true);
      expect((await states(hub, "spoke"))[spoke.node.id]).toBe("applied");
    }
  });

  test("a hub receives, deploys, answers, compacts, heals and shows it all", async () => {
    const { site, hub, store } = await open();
    const spoke = await startSpoke(site, hub, "ship");
    await hub.call("POST", "/api/v1/deploys", { name: "rules", labels: {}, text: "priorities: []" });
    for (const n of [1, 2]) spoke.put(`plant/pumps/${n}.parquet`, await parquet(`SELECT now() AS time, ${n} AS n`));
    await spoke.sync();
    const answer = { data: [[3]], complete: true };
    expect(await askHub(hub, "SELECT sum(n) FROM plant.pumps")).toMatchObject(answer);
    expect(await hub.call("POST", "/api/v1/compact")).toMatchObject({ files_after: 1, problems: [] });
    await store.remove((await askHub(hub, "SELECT DISTINCT merged_into FROM hubward.artifacts")).data[0]);
    // On a shared state the originals wait for other replicas' readers, and repair would take them back in.
    await store.remove([1, 2].map((n) => `data/ship/plant/pumps/${n}.parquet`));
    expect((await repair(hub)).repaired).toEqual([expect.stringContaining("2 artifacts of ship damaged")]);
    await hub.call("POST", "/api/v1/fetch", { artifact: "ship/plant/" });
    const routes =
      "status fleet fleet/ship/ledger fleet/ship/gaps?table=plant.pumps coverage forks deploys deploys/history conflicts audit artifacts alerts";
    for (const route of [...routes.split(" "), "trace?artifact=ship/plant/pumps/1.parquet"])
      await hub.call("GET", `/api/v1/${route}`);
    for (const table of "tables columns coverage spokes artifacts runs checks gaps losses".split(" ")) {
      expect(await askHub(hub, `FROM hubward.${table}`)).toMatchObject({ success: true });
    }
    expect(await spoke.sync()).toMatchObject({ sent: 2 });
    expect(await askHub(hub, "SELECT sum(n) FROM plant.pumps")).toMatchObject(answer);
    await hub.call("POST", "/api/v1/alerts/check");
    expect(await hub.call("GET", "/api/v1/deploys")).toMatchObject({ rollouts: [{ state: "applied" }] });
    expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
  });
}
