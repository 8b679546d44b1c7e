// These features have their own tests by route. Here, their commands and flags must reach those routes.
import { expect, test } from "vitest";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";

async function pair() {
  const site = testSite();
  const { dir, url } = await startHub(site);
  const ship = await site.initSpoke(dir, "ship", url);
  const env = { HUBWARD_BUNDLES_ALLOWED_DIRS: site.root };
  const said =
    (where) =>
    async (...args) => {
      const { code, stdout, stderr } = await command(where, args, { env });
      return `${stdout}${stderr}exit ${code}`;
    };
  return { site, ship, hub: said(dir), spoke: said(ship) };
}

test("an admin rolls a deploy back, removes it, and ends keys and tokens", async () => {
  const { site, hub, spoke } = await pair();
  for (const table of ["one", "two"]) {
    await hub(
      "deploy",
      putFile(site.path("load.yaml"), `steps: [{ read_system: {} }, { write: plant.${table} }]`),
      "--all",
    );
  }
  expect(await hub("deploy", "load", "--all", "--rollback", "last")).toMatch(/must be 1 or more.*exit 1/s);
  expect(await hub("deploy", "load", "--all", "--rollback", "1")).toContain("as version 3");
  await spoke("sync");
  await spoke("run", "load");
  expect(await spoke("outbox")).toContain("plant/one/");
  await hub("deploy", "load", "--all", "--remove");
  expect(await hub("deploy", "--history")).toMatch(/^load +4 +removal/m);

  await hub("tokens", "add", "guest", "--level", "read", "--expires", "1h", "--database", "plant");
  expect(await hub("tokens", "list")).toMatch(/^guest +read +\S+Z +\S+Z +plant/m);
  await hub("tokens", "revoke", "guest");
  expect(await hub("audit", "--limit", "1")).toContain("DELETE /api/v1/tokens/guest");
  await hub("keys", "rotate");
  expect(await hub("keys", "retire")).toMatch(/key_in_use.*exit 5/s);
  expect(await hub("keys", "retire", "--force")).toContain("must join again: ship");
  expect(await hub("spokes", "rotate", "ship", "--revoke")).toContain("the old one has ended");
});

test("a backfill goes by drive, and one of its runs is retracted and brought back", async () => {
  const { site, ship, hub, spoke } = await pair();
  putFile(
    `${ship}/pipelines/days.yaml`,
    `steps: [{ read_system: {} }, { derive: { day: "'\${interval.start}'" } }, { write: plant.days }]`,
  );
  expect(await spoke("backfill", "days", "--from", "2026-03-01", "--to", "2026-03-03", "--every", "1d")).toContain(
    "2 runs, 0 failed",
  );
  putFile(site.path("drive/.keep"), "");
  const exported = await spoke("export", site.path("drive"), "--limit", "1");
  const [, bundle] = /Exported 1 artifact .* in bundle (\w+)/.exec(exported);
  await spoke("revert", bundle);
  expect(await spoke("status")).toContain("2 pending, 0 in flight, 0 exported");
  await spoke("sync");

  const { runs } = await commandJson(ship, ["runs", "list"]);
  const days = () => hub("query", "SELECT day[:10] FROM plant.days ORDER BY 1", "--format", "csv");
  await hub("retract", runs[0].id, "--reason", "a test");
  expect((await days()).match(/^2026-\S+/gm)).toEqual(["2026-03-01"]);
  await hub("retract", runs[0].id, "--undo");
  expect((await days()).match(/^2026-\S+/gm)).toEqual(["2026-03-01", "2026-03-02"]);
});
