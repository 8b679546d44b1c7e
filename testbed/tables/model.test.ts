import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { type Disk, realDisk } from "../../src/platform/system/disk.js";
import { commandJson } from "../harness/commands.js";
import { noise, testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { parquet, SqlHub } from "../harness/sql.js";

/** Each artifact has `count` rows of its own number, all at one time. */
const rowsOf = (id: number, count: number) =>
  `SELECT TIMESTAMPTZ '2026-01-30' + to_days(${id % 4}) AS time, ${id}::${id % 5 ? "BIGINT" : "DOUBLE"} AS id FROM range(${count})`;
const summary = "SELECT _artifact, id::BIGINT, count(*) FROM plant.pumps GROUP BY ALL ORDER BY 2";

/** A disk that, once armed, refuses everything from some operation on, as if the process had died there. */
function dyingDisk() {
  const state = { left: Number.POSITIVE_INFINITY };
  const step = () => {
    if (--state.left < 0) throw new Error("the power is off");
  };
  const disk: Disk = {
    ...realDisk,
    sync: async (target) => realDisk.sync(target).then(step),
    rename: async (from, to) => realDisk.rename(from, to).then(step),
    remove: async (target) => (state.left < 0 ? step() : realDisk.remove(target).then(step)),
  };
  return { disk, state };
}

test.each([1, 2, 3])(
  "deliveries, merges, crashes, retractions and queries match a plain model (seed %i)",
  async (seed) => {
    const dice = noise(4000, seed).values();
    const roll = (sides: number) => (dice.next().value ?? 0) % sides;
    const { disk, state } = dyingDisk();
    const hub = await SqlHub.create({ HUBWARD_ICEBERG_KEEP_SNAPSHOTS: "0s" }, { disk });
    const model: { spoke: string; path: string; id: number; count: number; bytes: Buffer; hidden: boolean }[] = [];
    const expected = () =>
      model.filter(({ hidden }) => !hidden).map((one) => [`${one.spoke}/${one.path}`, one.id, one.count]);
    const pick = () => model[roll(model.length)] as (typeof model)[number];

    async function deliver() {
      const [id, count, spoke] = [model.length, 1 + roll(5), `ship-${roll(2)}`];
      const one = {
        spoke,
        path: `plant/pumps/${id}.parquet`,
        id,
        count,
        bytes: await parquet(rowsOf(id, count)),
        hidden: false,
      };
      await hub.deliver(spoke, { [one.path]: one.bytes });
      model.push(one);
    }

    const actions = [
      deliver,
      async function redeliver() {
        const one = pick();
        expect(await hub.deliver(one.spoke, { [one.path]: one.bytes })).toEqual(["already_present"]);
      },
      async function retractOrUndo() {
        const one = pick();
        one.hidden = !one.hidden;
        await hub.call("POST", "retract", { target: `${one.spoke}/${one.path}`, undo: !one.hidden });
      },
      async function queryWhileMerging() {
        let result: unknown;
        const merging = hub.call("POST", "compact").then((reply) => {
          result = reply;
        });
        await deliver();
        while (!result) expect(await hub.rows(summary)).toEqual(expected());
        await merging;
        expect(result).toMatchObject({ problems: [] });
      },
      async function crashWhileMerging() {
        state.left = roll(16);
        await hub.call("POST", "compact");
        await hub.close().catch(() => hub.node.db.destroy());
        state.left = Number.POSITIVE_INFINITY;
        await hub.open();
      },
    ];
    for (let round = 0; round < 10; round++) {
      for (let files = 0; files < 4; files++) await deliver();
      await actions[roll(actions.length)]?.();
      expect(await hub.rows(summary)).toEqual(expected());
    }

    await hub.call("POST", "compact");
    expect(await hub.call("POST", "verify")).toMatchObject({ ok: true });
    const listed = await hub.rows("SELECT DISTINCT coalesce(merged_into, location) FROM hubward.artifacts");
    const onDisk = fs
      .readdirSync(hub.dir, { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(".parquet"));
    expect(onDisk.sort()).toEqual(listed.flat().sort());
    await hub.remove();
  },
);

test("a hub that is killed while it merges has each row once", async () => {
  const hub = await SqlHub.create();
  const site = testSite();
  site.onClose(() => fs.rmSync(hub.dir, { recursive: true }));
  const bytes = await parquet(rowsOf(1, 10));
  const files = Object.fromEntries(Array.from({ length: 5 }, (_, n) => [`plant/pumps/${n}.parquet`, bytes]));
  for (let spoke = 0; spoke < 12; spoke++) await hub.deliver(`ship-${spoke}`, files);
  await hub.close();
  const merged = path.join(hub.dir, "tables/plant/pumps");
  for (const spokes of [2, 7]) {
    const daemon = await site.serve(hub.dir, { HUBWARD_COMPACTION_EVERY: "10ms", HUBWARD_COMPACTION_MIN_AGE: "0" });
    await eventually("some merges", () => fs.existsSync(merged) && fs.readdirSync(merged).length >= spokes);
    await daemon.stop("SIGKILL");
    const answer = await commandJson(hub.dir, ["query", "SELECT count(*), count(DISTINCT _artifact) FROM plant.pumps"]);
    expect(answer).toMatchObject({ data: [[600, 60]], complete: true });
  }
});
