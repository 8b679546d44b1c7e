import { expect, test } from "vitest";
import { startSpoke } from "../harness/nodes.js";
import { parquet } from "../harness/sql.js";
import { look, testConsole } from "./fixture.js";
import { deliver, indexed, openQuery, readings, runSql, settled } from "./readings.js";

const texts = (page, selector) => page.locator(selector).allTextContents();
const legend = (page) => texts(page, ".key button");
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const strokesOf = async (page, label) =>
  (await page.locator(`.line[data-label="${label}"] .stroke`).getAttribute("d")).match(/M/g).length;

async function explore(page, query) {
  await page.goto(`/console/explore?${query}`);
  await settled(page);
}

test("axes and legends give true numbers at any magnitude, whole and on a phone", async () => {
  const { page } = await testConsole();
  await openQuery(page, "?view=chart");
  const columns = `23500000 + range * 1000 AS large, (300 + range) / 1e6 AS small, range * -1e300 AS vast,
    9007199254740993 + range AS exact, if(range = 0, 'NaN'::DOUBLE, range) AS odd`;
  await runSql(page, readings(columns, 11, 86_400));
  expect(await texts(page, ".key .values")).toEqual([
    "23,500,000 to 23,510,000",
    "0.0003 to 0.00031",
    "-1e+301 to -0",
    "9,007,199,254,740,993 to 9,007,199,254,741,003",
    "1 to 10",
  ]);
  const axis = (at, name) => texts(page, `figure >> nth=${at} >> .axis.${name} text`);
  expect(await axis(0, "values")).toEqual(["23,500,000", "23,505,000", "23,510,000"]);
  expect(await axis(1, "values")).toEqual(["0.000300", "0.000305", "0.000310"]);
  expect(await axis(3, "values")).toEqual(
    ["740,990", "740,995", "741,000", "741,005"].map((end) => `9,007,199,254,${end}`),
  );
  const stroke = await page.locator("figure >> nth=3 >> .stroke").getAttribute("d");
  expect(new Set(stroke.match(/ [\d.]+/g)).size).toBe(11);
  expect(await axis(0, "times")).toContain("2026-03-04");
  await page.getByText("Not drawn: 1 value of odd that is NaN or infinite.").waitFor();
  await look(page, "magnitudes");

  await page.setViewportSize({ width: 360, height: 700 });
  const cutOff = () =>
    page.locator("#chart text").evaluateAll((labels) =>
      labels.flatMap((label) => {
        const { x, width } = label.getBBox();
        return x < 0 || x + width > label.ownerSVGElement.clientWidth + 1 ? label.textContent : [];
      }),
    );
  await expect.poll(cutOff, { timeout: 30_000 }).toEqual([]);

  await page.locator("#chart svg").first().focus();
  for (const key of ["Home", "ArrowRight"]) await page.keyboard.press(key);
  expect((await legend(page))[0]).toBe("large 23,501,000at 2026-03-02 00:00:00");
});

