import fs from "node:fs";
import { expect, test } from "vitest";
import { look, signIn, testConsole } from "./fixture.js";
import { deliver, openQuery, readings, runSql, settled } from "./readings.js";

const slow = "SELECT sum(hash(range)) FROM range(1e13::BIGINT)";
const editorOf = (page) => page.getByRole("textbox", { name: "SQL" });
const textOf = (page) => page.locator("textarea").inputValue();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

async function running(hub) {
  const metrics = await (await hub.fetch("GET", "/metrics")).text();
  return Number(/^hubward_queries_running\S* (\d+)/m.exec(metrics)[1]);
}

async function withPumps(options) {
  const made = await testConsole(options);
  const columns = `range / 7 AS bar, 'a' AS "group", 1 AS "flow rate"`;
  await deliver(made.hub, "mill", "plant/pumps/a.parquet", readings(columns, 100));
  await openQuery(made.page);
  return made;
}

async function downloaded(page, format) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, format)]);
  expect(file.suggestedFilename()).toBe(`query.${format.toLowerCase()}`);
  return fs.readFileSync(await file.path(), "utf8");
}

test("the editor's text outlasts Back, a reload, another query and the end of the session", async () => {
  const { hub, page } = await withPumps();
  const expectText = (text) => expect.poll(() => textOf(page), { timeout: 30_000 }).toBe(text);
  await editorOf(page).fill("SELECT 'typed, never run'");
  await page.getByRole("link", { name: "Coverage" }).click();
  await page.waitForURL(/coverage/);
  await page.goBack();
  await expectText("SELECT 'typed, never run'");
  await page.reload();
  await page.getByText("Your unsaved text is back").waitFor();

  await page.getByRole("link", { name: "Start a query" }).click();
  await expectText("SELECT *\nFROM plant.pumps\nLIMIT 100");
  await page.locator("#history").getByText("typed, never run").waitFor();
  await page.goBack();
  await expectText("SELECT 'typed, never run'");

  await runSql(page, "SELECT 'first' AS a");
  await runSql(page, "SELECT 'second' AS a");
  await page.goBack();
  await page.getByRole("cell", { name: "first" }).waitFor();
  await page.locator("#history").getByText("second").click();
  await expectText("SELECT 'second' AS a");

  // The second is too long for an address.
  for (const sql of ["SELECT 'at the end'", `SELECT '${"long ".repeat(600)}'`]) {
    await editorOf(page).fill(sql);
    await page.context().clearCookies();
    await page.keyboard.press("Control+Enter");
    await signIn(page, hub.adminToken);
    await expectText(sql);
  }
  await openQuery(page);
  await expectText(`SELECT '${"long ".repeat(600)}'`);
});

test("a slow query shows that it runs, Cancel stops it on the hub, and the pages open while every slot is taken", async () => {
  const { hub, page } = await withPumps({ settings: { "query.concurrency": 1 } });
  await runSql(page, "FROM plant.pumps");
  await page.getByText("Complete: no known gaps").waitFor();
  await look(page, "query");
  await editorOf(page).fill(slow);
  await page.keyboard.press("Control+Enter");
  await page.getByText("Running…").waitFor();
  expect(await page.getByText("Complete").count()).toBe(0);
  await expect.poll(() => running(hub), { timeout: 30_000 }).toBe(1);

  const other = await page.context().newPage();
  await openQuery(other);
  await other.getByRole("button", { name: "flow rate" }).waitFor();
  await other.goto("/console/explore");
  await other.getByRole("checkbox", { name: "bar" }).waitFor();
  await other.getByText("Running…").waitFor();
  await other.close();

  await press(page, "Cancel");
  await page.getByText("Cancelled.").waitFor();
  await expect.poll(() => running(hub), { timeout: 30_000 }).toBe(0);
  await runSql(page, "SELECT 42 AS answer");
  await page.getByRole("cell", { name: "42" }).waitFor();
});

