import { expect, test } from "vitest";
import { giveOrder } from "../../hub/fleet/orders/give.js";
import { fleet } from "../courier/fixture.js";
import { command, commandJson } from "../harness/commands.js";
import { withClockOff } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { deploy, rollouts, states } from "./fixture.js";

const system = { steps: [{ read_system: {} }, { write: "plant.system" }] };
const waves = async (hub) => (await hub.call("GET", "/api/v1/deploys")).waves;

async function four() {
  const clock = { aheadMs: 0 };
  const options = { system: withClockOff(() => clock.aheadMs) };
  const all = await fleet({ hub: options, spoke: options });
  const spokes = { ship: all.spoke };
  for (const id of ["a", "b", "c"]) spokes[id] = await all.addSpoke(id, options);
  const round = async () => {
    for (const one of Object.values(spokes)) await one.sync();
    return states(all.hub, "spoke");
  };
  await round();
  return { ...all, spokes, round, clock };
}

test("each wave goes once the one before has taken the order and been heard from well, and then later spokes get it", async () => {
  const { site, hub, round, clock, addSpoke } = await four();
  const file = putFile(site.path("system.yaml"), JSON.stringify(system));
  expect((await command(hub.dir, ["deploy", file, "--all", "--waves", "1,50%"])).stdout).toContain(
    "4 spokes, in 3 waves",
  );
  const first = { a: "applied", b: "queued", c: "queued", ship: "queued" };
  expect(await round()).toEqual(first);
  clock.aheadMs += 11 * 60_000;
  expect(await states(hub, "spoke")).toEqual(first);
  await round();
  expect(await round()).toEqual({ ...first, b: "applied", c: "applied" });
  await commandJson(hub.dir, ["orders", "stop", "system"]);
  clock.aheadMs += 11 * 60_000;
  await round();
  expect((await round()).ship).toBe("queued");
  await commandJson(hub.dir, ["orders", "continue", "system"]);
  await (await addSpoke("late")).sync();
  expect(Object.values(await round())).toEqual(Array(5).fill("applied"));
  expect(await waves(hub)).toEqual([]);
});

test("a rollout stops at a refusal, and the spokes behind it keep what they had", async () => {
  const { hub, round } = await four();
  await deploy(hub, "system", system);
  await round();
  await deploy(hub, "system", { steps: [{ command: ["id"] }, { write: "a.b" }] }, { waves: [1], watch: "0s" });
  await round();
  expect(await round()).toEqual({ a: "refused", b: "queued", c: "queued", ship: "queued" });
  expect((await rollouts(hub)).map(({ running }) => running)).toEqual([1, 1, 1, 1]);
  expect((await command(hub.dir, ["orders"])).stdout).toMatch(/has stopped\. a refused it: .*run a command/s);
  await hub.call("POST", "/api/v1/deploys", { name: "system", version: 1, labels: {} });
  expect(Object.values(await round())).toEqual(Array(4).fill("applied"));
  expect(await waves(hub)).toEqual([]);
});

test("a rollout stops when a wave turns unhealthy, but not for what was wrong before", async () => {
  const { hub, spokes, round, clock } = await four();
  const failing = {
    retries: 0,
    steps: [{ read_system: {} }, { check: { expression: "false", action: "fail" } }, { write: "a.b" }],
  };
  const fail = async (name) =>
    expect((await spokes.a.call("POST", `/api/v1/pipelines/${name}/runs`, { wait: true })).status).toBe("failed");
  await deploy(hub, "old", failing, { spokes: ["a"] });
  await round();
  await fail("old");
  await round();
  await deploy(hub, "new", failing, { waves: [1] });
  await round();
  expect(await waves(hub)).toEqual([{ name: "new", version: 1, wave: 1, waves: 2 }]);
  await fail("new");
  clock.aheadMs += 11 * 60_000;
  await round();
  expect(await waves(hub)).toMatchObject([
    { wave: 1, stopped: expect.stringMatching(/^a has turned unhealthy: .*new/) },
  ]);
});

test("a parameter needs no default where a file gives the values, and a spoke that lacks one is named", async () => {
  const { site, hub, round } = await four();
  const text = (param) =>
    `every: 1h\nparams:\n  site: ${param}\nsteps:\n  - read_system: {}\n  - derive: { site: "\${params.site}" }\n  - write: a.b\n`;
  const values = putFile(site.path("sites.csv"), "id,site\na,north\nb,south\nc,\n");
  const deploying = (param, ...aim) =>
    command(hub.dir, ["deploy", putFile(site.path("p.yaml"), text(param)), "--params", values, ...aim]);
  const first = await deploying("{ type: text }", "--all");
  expect(first).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^c: It has no value for site, and cannot.*\nship: /),
  });
  expect(await round()).toEqual({ a: "applied", b: "applied", c: "refused", ship: "refused" });
  expect((await deploying("west", "--spoke", "ship")).stdout).toContain(
    "ship: It has no value for site, and gets the default, west.",
  );
  expect((await deploying("west", "--spoke", "shp")).stderr).toMatch(/no spoke shp.*ship/s);
});

test.each([
  ["replaced", (hub) => hub.call("POST", "/api/v1/sync-spokes/ship/replace", {})],
  [
    "removed",
    async (hub) => {
      await hub.call("DELETE", "/api/v1/sync-spokes/ship");
      await hub.call("POST", "/api/v1/sync-spokes", { spoke_id: "ship" });
    },
  ],
])("what a %s device had is not claimed of the one that takes its place", async (_, change) => {
  const { hub, spoke } = await fleet();
  await deploy(hub, "system", system);
  await hub.call("POST", "/api/v1/orders/ask", { for: "status", labels: {} });
  await spoke.sync();
  await change(hub);
  expect(await states(hub)).toEqual({ system: "waiting", "ask:status": "refused" });
  expect((await rollouts(hub)).at(-1)?.running).toBeUndefined();
});

test("`stop` holds back every rollout under a name, as a mixed fleet's upgrades are", async () => {
  const { hub } = await four();
  await deploy(hub, "system", system, { spokes: ["a", "b"], waves: ["1"] });
  await deploy(hub, "system", system, { spokes: ["c", "ship"], waves: ["1"] });
  await hub.call("POST", "/api/v1/orders/stop", { name: "system" });
  expect((await waves(hub)).map(({ stopped }) => stopped !== undefined)).toEqual([true, true]);
});

test("an errand does not take the place of a pipeline that has its name", async () => {
  const { hub } = await fleet();
  await deploy(hub, "upgrade", system);
  const upgrading = () =>
    giveOrder(hub.node, { name: "upgrade", kind: "upgrade", text: "{}", aim: { labels: {} } }, "a");
  await expect(upgrading()).rejects.toMatchObject({ code: "name_taken" });
  await hub.call("POST", "/api/v1/deploys", { name: "upgrade", remove: true, labels: {} });
  await upgrading();
  await expect(deploy(hub, "upgrade", system)).rejects.toMatchObject({ code: "name_taken" });
});