test("Explore draws every row with its peaks, zooms to detail, and its address holds the view", async () => {
  const { hub, page, pageAs } = await testConsole();
  for (const [at, spoke] of ["ferry", "trawler", "tug"].entries()) {
    const celsius = `if(range = ${4000 + at}, ${95 + at}, round(${40 + 10 * at} + 4 * sin(range / 500), 1)) AS celsius`;
    const hole = spoke === "tug" ? "range NOT BETWEEN 200 AND 3799" : "true";
    await deliver(hub, spoke, "engine/coolant/a.parquet", readings(`${celsius}, 2 AS bar`, 8640, 10, hole));
  }
  await page.getByRole("link", { name: "Explore" }).click();
  await settled(page);
  await page.getByRole("group", { name: "Columns" }).getByLabel("bar").uncheck();
  await settled(page);
  const whole = ["ferry 36 to 958,640 rows", "trawler 46 to 968,640 rows", "tug 56 to 975,040 rows"];
  expect(await legend(page)).toEqual(whole);
  expect([await strokesOf(page, "ferry"), await strokesOf(page, "tug")]).toEqual([1, 2]);
  await look(page, "explore");

  const box = await page.locator("#chart svg").boundingBox();
  await page.mouse.move(box.x + box.width * 0.46, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.51, box.y + 60);
  await page.mouse.up();
  await settled(page);
  expect(page.url()).toMatch(/from=2026-03-01\+10.*&to=2026-03-01\+11/);
  await page.locator("#chart svg").press("Home");
  expect((await legend(page))[0]).toMatch(/^ferry [\d.]+at 2026-03-01 10:\d\d:\d0$/);
  await page.getByRole("button", { name: "Zoom in" }).press("Enter");
  await settled(page);
  expect(await page.locator(":focus").textContent()).toBe("Zoom in");

  for (const name of ["ferry", "tug"]) await page.getByRole("checkbox", { name }).check();
  await settled(page);
  await page.locator(".key button", { hasText: "ferry" }).click();
  const [address, seen, sql] = [page.url(), await legend(page), await page.locator("#sql").textContent()];
  expect(sql).toMatch(/^SELECT time, _spoke, celsius\nFROM engine.coolant\nWHERE _spoke IN \('ferry', 'tug'\)/);
  const colleague = await pageAs({ level: "read" });
  await colleague.goto(address);
  await settled(colleague);
  expect([await legend(colleague), await colleague.locator(".line").count()]).toEqual([seen, 1]);
  const rows = (await colleague.locator("#row-count").textContent()).split(" in ")[0];
  await colleague.getByRole("link", { name: "Open in the editor" }).click();
  await colleague.locator(".editor").waitFor();
  await press(colleague, "Run");
  await colleague.locator("#row-count", { hasText: rows }).waitFor();

  await page.evaluate(() => history.go(-5));
  await expect.poll(() => legend(page).catch(() => []), { timeout: 30_000 }).toEqual(whole);
  expect(await page.getByRole("checkbox", { name: "tug" }).isChecked()).toBe(false);

  const colourOfTug = () => page.locator(".line[data-label=tug]").getAttribute("stroke");
  const colour = await colourOfTug();
  await page.getByRole("checkbox", { name: "tug" }).check();
  await settled(page);
  expect([await legend(page), await colourOfTug()]).toEqual([[whole[2]], colour]);

  await page.getByLabel("From (UTC)").fill("yesterday");
  await press(page, "Show");
  await page.getByText("from: must be a time such as").waitFor();
  await page.getByRole("combobox", { name: "Time" }).selectOption("Last hour");
  await page.getByText("No values in this time.").waitFor();

  const limited = await pageAs({ name: "limited", level: "read", spokes: ["tug"] });
  await explore(limited, "table=engine.coolant&column=celsius&by=_spoke");
  expect(await legend(limited)).toEqual([whole[2]]);
  expect(await limited.content()).not.toMatch(/ferry|trawler/);
});

test("Explore draws a table whose times are text, and names a spoke that has rows but no values", async () => {
  const { hub, page } = await testConsole();
  for (const [spoke, bar] of Object.entries({ "rig-10": "NULL::BIGINT", "rig-9": "range" })) {
    const rows = `SELECT strftime(time, '%Y-%m-%d %H:%M:%S') AS datetime, bar FROM (${readings(`${bar} AS bar`, 60, 60)})`;
    await deliver(hub, spoke, "plant/pump/a.parquet", rows);
  }
  await explore(page, "table=plant.pump&from=2026-03-01+00:30");
  expect(await legend(page)).toEqual(["rig-9 30 to 5930 rows", "rig-10 no values0 rows"]);
});

test("what is declared but missing is shaded, and an admin fetches it from the chart", async () => {
  const { site, hub, page, pageAs } = await testConsole();
  const settings = {
    links: [{ name: "satellite", lowest_priority: "normal" }],
    priorities: [{ path: "**/late-*.parquet", priority: "low" }],
  };
  const trawler = await startSpoke(site, hub, "trawler", { settings });
  for (let hour = 0; hour < 12; hour++) {
    const rows = await parquet(readings("40 + 5 * sin(range / 300) AS celsius", 4320, 10, `range // 360 = ${hour}`));
    trawler.put(`engine/coolant/${[2, 3, 7].includes(hour) ? "late" : "a"}-${hour}.parquet`, rows);
  }
  await trawler.sync();
  await indexed(hub);
  await explore(page, "table=engine.coolant");
  expect(await texts(page, ".shades rect")).toEqual([
    "trawler lacks 2026-03-01 02:00:00 to 2026-03-01 03:59:50",
    "trawler lacks 2026-03-01 07:00:00 to 2026-03-01 07:59:50",
  ]);
  expect(await strokesOf(page, "trawler")).toBe(3);
  await look(page, "shaded");

  const reader = await pageAs({ level: "read" });
  await explore(reader, "table=engine.coolant");
  await reader.getByText("An admin can fetch").waitFor();
  expect(await reader.getByRole("button", { name: "Fetch" }).count()).toBe(0);

  await explore(page, "table=engine.coolant&from=2026-03-01+06:00");
  await page.getByRole("button", { name: "Fetch from trawler" }).click();
  await page.getByText(/trawler will be asked for .* in 1 artifact/).waitFor();
  await look(page, "fetch");
  await press(page, "Fetch");
  await page.waitForURL(/explore/);
  await trawler.sync();
  await page.reload();
  await page.getByText("Complete: no known gaps").waitFor();
  expect([await texts(page, ".shades rect"), await strokesOf(page, "trawler")]).toEqual([[], 1]);
  await press(page, "All");
  await settled(page);
  expect(await texts(page, ".shades rect")).toHaveLength(1);
});
