import fs from "node:fs";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { keepFile } from "../../hub/fleet/orders/files.js";
import { identityTables } from "../../hub/identity/schema.js";
import { startSpoke, type TestSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { look, signIn, testConsole } from "./fixture.js";

/** The first contact brings the order, and the next takes the answer back. */
const exchange = (spoke: TestSpoke) => spoke.sync().then(() => spoke.sync());
const editorOf = (page: Page) => page.getByRole("textbox", { name: "Pipeline" });
const textOf = (page: Page) => page.locator("textarea[name=text]").inputValue();
const click = (page: Page, name: string | RegExp) => page.getByRole("button", { name }).click();

async function write(page: Page, text: string): Promise<void> {
  await editorOf(page).click();
  await page.keyboard.press("ControlOrMeta+a");
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText(text);
}

const readings = [
  "at,pump,bar",
  ...[1.5, 6, 9.25, "x", 7].map((bar, at) => `2026-03-01 10:0${at}:00,p${at % 2},${bar}`),
];

test("an admin writes a pipeline, tries it on a sample, rolls it out, changes it and rolls it back", async () => {
  const { site, hub, page, pageAs } = await testConsole();
  const sample = putFile(site.path("logs/pumps.csv"), `${readings.join("\n")}\n`);
  const sites = putFile(site.path("logs/sites.txt"), "pump,deck\np0,fore\np1,aft\n");
  const settings = { "deploy.dirs": [site.path("logs")] };
  const trawler = await startSpoke(site, hub, "trawler", { settings });
  const ferry = await startSpoke(site, hub, "ferry");
  const text = `params:
  limit: 5
steps:
  - id: decks
    read_files: { glob: ${sites}, format: csv }
  - id: log
    read_files:
      glob: ${site.path("logs")}/*.csv
      time: at
      columns: { bar: double }
  - filter: bar > \${params.limit}
  - id: units
    derive: { kpa: bar * 100 }
  - from: [units, decks]
    join: pump
  - write: plant.pumps
`;

  await page.getByRole("link", { name: "Pipelines" }).click();
  await page.getByRole("link", { name: "New pipeline" }).click();
  await page.getByLabel("Name", { exact: true }).fill("pumps");
  await write(page, text.replace("bar * 100", "bar ** ").replace("time: at", "tyme: at"));
  await page.getByRole("status").getByText("2 mistakes").waitFor();
  await page.getByRole("img", { name: /log: 1 mistake; filter: line 11; units: 1 mistake/ }).waitFor();
  expect(await page.locator(".cm-lintRange-error").first().textContent()).toContain("tyme");
  await look(page, "pipeline-mistakes");

  // A refusal, and then the end of the session, both keep the text.
  await page.getByLabel("All spokes").check();
  await click(page, "Review the rollout");
  await page.getByRole("alert").getByText("has no setting tyme").waitFor();
  await write(page, text);
  await page.getByText("No mistakes").waitFor();
  await page.context().clearCookies();
  await page.goto("/console/deploy");
  await signIn(page, hub.adminToken);
  await expect.poll(() => textOf(page)).toBe(text);
  expect(await page.getByLabel("Name", { exact: true }).inputValue()).toBe("pumps");

  await page.getByLabel("Sample for log").setInputFiles(sample);
  await page.getByText("Not run. It needs the rows of decks").waitFor();
  await page.getByLabel("Sample for decks").setInputFiles(sites);
  await page
    .getByRole("row", { name: /p0 9.25 925(.0)? fore/ })
    .last()
    .waitFor();
  await page.getByText(/^pumps.csv:5: /).waitFor();
  await look(page, "pipeline-preview");

  await page.getByLabel("All spokes").check();
  await page.getByText("Parameters").click();
  await page.getByLabel("For each spoke").fill("id,limit\ntrawler,6.5");
  await click(page, "Review the rollout");
  await page.getByRole("heading", { name: "Roll pumps out to 2 spokes?" }).waitFor();
  await page.getByRole("row", { name: /trawler.*limit=6.5/ }).waitFor();
  expect(await hub.call("GET", "/api/v1/deploys")).toMatchObject({ rollouts: [] });
  await click(page, "Roll out");
  await page.getByText("2 waiting").waitFor();
  for (const spoke of [trawler, ferry]) await exchange(spoke);
  await page.getByRole("row", { name: /trawler applied version 1/ }).waitFor();
  await page.getByRole("row", { name: /ferry refused.*logs/ }).waitFor();
  await trawler.call("POST", "/api/v1/pipelines/pumps/runs", { wait: true });
  await trawler.sync();

  await page.getByRole("link", { name: "Edit" }).click();
  await write(page, text.replace("bar * 100", "bar * 10"));
  await page.locator(".cm-deletedChunk").getByText("100").waitFor();
  await page.getByText("No mistakes").waitFor();
  await look(page, "pipeline-edit");
  await page.keyboard.press("ControlOrMeta+Enter");
  await page.getByRole("heading", { name: "Difference from version 1, in force on 1 spoke" }).waitFor();
  await look(page, "pipeline-review");
  await click(page, "Roll out");
  await page.getByText("Version 2 is on its way").waitFor();
  await exchange(trawler);
  await page.getByRole("row", { name: /trawler applied version 2/ }).waitFor();
  await look(page, "pipeline-rollout");

  await page.getByRole("link", { name: "Roll back to version 1" }).click();
  await page.getByRole("row", { name: /trawler.*version 2.*limit=6.5/ }).waitFor();
  await click(page, "Roll back");
  await page.getByText("Version 3 is on its way").waitFor();
  await exchange(trawler);
  await page.getByRole("row", { name: /trawler applied version 3/ }).waitFor();
  const [first] = (await hub.call("POST", "/api/v1/query", { sql: "SELECT digest FROM hubward.runs" })).data;
  expect((await trawler.call("GET", "/api/v1/pipelines")).pipelines).toMatchObject([{ digest: first[0] }]);

  await page.goto("/console/deploy");
  await page.getByText("No mistakes").waitFor();
  expect(await textOf(page)).toContain("plant.readings");
  await page.goto("/console/pipelines");
  await look(page, "pipelines");
  await page.getByRole("link", { name: "Column origins" }).click();
  await page.getByLabel("Table").selectOption("plant.pumps");
  await click(page, "Show");
  await page.getByRole("row", { name: /kpa.*pumps version 1 or 3 bar of log \(read_files\), through units/ }).waitFor();
  await look(page, "origins");

  const reader = await pageAs({ level: "read" });
  await reader.goto("/console/order?name=pumps");
  await reader.getByRole("row", { name: /trawler applied/ }).waitFor();
  expect(await reader.getByRole("link", { name: /Edit|Roll back|Withdraw/ }).count()).toBe(0);
  expect((await reader.goto("/console/deploy?name=pumps"))?.status()).toBe(403);
  expect(fs.readdirSync(`${hub.dir}/work`).filter((name) => name.startsWith("preview"))).toEqual([]);
});

test("an edit keeps the files that went with a pipeline, and names a spoke that is too old for them", async () => {
  const { site, hub, page } = await testConsole();
  await (await startSpoke(site, hub, "barge")).sync();
  const spokes = identityTables(hub.node.db);
  const { vitals } = await spokes.selectFrom("spokes").select("vitals").executeTakeFirstOrThrow();
  await spokes
    .updateTable("spokes")
    .set({ vitals: JSON.stringify({ ...JSON.parse(vitals), version: "0.1.0" }) })
    .execute();
  const file = { name: "decks.csv", ...(await keepFile(hub.node, [Buffer.from("pump,deck\np0,fore\n")])) };
  const text = "steps:\n  - read_files: decks.csv\n  - write: plant.decks\n";
  await hub.call("POST", "/api/v1/deploys", { name: "decks", text, files: [file], labels: {} });

  await page.goto("/console/deploy?name=decks");
  await write(page, text.replace("plant", "ship"));
  await click(page, "Review the rollout");
  await page.getByText("It carries decks.csv, as in version 1.").waitFor();
  await page.getByRole("row", { name: /barge.*It runs 0.1.0/ }).waitFor();
  await click(page, "Roll out");
  await page.getByRole("row", { name: /barge cannot take this order/ }).waitFor();
  expect((await hub.call("GET", "/api/v1/deploys/history")).deployments[0]).toMatchObject({
    version: 2,
    files: [file],
  });

  await page.goto("/console/deploy");
  await write(page, "priorities:\n  - { table: plant.alarms, priority: soon }\n");
  await page.getByRole("status").getByText("1 mistake").waitFor();
  await write(page, "priorities:\n  - { table: plant.alarms, priority: urgent }\n");
  await page.getByText("No mistakes").waitFor();
  await write(page, "settings:\n  plugins: [a]\n");
  await page.getByRole("list", { name: "Mistakes" }).getByText("plugins").first().waitFor();
});
