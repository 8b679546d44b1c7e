import fs from "node:fs";
import { expect, test } from "vitest";
import { readFleetFile } from "../../hub/fleet/registry/fleet-file.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";

const spokes = "/api/v1/sync-spokes";

test("a spoke is added, labelled, disabled, rotated and removed, and its files stay", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  spoke.put("a", "123");
  await spoke.sync();
  await hub.call("PATCH", `${spokes}/ship`, { name: "MS Ship", labels: { region: "north", kind: "ferry" } });
  const view = await hub.call("PATCH", `${spokes}/ship`, { labels: { kind: "" } });
  expect(view).toMatchObject({ name: "MS Ship", enabled: true, files_received: 1, bytes_received: 3 });
  expect(view.labels).toEqual({ region: "north" });

  await hub.call("POST", `${spokes}/ship/disable`);
  await expect(spoke.sync()).rejects.toMatchObject({ code: "spoke_disabled" });
  await hub.call("POST", `${spokes}/ship/enable`);
  await spoke.sync();

  const { join } = await hub.call("POST", `${spokes}/ship/rotate`, { revoke: true });
  await expect(spoke.sync()).rejects.toMatchObject({ code: "bad_mac" });
  expect(await joinHub(spoke.dir, spoke.system, decodeJoinCode(join.replace(/.{60}/g, "$&\r\n ")))).toMatchObject({
    rejoined: true,
  });
  await (await spoke.start()).sync();

  expect(await hub.call("DELETE", `${spokes}/ship`)).toMatchObject({ deleted: true });
  await expect(spoke.sync()).rejects.toMatchObject({ code: "bad_token" });
  await expect(hub.call("GET", `${spokes}/ship`)).rejects.toMatchObject({ status: 404 });
  expect(fs.readFileSync(hub.data("ship/a"), "utf8")).toBe("123");
});

test("no secret or token is stored or listed in the clear", async () => {
  const hub = await startHub(testSite());
  const { secret, token } = await hub.invite("ship");
  const listed = JSON.stringify([await hub.call("GET", spokes), await hub.call("GET", "/api/v1/tokens")]);
  await hub.stop();
  const files = fs.readdirSync(hub.dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map((file) => fs.readFileSync(`${file.parentPath}/${file.name}`, "latin1")).join() + listed;
  expect(stored).toContain("ship");
  for (const value of [secret, token, hub.adminToken]) expect(stored).not.toContain(value);
});

test("each level of token opens its own routes, and a spoke's only the sync routes", async () => {
  const hub = await startHub(testSite());
  const add = async (level) => (await hub.call("POST", "/api/v1/tokens", { name: `a ${level}`, level })).token;
  const tokens = {
    none: "",
    read: await add("read"),
    write: await add("write"),
    admin: hub.adminToken,
    spoke: (await hub.invite("ship")).token,
  };
  const statusOf = async (method, route, token) =>
    (
      await fetch(hub.url + route.replace(/:\w+(\{.*\})?/g, "x"), {
        method,
        headers: token ? { authorization: `Bearer ${token}` } : {},
      })
    ).status;
  const statuses = (method, route) => Promise.all(Object.values(tokens).map((token) => statusOf(method, route, token)));
  expect(await statuses("GET", "/health")).toEqual([200, 200, 200, 200, 200]);
  expect(await statuses("GET", "/api/v1/status")).toEqual([401, 200, 200, 200, 403]);
  expect(await statuses("GET", spokes)).toEqual([401, 403, 403, 200, 403]);
  expect(await statuses("POST", "/api/v1/sync/pack")).toEqual([401, 403, 400, 400, 400]);
  for (const { method, path, access } of hub.node.api.routes) {
    if (access !== "sync" && access !== "public") expect(await statusOf(method, path, tokens.spoke), path).toBe(403);
  }
  await hub.call("DELETE", "/api/v1/tokens/a read");
  expect(await statusOf("GET", "/api/v1/status", tokens.read)).toBe(401);
});

test("enrolling a fleet is safe to repeat", async () => {
  const hub = await startHub(testSite());
  const enrol = async (list) => (await hub.call("POST", `${spokes}/enrol`, { spokes: list })).spokes;
  const [first] = await enrol([{ spoke_id: "a", labels: { region: "north" } }]);
  const again = await enrol([{ spoke_id: "a", labels: { region: "south" } }, { spoke_id: "b" }]);
  expect(again).toEqual([
    { spoke_id: "a", created: false },
    expect.objectContaining({ created: true, join: expect.any(String) }),
  ]);
  expect((await hub.node.registry.credentials("a")).secret).toBe(first.secret);
  expect((await hub.node.registry.get("a")).labels).toEqual({ region: "south" });
});

const fleet = [
  { spoke_id: "007", name: "Nord, MS", labels: { home_port: "Tromsø" } },
  { spoke_id: "b", name: undefined, labels: {} },
];

test.each([
  'id,name,home_port\n007,"Nord, MS",Tromsø\nb,,\n',
  "\ufeffSpoke ID;Name;Home Port\r\n007;Nord, MS;Tromsø\r\n;;\r\nb;;",
  "Fleet list\tmade by\tthe office\n\nID\tNAME\tlabels\n 007 \tNord, MS\thome_port=Tromsø\nb\t\t\n",
])("a fleet file reads the same however it was saved: %j", async (text) => {
  expect(await readFleetFile(putFile(testSite().path("fleet.csv"), text))).toEqual(fleet);
});

test.each([
  ["name,port\na,b\n", "no line names an `id` column"],
  ["id,name\na,x\na,y\n", "line 3: a is listed twice"],
  ["id,name\na,x\n,y\n", "line 3: the ID must"],
  ["id,name\na,x,extra\n", "line 2: it has 3 fields"],
  ["id,built\na,1\nTotal,1\n", "line 3: this looks like a row of totals"],
  ["id,name\n", "lists no spokes"],
])("a bad fleet file is refused by its line: %j", async (text, problem) => {
  await expect(readFleetFile(putFile(testSite().path("fleet.csv"), text))).rejects.toThrow(problem);
});
