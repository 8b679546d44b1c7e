import fs from "node:fs";
import path from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { joinHub } from "../../spoke/init.js";
import { realSystem } from "../../src/platform/system/system.js";
import { ackFrom, exportTo, fleet, flip, importFrom } from "../courier/fixture.js";
import { commandJson } from "../harness/commands.js";
import { openSpoke, withClockOff } from "../harness/nodes.js";
import { askHub } from "../harness/sql.js";
import { coverage, pumps, repair, snapshot } from "./fixture.js";

const stateOf = (spoke) => path.join(spoke.dir, "state/hubward.db");
const gather = (spoke) => spoke.node.gather(AbortSignal.timeout(60_000));
const forks = async (hub) => (await hub.call("GET", "/api/v1/forks")).forks;
const numbers = async (hub) => (await askHub(hub, "SELECT n FROM plant.pumps ORDER BY n")).data.flat();

test("a queued file rots; the rest ships, the hub names the gap, and repair sets the file aside", async () => {
  const { site, hub, spoke } = await fleet();
  await pumps(site, spoke)(1, 2);
  spoke.put("other", "fine");
  const [{ path: rotten }] = await spoke.node.outbox.next(1);
  flip(spoke.data(rotten), 20);
  expect(await spoke.sync()).toMatchObject({ sent: 1, skipped: 1 });
  expect((await askHub(hub, "SELECT path, reason FROM hubward.losses")).data).toEqual([
    [rotten, "The file was damaged before it was delivered."],
  ]);
  expect(await spoke.call("POST", "/api/v1/verify")).toMatchObject({ ok: false });
  expect(await repair(spoke)).toMatchObject({ ok: true });
  expect(fs.readdirSync(path.join(spoke.dir, "damaged"))).toHaveLength(1);
});

test.for([
  ["emptied", ""],
  ["overwritten", "not a database".repeat(1000)],
])("a state that was %s is rebuilt, and what the hub has is not sent again", async ([, content]) => {
  const { site, hub, spoke } = await fleet();
  const log = pumps(site, spoke);
  await log(1, 2);
  spoke.put("sent", "x".repeat(100_000));
  await spoke.sync();
  spoke.put("unsent", "y");
  await gather(spoke);
  await spoke.stop();
  fs.writeFileSync(stateOf(spoke), content);
  await spoke.start({ "discovery.settle": "0s" });

  await expect(log(3)).resolves.toMatchObject({ status: "failed" });
  expect(await repair(spoke)).toMatchObject({ ok: true });
  expect(spoke.node.uplink.sender.totals).toMatchObject({ sent: 1, bytes_sent: 1 });
  await log();
  await spoke.sync();
  expect(await numbers(hub)).toEqual([1, 2, 3]);
  expect(await coverage(hub)).toMatchObject({ held: 4, missing: 0, lost: 0, conflicts: 0 });
  expect(await forks(hub)).toMatchObject([{ kind: "rebuilt", rereads: [] }]);
});

test("`verify --repair` replaces a state whose ledger is damaged", async () => {
  const { hub, spoke } = await fleet();
  spoke.put("a", "1");
  await gather(spoke);
  await spoke.stop();
  new Database(stateOf(spoke)).exec("update ledger set text = replace(text, '\"a\"', '\"b\"')").close();
  expect(await commandJson(spoke.dir, ["verify", "--repair"])).toMatchObject({ ok: true });
  expect(fs.readFileSync(hub.data("ship/a"), "utf8")).toBe("1");
});

test("a clock that says 1970, 2099 and an hour ago stops nothing, and the hub shows the skew", async () => {
  let offset = 0;
  const options = { system: withClockOff(() => offset), settings: { "discovery.settle": "0s" } };
  const { site, hub, spoke, drive } = await fleet({ spoke: options });
  const log = pumps(site, spoke);
  const offsets = [-Date.now(), Date.UTC(2099, 0) - Date.now(), -3_600_000];
  for (const [index, next] of offsets.entries()) {
    offset = next;
    await log(2 * index);
    await exportTo(spoke, drive());
    await importFrom(hub, drive());
    expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 1 });
    await log(2 * index + 1);
    expect(await spoke.sync()).toMatchObject({ sent: 1 });
    expect(Math.abs((await coverage(hub)).clock_skew_ms - offset)).toBeLessThan(60_000);
  }
  expect(await numbers(hub)).toEqual([0, 1, 2, 3, 4, 5]);
  expect(await spoke.call("POST", "/api/v1/verify")).toMatchObject({ ok: true, checked: { artifacts: 6 } });
});

