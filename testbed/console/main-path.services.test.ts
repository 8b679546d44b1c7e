import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { openSpoke, startSpoke, withClockOff } from "../harness/nodes.js";
import { hubwardJson } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { startPostgres } from "../services/postgres.js";
import { startS3 } from "../services/s3.js";
import { behindNginx, look, putHour, startFirefox, testConsole } from "./fixture.js";

async function onPostgresAndS3(site) {
  const [postgres, s3] = [await startPostgres(site), await startS3(site)];
  return testConsole({ system: { env: { ...s3.environment(), HUBWARD_STATE_URL: await postgres.database() } } }, site);
}

test.each([
  ["over TLS behind nginx", (site) => testConsole({}, site, behindNginx)],
  ["on PostgreSQL and S3", onPostgresAndS3],
  ["in Firefox", (site) => testConsole({}, site, { launch: startFirefox })],
])("%s, an admin registers a spoke, sees its data arrive, finds a gap and charts a query", async (_, start) => {
  const { site, hub, page } = await start(testSite());
  await page.getByText("No spokes yet").waitFor();
  await page.getByRole("link", { name: "Add a spoke" }).first().click();
  await page.locator("[name=id]").fill("trawler");
  await page.locator("[name=labels]").fill("fleet=north");
  await page.getByRole("button", { name: "Add spoke" }).click();
  const command = await page.locator("#secret").textContent();
  await look(page, "join");
  await hubwardJson(site.path("trawler"), command.split(" ").slice(1));

  await page.getByRole("link", { name: "Fleet" }).click();
  await page.getByText("Not heard from yet").waitFor();
  const settings = {
    links: [{ name: "satellite", lowest_priority: "normal", monthly_budget: "1MB" }],
    priorities: [{ path: "**/late.parquet", priority: "low" }],
  };
  const trawler = await openSpoke(site, site.path("trawler"), { settings });
  const ferry = await startSpoke(site, hub, "ferry");
  const tug = await startSpoke(site, hub, "tug", { system: withClockOff(() => 200_000) });
  for (const [phase, spoke] of [trawler, ferry, tug].entries()) {
    for (let hoursAgo = 0; hoursAgo < 20; hoursAgo++) await putHour(spoke, hoursAgo, phase);
  }
  const steps = [
    { id: "read", read_files: putFile(site.path("pumps.csv"), "bar\n1\n2\n99\n") },
    { check: [{ range: { column: "bar", max: 10 }, action: "quarantine" }] },
    { write: "plant.pumps" },
    { from: "read", aggregate: { values: { rows: "count(*)" } } },
    { id: "totals", write: "plant.totals" },
  ];
  fs.writeFileSync(path.join(trawler.dir, "pipelines/pumps.yaml"), JSON.stringify({ steps }));
  await trawler.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  for (const spoke of [trawler, ferry, tug]) await spoke.sync();
  for (const content of ["one", "other"]) {
    ferry.put("manifest.txt", content);
    await ferry.sync();
  }
  // With no reload.
  await page.getByText("1 artifact in conflict").waitFor();
  await page.getByRole("row", { name: /trawler.*by link/ }).waitFor();
  await look(page, "fleet");
  await page.keyboard.press("/");
  await page.keyboard.type("fleet=north");
  await page.getByRole("link", { name: "ferry" }).waitFor({ state: "detached" });

  await page.getByRole("link", { name: "trawler" }).click();
  await page.getByRole("img", { name: /check: 3 → 2, 1 rejected/ }).waitFor();
  await look(page, "spoke");

  await page.getByRole("link", { name: "Coverage" }).click();
  await page.locator("a.slot.missing").first().waitFor();
  await look(page, "coverage");
  await page.locator("a.slot.missing").first().click();
  await page.getByText(/Gaps in engine.coolant/).waitFor();
  await page
    .getByRole("cell", { name: /late\.parquet/ })
    .first()
    .waitFor();
  await look(page, "gaps");

  await page.getByRole("link", { name: "Query" }).click();
  // The editor shows before the script that listens for its shortcut has run.
  await page.waitForURL(/\/query/, { waitUntil: "load" });
  const sql =
    "SELECT time_bucket(INTERVAL 5 MINUTES, time) AS time, _spoke, avg(celsius) AS celsius\nFROM engine.coolant\nGROUP BY ALL ORDER BY ALL";
  await page.getByRole("textbox", { name: "SQL" }).fill(sql);
  await page.keyboard.press("Control+Enter");
  await page.getByText(/Incomplete: in engine.coolant, trawler.* lacks .*2 artifacts of trawler/).waitFor();
  await look(page, "table");
  await page.getByRole("button", { name: "Chart", exact: true }).click();
  await page.locator("#chart svg").waitFor();
  expect(await page.locator("#chart .name").allTextContents()).toEqual(["ferry", "trawler", "tug"]);
  await look(page, "chart");
  await page.getByRole("button", { name: "CSV", exact: true }).click();
  await page.getByText("Downloaded query-incomplete.csv").waitFor();
  // In Firefox, Playwright has no event for a file that a script saves.
  const linesIn = (name) =>
    fs
      .readFileSync(site.path(`downloads/${name}`), "utf8")
      .trimEnd()
      .split("\n").length;
  await expect
    .poll(() => fs.readdirSync(site.path("downloads")).map(linesIn), { timeout: 30_000 })
    .toEqual([1 + 58 * 12]);

  await page.goto("/console/spokes/ferry/conflicts");
  await page.getByRole("button", { name: "Use this copy" }).last().click();
  await page.getByRole("heading", { name: "Use this copy of manifest.txt?" }).waitFor();
  await page.getByRole("button", { name: "Use this copy" }).click();
  await page.getByText("No conflicts").waitFor();
  await page.getByRole("link", { name: "Manage" }).click();
  await look(page, "manage");
  await page.getByRole("button", { name: "Rotate…" }).click();
  await page.getByRole("button", { name: "Rotate", exact: true }).click();
  await page.getByText("ferry has a new secret").waitFor();

  await trawler.stop();
  await page.goto((await site.serve(trawler.dir)).url);
  await page.getByText("Data is waiting to be delivered").waitFor();
  await look(page, "device");
});
