import { expect, test } from "vitest";
import { noise } from "../harness/fixture.js";
import { startSpoke, type TestSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { runOn, valuesOn } from "../reruns/fixture.js";
import { look, testConsole } from "./fixture.js";

test("an operator sees what is alarmed, ailing and over budget, as far as the token reaches", async () => {
  const { site, hub, page, pageAs } = await testConsole();
  const links = (monthly_budget: string) => ({ settings: { links: [{ name: "sat", monthly_budget }] } });
  const trawler = await startSpoke(site, hub, "trawler", links("50GB"));
  const ferry = await startSpoke(site, hub, "ferry", links("200kB"));
  const log = (name: string, ...rows: string[]) =>
    putFile(site.path(`logs/${name}.csv`), `at,engine,celsius\n${rows.map((row) => `2026-03-01 ${row}\n`).join("")}`);
  const steps = [
    { read_files: { glob: site.path("logs/*.csv"), time: "at", settle: 0 } },
    { alarm: { when: "celsius > 90", by: "engine" } },
    { write: "plant.alarms" },
  ];
  putFile(`${trawler.dir}/pipelines/heat.yaml`, JSON.stringify({ steps }));
  const watch = () => trawler.call("POST", "/api/v1/pipelines/heat/runs", { wait: true }).then(() => trawler.sync());
  log("a", "10:00,port,95", "10:01,<b>aft</b>,97.5");
  await watch();
  for (let file = 0; file < 6; file++) ferry.put(`video/clips/${file}.bin`, noise(60_000));
  await ferry.sync().catch(() => {});

  await page.getByRole("link", { name: "Operations" }).click();
  await page.getByRole("row", { name: /engine <b>aft<\/b>.*Raised trawler.*celsius 97.5/ }).waitFor();
  await page.getByRole("heading", { name: "2 open alarms" }).waitFor();
  await look(page, "alarms");
  log("b", "10:02,port,60");
  await watch();
  await page.getByRole("heading", { name: "1 open alarm" }).waitFor();

  await page.getByRole("link", { name: "Alerts" }).click();
  await page.getByRole("row", { name: /ferry budget/ }).waitFor();
  await look(page, "alerts");
  await page.getByRole("link", { name: "Spending" }).click();
  await page.getByRole("row", { name: /trawler/ }).waitFor();
  expect(await page.locator("tbody tr").allInnerTexts()).toEqual([
    expect.stringMatching(/ferry.*Budget spent.* of 200.0 kB/s),
    expect.stringMatching(/trawler.*Within budget.* of 50.0 GB/s),
  ]);
  await look(page, "spending");

  const crew = await pageAs({ level: "read", spokes: ["ferry"] });
  for (const tab of ["operations", "operations/alerts", "operations/spending", "pipelines"]) {
    expect((await crew.goto(`/console/${tab}`))?.status()).toBe(200);
    expect(await crew.content()).not.toContain("trawler");
  }
  const analyst = await pageAs({ name: "analyst", level: "read", databases: ["plant"] });
  await analyst.getByRole("link", { name: "Operations" }).click();
  await analyst.getByRole("heading", { name: "1 open alarm" }).waitFor();
  expect(await analyst.getByRole("link", { name: /Spending|Orders|Alerts/ }).count()).toBe(0);
});

test("an admin steers a rollout's waves, asks a spoke, and withdraws an order", async () => {
  const { site, hub, page, pageAs } = await testConsole();
  const click = (name: string) => page.getByRole("button", { name }).click();
  const row = (name: RegExp) => page.getByRole("row", { name }).waitFor();
  const said = (text: string) => page.getByRole("alert").getByText(text).waitFor();
  const allowed = { settings: { "deploy.dirs": [site.path("logs")], "deploy.allow": ["logs"] } };
  const spokes: TestSpoke[] = [];
  for (const id of ["barge", "ferry", "trawler"])
    spokes.push(await startSpoke(site, hub, id, id === "barge" ? {} : allowed));
  async function exchange() {
    for (const spoke of [...spokes, ...spokes]) await spoke.sync();
    await page.reload();
  }
  await exchange();
  const text = `steps:\n  - read_files: ${site.path("logs")}/*.csv\n  - write: plant.pumps\n`;
  await hub.call("POST", "/api/v1/deploys", { name: "pumps", text: `${text}# first`, labels: {}, spokes: ["trawler"] });

  await page.goto("/console/deploy?name=pumps");
  expect(await page.getByLabel("IDs").inputValue()).toBe("trawler");
  await page.getByLabel("IDs").fill("");
  await click("Review the rollout");
  await said("No spoke is named");
  await page.getByLabel("All spokes").check();
  await page.getByText("In waves").click();
  await page.getByLabel("Sizes of the first waves").fill("1, 1");
  await click("Review the rollout");
  await row(/ferry wave 2/);
  await click("Roll out");
  await said("Version 2 is on its way to barge. The others follow in waves.");
  await exchange();
  await page.getByText("pumps version 2 has stopped after wave 1 of 3").waitFor();
  await row(/ferry wave 2 in a later wave/);
  await look(page, "order-waves");

  await click("Continue…");
  await page.getByText("Version 2 goes now to 1 spoke: ferry.").waitFor();
  await look(page, "order-continue");
  await click("Let it go");
  await said("Wave 2 of 3 has gone");
  await click("Stop…");
  await page.getByText("held back from 1 spoke: trawler").waitFor();
  await click("Stop the rollout");
  await said("has stopped after wave 2 of 3");
  await exchange();
  await row(/ferry wave 2 applied version 2/);
  await row(/trawler wave 3 in a later wave version 1/);

  await page.getByRole("link", { name: "Withdraw from ferry" }).click();
  await page.getByText("It stops running there").waitFor();
  await click("Withdraw it");
  await said("Withdrew pumps from ferry");
  await exchange();
  const pipelinesOf = async (spoke: TestSpoke) => (await spoke.call("GET", "/api/v1/pipelines")).pipelines.length;
  expect(await Promise.all(spokes.map(pipelinesOf))).toEqual([0, 0, 1]);

  await page.goto("/console/operations/orders");
  await page.getByRole("link", { name: "Ask spokes…" }).click();
  await page.getByLabel("Status").check();
  await page.getByLabel("IDs").fill("barge fery");
  await click("Ask");
  await said("There is no spoke fery");
  expect(await page.getByLabel("IDs").inputValue()).toBe("barge fery");
  await look(page, "order-ask");
  await page.getByLabel("IDs").fill("barge ferry");
  await click("Ask");
  await said("Asked barge, ferry");
  await exchange();
  await row(/barge refused/);
  await expect
    .poll(() => exchange().then(() => page.locator("main").innerText()), { timeout: 60_000 })
    .toContain("1 done");
  await page.getByRole("link", { name: "Read the answer of ferry" }).click();
  await page.locator("pre").getByText("ferry").waitFor();
  await look(page, "order-answer");

  const reader = await pageAs({ level: "read" });
  await reader.goto("/console/operations/orders");
  await reader.getByRole("row", { name: /ask:status 1 refused 1 done/ }).waitFor();
  expect(await reader.getByRole("button", { name: /Continue|Stop/ }).count()).toBe(0);
  for (const action of ["continue", "stop", "withdraw", "ask"])
    expect((await reader.goto(`/console/order/${action}?name=pumps&version=2`))?.status()).toBe(403);
  await page.goto("/console/operations/orders");
  await look(page, "orders");
});

test("an admin repairs a bad version's rows, undoes that, and accepts a device's own rerun", async () => {
  const { site, hub, page } = await testConsole();
  const spoke = await startSpoke(site, hub, "trawler", { settings: { "deploy.dirs": [site.path("logs")] } });
  putFile(site.path("logs/a.csv"), "n\n1\n2\n3\n");
  async function deploy(filter: string) {
    const steps = [{ read_files: { glob: site.path("logs/*.csv"), settle: 0 } }, { filter }, { write: "plant.pumps" }];
    await hub.call("POST", "/api/v1/deploys", { name: "pumps", text: JSON.stringify({ steps }), labels: {} });
    await spoke.sync();
  }
  async function confirm(link: string, plan: string, button: string, outcome: string) {
    await page.getByRole("link", { name: link }).first().click();
    await page.getByText(plan).waitFor();
    await page.getByRole("button", { name: button }).click();
    await page.getByRole("alert").getByText(outcome).waitFor();
  }
  await deploy("n > 2");
  await runOn(spoke);
  await deploy("n > 0");
  expect(await valuesOn(hub)).toEqual([3]);

  await page.goto("/console/order?name=pumps");
  await page.getByRole("link", { name: "Rerun what version 1 read" }).click();
  await page.getByLabel("All spokes").check();
  await page.getByRole("button", { name: "Order the rerun" }).click();
  await page.getByRole("row", { name: /pumps version 1 ordered by admin trawler ordered/ }).waitFor();
  await expect.poll(() => spoke.sync().then(() => valuesOn(hub)), { timeout: 60_000 }).toEqual([1, 2, 3]);
  await confirm("Undo…", "1 old row will come back in place of 3 new rows", "Undo", "Brought back 1 old row");
  expect(await valuesOn(hub)).toEqual([3]);

  await spoke.sync();
  await spoke.call("POST", "/api/v1/reruns", { pipeline: "pumps", since: 0 });
  await spoke.sync();
  await page.getByRole("row", { name: /started on the device trawler waits for an admin/ }).waitFor();
  await look(page, "reruns");
  expect(await valuesOn(hub)).toEqual([3]);
  await confirm("Accept…", "3 new rows will take the place of 1 old row", "Accept", "Put 3 new rows");
  expect(await valuesOn(hub)).toEqual([1, 2, 3]);
});