test("the hub names a clone, and --keep-data gives it its own identity with its backlog", async () => {
  const { site, hub, spoke } = await fleet();
  spoke.put("delivered", "0");
  await spoke.sync();
  await spoke.stop();
  fs.cpSync(spoke.dir, site.path("clone"), { recursive: true, preserveTimestamps: true });
  const clone = await openSpoke(site, site.path("clone"));
  await spoke.start();
  for (const round of [1, 2]) {
    spoke.put(`original${round}`, "1");
    clone.put(`clone${round}`, "2");
    for (const one of [spoke, clone]) await one.sync();
  }
  expect(await forks(hub)).toMatchObject([{ spoke_id: "ship", kind: "clone" }]);

  clone.put("backlog", "3");
  await gather(clone);
  await clone.stop();
  const invitation = await hub.invite("boat");
  await expect(joinHub(clone.dir, realSystem, invitation)).rejects.toMatchObject({ code: "already_initialized" });
  await joinHub(clone.dir, realSystem, invitation, true);
  await clone.start();
  expect(await clone.sync()).toMatchObject({ sent: 1 });
  expect(fs.readdirSync(hub.data("boat"))).toEqual(["backlog"]);
  expect(await coverage(hub, "boat")).toMatchObject({
    declared: 1,
    held: 1,
    unseen_entries: 0,
    lost_entries: 0,
    forks: 0,
  });
  expect(await commandJson(hub.dir, ["forks", "dismiss", "ship"])).toEqual({ dismissed: 1 });
  expect(await coverage(hub)).toMatchObject({ held: 5, missing: 0, forks: 0 });
  for (const one of [hub, clone]) expect(await one.call("POST", "/api/v1/verify")).toMatchObject({ ok: true });
});

test("a backlog that both copies deliver, each under its own ID, is flagged", async () => {
  const { site, hub, spoke } = await fleet();
  spoke.put("shared", "0");
  await gather(spoke);
  await spoke.node.api.app.request("/write?db=plant", { method: "POST", body: "buffered n=1i" }, { local: true });
  await spoke.stop();
  fs.cpSync(spoke.dir, site.path("clone"), { recursive: true, preserveTimestamps: true });
  await joinHub(site.path("clone"), realSystem, await hub.invite("boat"), true);
  await (await openSpoke(site, site.path("clone"))).sync();
  expect(await forks(hub)).toEqual([]);
  await (await spoke.start()).sync();
  expect(await forks(hub)).toMatchObject([{ spoke_id: "boat", kind: "twin", twins: 2 }]);
});

test("after a rollback new data is no duplicate, and source rows read again are flagged", async () => {
  const { site, hub, spoke } = await fleet();
  const log = pumps(site, spoke);
  await log(1);
  await spoke.sync();
  const rollBack = await snapshot(site, spoke);
  await log(2);
  await spoke.sync();
  await rollBack();
  await log(3);
  expect(await spoke.sync()).toMatchObject({ sent: 1, failed: 0 });
  expect(await numbers(hub)).toEqual([1, 2, 2, 3]);
  expect(await forks(hub)).toMatchObject([{ kind: "rollback", rereads: [{ pipeline: "pumps", from: "4", to: "6" }] }]);
});

test("writes that were buffered when the image was taken are not doubled by a rollback", async () => {
  const { site, hub, spoke } = await fleet();
  const write = (n) =>
    spoke.node.api.app.request("/write?db=plant", { method: "POST", body: `pumps n=${n}i` }, { local: true });
  await write(1);
  const rollBack = await snapshot(site, spoke);
  await spoke.sync();
  await rollBack();
  await write(2);
  await spoke.sync();
  expect(await numbers(hub)).toEqual([1, 2]);
});
