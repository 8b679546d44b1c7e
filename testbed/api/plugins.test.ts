import fs from "node:fs";
import { expect, test } from "vitest";
import { connect } from "../../api/index.js";
import { columnsOf } from "../../src/table/batch.js";
import { typeOf } from "../../src/table/column.js";
import { readParquet } from "../../src/table/parquet.js";
import { useRealChildren } from "../harness/children.js";
import { startDevice } from "../pipelines/fixture.js";

const plugin = `
const step = (name, inputs, open) => ({ name, summary: "", inputs, options: (z) => z.strictObject({}), open: (_, context) => open(context) });
const giving = (name, rows) => step(name, 0, ({ emit }) => ({ read: () => emit(rows) }));
export default [
  step("pass", 1, ({ emit, rowsOf }) => ({ push: (batch) => emit(rowsOf(batch)) })),
  step("counter", 0, ({ emit, state }) => ({
    async read() {
      state.set("types", (state.get("types") ?? 0) + 1);
      await emit([{ runs: BigInt(state.get("types")), keys: [...state.keys()].join() }]);
    },
  })),
  step("chatty", 0, ({ emit }) => ({ read: () => (process.send("ready"), emit([{ n: 1n }])) })),
  step("no_read", 0, () => ({})),
  step("no_push", 1, () => ({})),
  giving("no_list", { n: 1 }),
  giving("bytes", [{ raw: Buffer.from("hi") }]),
];`;

async function withPlugin(options = {}) {
  const device = await startDevice(options);
  device.put("plugin.mjs", plugin);
  // Otherwise a module hook would be left in this process.
  fs.mkdirSync(device.path("node_modules"));
  fs.symlinkSync(process.cwd(), device.path("node_modules/hubward"));
  return device.start({ plugins: ["./plugin.mjs"] });
}

test("columns keep their types and values through a plugin's step", async () => {
  const device = await withPlugin();
  device.put("in/a.csv", "time,n,price,seen\n2026-03-01T10:00:00Z,7,1.10,2026-03-02T10:00:00Z\n");
  const read = [{ read_files: "in/*" }, { cast: { price: "decimal(10,2)", seen: "timestamp" } }];
  const stored = [];
  for (const [name, between] of Object.entries({ plain: [], passed: [{ pass: {} }] })) {
    device.define(name, [...read, ...between, { write: `t.${name}` }]);
    await device.run(name);
    for await (const batch of readParquet((await device.files(`t.${name}`))[0]))
      stored.push([[...columnsOf(batch).values()].map(typeOf), await device.rows(`t.${name}`)]);
  }
  expect(stored[0][0]).toContain("integer");
  expect(stored[1]).toEqual(stored[0]);
});

test("a plugin's state has only its own keys, whatever they are called", async () => {
  const device = await withPlugin();
  device.define("p", [{ counter: {} }, { write: "t.out" }]);
  for (const _ of [1, 2]) await device.run("p");
  expect(await device.rows("t.out")).toMatchObject(["1", "2"].map((runs) => ({ runs, keys: "types" })));
});

test("a step that would lose or garble its rows fails its run, and says why", async () => {
  const device = await withPlugin();
  for (const [why, ...names] of [
    ["read()", "no_read"],
    ["push()", "counter", "no_push"],
    ["a list of objects", "no_list"],
    ["raw holds bytes", "bytes"],
  ]) {
    device.define("p", [...names.map((name) => ({ [name]: {} })), { write: "t.out" }]);
    const outcome = await device.run("p");
    expect(outcome, why).toMatchObject({ status: "failed", error: { code: "bad_plugin" } });
    expect(outcome.error.message).toContain(why);
  }
});

test("a message that a step sends to its parent process is ignored", async () => {
  useRealChildren();
  const device = await withPlugin({ pipelines: { execute: undefined } });
  device.define("p", [{ chatty: {} }, { write: "t.out" }]);
  expect(await device.run("p")).toMatchObject({ status: "succeeded" });
});

test("a client refuses what it cannot send exactly", async () => {
  const client = await connect({ url: (await startDevice({ mode: "daemon" })).url });
  for (const value of [1n, Number.NaN])
    await expect(client.query("SELECT $1", { params: [value] })).rejects.toMatchObject({ code: "bad_usage" });
  for (const rows of [{ n: 1 }, [null]])
    await expect(client.write("t.out", rows)).rejects.toMatchObject({ code: "bad_write" });
});