test("columns, line breaks and names are as on the command line, and a mistake is marked where it is", async () => {
  const { page } = await withPumps();
  const heads = () => page.locator("#result th").allTextContents();
  const cells = () => page.locator("#result td").allTextContents();
  await runSql(page, `SELECT 1 AS "5", {'2': 1, '1': 2} AS "4", length('a\nb') AS "3", 4 AS "3"`);
  expect([await heads(), await cells()]).toEqual([
    ["5", "4", "3", "3"],
    ["1", '{"2":1,"1":2}', "3", "4"],
  ]);
  await runSql(page, "SELECT time, bar FROM plant.pumps WHERE false");
  expect([await heads(), await cells()]).toEqual([["time", "bar"], []]);

  await editorOf(page).fill("FROM plant.pumps SELECT DISTINCT ");
  await press(page, "group");
  await page.keyboard.type(", flo");
  await page.getByRole("option", { name: /flow rate/ }).click();
  await runSql(page, await textOf(page));
  expect(await heads()).toEqual(["group", "flow rate"]);
  for (const [typed, option, text] of [
    ["FROM pum", /plant\.pumps/, "FROM plant.pumps"],
    ["FROM hubward.ga", /^gaps/, "FROM hubward.gaps"],
    ["FROM plant.pumps p SELECT p.gr", /^group/, 'FROM plant.pumps p SELECT p."group"'],
    ['FROM plant.pumps SELECT "group", "flow r', /flow rate/, 'FROM plant.pumps SELECT "group", "flow rate"'],
  ]) {
    await editorOf(page).fill(typed.slice(0, -1));
    await page.keyboard.type(typed.slice(-1));
    await page.getByRole("option", { name: option }).click();
    expect(await textOf(page)).toBe(text);
  }

  for (const [sql, place, word] of [
    ["SELECT 'é🙂',\n  bar FROM plant.pumps WHERE ORDER BY 1", "Line 2, column 30", "ORDER"],
    ["SELECT time,\n  baar FROM plant.pumps", "Line 2, column 3", "baar"],
  ]) {
    await runSql(page, sql);
    await page.getByText(`${place}: `).waitFor();
    expect(await page.locator(".cm-lintRange-error").textContent()).toBe(word);
  }
  await look(page, "mistake");
});

test("CSV is safe for spreadsheets until one says otherwise, and a download that fails part-way says why", async () => {
  const { page } = await withPumps();
  await editorOf(page).fill("SELECT '+4712345678' AS phone, length('a\nb') AS n");
  expect(await downloaded(page, "CSV")).toBe("phone,n\n'+4712345678,3\n");
  await page.getByRole("checkbox", { name: /Safe for spreadsheets/ }).uncheck();
  expect(await downloaded(page, "CSV")).toBe("phone,n\n+4712345678,3\n");

  const files = [];
  page.on("download", (file) => files.push(file));
  await editorOf(page).fill("SELECT if(range < 3e6, range::VARCHAR, 'pump')::INTEGER AS n FROM range(4000000)");
  await press(page, "CSV");
  await page.getByText(/The download failed after .*MB, and no file was saved.*pump/).waitFor();
  await page.route("**/download", (route) => route.abort());
  await press(page, "NDJSON");
  await page.getByText("The connection to the hub was lost").waitFor();
  expect(files).toEqual([]);
});

test("an admin saves a query as a view, and is asked before one is replaced", async () => {
  const { hub, page, pageAs } = await withPumps();
  async function save(sql) {
    await editorOf(page).fill(sql);
    await page.getByText("Save as a view").click();
    await page.getByLabel("Name of the view").fill("reports.high");
    await page.keyboard.press("Enter");
  }
  await save("SELECT time, _spoke, bar FROM plant.pumps WHERE bar > 5");
  await page.getByText("Saved as the view reports.high.").waitFor();
  await page.locator(".editor").waitFor();
  const second = "SELECT time, _spoke, bar FROM plant.pumps WHERE bar > 10";
  await save(second);
  await page.getByText("There is a view reports.high already.").waitFor();
  await look(page, "replace-view");
  await press(page, "Replace it");
  await page.getByText("Saved as the view reports.high.").waitFor();
  expect((await hub.call("GET", "/api/v1/views")).views).toMatchObject([{ name: "reports.high", sql: second }]);
  expect(await textOf(page)).toBe(second);

  await hub.call("POST", "/api/v1/views", { name: "calm", sql: "SELECT bar AS pressure FROM plant.pumps" });
  const reader = await pageAs({ level: "read" });
  await openQuery(reader);
  expect(await reader.getByText("Save as a view").count()).toBe(0);
  for (const [typed, option] of [
    ["FROM reports.high SELECT b", /^bar/],
    ["FROM calm c SELECT c.p", /^pressure/],
  ]) {
    await editorOf(reader).fill(typed.slice(0, -1));
    await reader.keyboard.type(typed.slice(-1));
    await reader.getByRole("option", { name: option }).click();
  }
  const entry = reader.locator("details.table", { hasText: "main.calm" });
  await entry.locator("summary").click();
  await editorOf(reader).fill("");
  await entry.getByRole("button", { name: "pressure" }).click();
  expect(await textOf(reader)).toBe("pressure");
  await reader.locator("summary", { hasText: "reports.high" }).click();
  await reader.getByRole("link", { name: "Chart it" }).last().click();
  await settled(reader);
  expect(await reader.locator("#row-count").textContent()).toMatch(/^29 rows/);
  await reader.getByRole("checkbox", { name: "mill" }).waitFor();
});
