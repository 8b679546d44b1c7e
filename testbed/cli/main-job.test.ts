import fs from "node:fs";
import { expect, test } from "vitest";
import { commandJson } from "../harness/commands.js";
import { hasShared, shared, testSite } from "../harness/fixture.js";
import { eventually, freePort, hubwardJson } from "../harness/processes.js";
import { putFile } from "../harness/site.js";

const nab = {
  machine_temperature_system_failure: [22_695, 1_950_101.877, 22_010],
  ambient_temperature_system_failure: [7267, 517_718.758, 7267],
  speed_6005: [2500, 204_767, 2495],
  occupancy_6005: [2380, 10_698.45, 0],
};

test.skipIf(!hasShared)(
  "the NAB files go from two daemons to SQL, over a link cut mid-transfer, with each process killed",
  async () => {
    const site = testSite();
    const { dir: hubDir } = await site.initHub();
    const listen = { HUBWARD_LISTEN: `127.0.0.1:${await freePort()}` };
    const hub = await site.serve(hubDir, listen);
    const names = Object.keys(nab);
    const env = { HUBWARD_SYNC_MAX_BACKOFF: "500ms" };
    const spokes = await Promise.all(
      ["north", "south"].map(async (id, side) => {
        const link = await site.link(hub.url, { silentAfterBytes: 12_000 });
        const dir = await site.initSpoke(hubDir, id, link.url);
        for (const name of names.filter((_, index) => index % 2 === side)) {
          const file = putFile(site.path("logs", `${name}.csv`), fs.readFileSync(`${shared}/data/nab/${name}.csv`));
          const steps = [{ read_files: { glob: file, time: "timestamp" } }, { write: { table: `nab.${name}` } }];
          fs.writeFileSync(`${dir}/pipelines/${name}.yaml`, JSON.stringify({ schedule: "* * * * * *", steps }));
        }
        return { dir, link, daemon: await site.serve(dir, env) };
      }),
    );

    for (const { link } of spokes) await eventually("an upload to be under way", () => link.up.bytes >= 12_000);
    for (const { link } of spokes) link.cut();
    await Promise.all([hub, ...spokes.map(({ daemon }) => daemon)].map((daemon) => daemon.stop("SIGKILL")));
    for (const { link } of spokes) link.shape = { cutEveryBytes: 50_000 };
    await Promise.all([site.serve(hubDir, listen), ...spokes.map(({ dir }) => site.serve(dir, env))]);
    for (const { dir } of spokes)
      await eventually("both tables", async () => (await commandJson(dir, ["status"])).synced === 2);

    const select = (name) =>
      `SELECT '${name}', count(*), round(sum(value)::DOUBLE, 3), count(*) FILTER (value > 50) FROM nab.${name}`;
    const { data } = await hubwardJson(hubDir, ["query", names.map(select).join(" UNION ALL ")]);
    expect(Object.fromEntries(data.map(([name, ...figures]) => [name, figures]))).toEqual(nab);
    const whole = { declared: 2, held: 2, missing: 0 };
    expect((await commandJson(hubDir, ["status"])).spokes).toMatchObject([whole, whole]);
    for (const dir of [hubDir, spokes[0].dir]) expect(await commandJson(dir, ["verify"])).toMatchObject({ ok: true });
  },
);

test("the demo brings this machine's readings from three spokes to one query", async () => {
  const { status, answer, alarms, link_cuts } = await hubwardJson(testSite().root, ["demo"]);
  expect(answer.data.map((row) => row.slice(0, 2))).toEqual([
    ["ferry", 2],
    ["station", 2],
    ["trawler", 2],
  ]);
  expect(status.spokes.map(({ missing }) => missing)).toEqual([0, 0, 0]);
  expect(alarms.data.map((row) => row.slice(2))).toEqual([
    [4.2, "raised"],
    [7.5, "cleared"],
  ]);
  expect(link_cuts).toBeGreaterThan(0);
});
