import fs from "node:fs";
import { expect, test } from "vitest";
import { exportTo, importFrom } from "../courier/fixture.js";
import { testSite } from "../harness/fixture.js";
import { startSpoke } from "../harness/nodes.js";
import { crawl } from "./crawl.js";
import { openPage, phone, signIn, startBrowser, testConsole } from "./fixture.js";
import { holdingBack, makeConflicts, runPumps, sampleFleet } from "./sample-fleet.js";

/** The texts of what `selector` finds, on this page and on each that `next` leads to. */
async function readOn(page, selector, next) {
  const texts = [];
  for (;;) {
    texts.push(...(await page.locator(selector).allTextContents()));
    const [link] = await page.getByRole("link", { name: next }).all();
    if (!link) return texts;
    await page.goto(await link.getAttribute("href"));
  }
}

test("a spoke that holds data back sorts early, with its own reason, until it has been asked for the data", async () => {
  const { site, hub, page } = await testConsole({ settings: { "alerts.gap_after": "1ms" } });
  for (const id of ["a", "b"]) await (await startSpoke(site, hub, id)).sync();
  const trawler = await startSpoke(site, hub, "trawler", { settings: holdingBack });
  for (let clip = 0; clip < 120; clip++) trawler.put(`video/${clip}.mp4`, `clip ${clip}`);
  await trawler.sync();
  await page.reload();
  const first = page.locator("tbody tr").first();
  expect(await first.innerText()).toMatch(
    /^trawler.*120 artifacts missing.*held back by the satellite link's priority/s,
  );
  expect(await first.innerText()).not.toContain("Healthy");

  await hub.call("POST", "/api/v1/alerts/check");
  await page.goto("/console/spokes/trawler");
  const overdue = await page.locator(".notice.bad").innerText();
  expect(overdue).toMatch(/the oldest for .*, held back by the satellite link's priority/);
  expect(overdue).not.toContain("on the device");
  await page.goto("/console/spokes/trawler/gaps");
  const reasons = await readOn(page, "[data-label=Why]", "Next");
  expect(reasons).toEqual(Array(120).fill("Held back by the satellite link's priority"));

  await page.getByRole("button", { name: "Ask for it now" }).first().click();
  await page.getByText(/trawler will be asked for video\/\d+\.mp4/).waitFor();
  await page.getByText("101–120 of 120").waitFor();
  await page.getByRole("button", { name: "Ask for all…" }).click();
  await page.getByText("in 120 artifacts").waitFor();
  await page.getByRole("button", { name: "Ask for them" }).click();
  await page.getByText("trawler will be asked for 120 artifacts").waitFor();
  for (const _ of ["to hear it", "to send them"]) await trawler.sync();
  await page.getByText("No artifacts are missing").waitFor();
  await page.getByText("Healthy").waitFor();
});

test("every list goes on past its first page, and failed runs can be picked out", async () => {
  const site = testSite();
  const settings = { "bundles.allowed_dirs": [site.path("usb")] };
  const { hub, page } = await testConsole({ settings }, site);
  const ferry = await startSpoke(site, hub, "ferry", { settings });
  for (let trip = 0; trip < 101; trip++) {
    fs.mkdirSync(site.path("usb"), { recursive: true });
    ferry.put(`trip-${trip}.txt`, "log");
    await importFrom(hub, (await exportTo(ferry, site.path("usb"))).dir);
    fs.rmSync(site.path("usb"), { recursive: true });
  }
  await page.goto("/console/spokes/ferry/bundles");
  expect(new Set(await readOn(page, "[data-label=Bundle]", "Next")).size).toBe(101);

  const paths = Array.from({ length: 105 }, (_, at) => `${at}.txt`);
  await makeConflicts(ferry, paths);
  await page.goto("/console/spokes/ferry/conflicts");
  expect((await readOn(page, "h3", "Next")).sort()).toEqual(paths.sort());

  await runPumps(ferry, [-1], "winch");
  for (let at = 0; at < 40; at++) {
    const run = { id: `r${at}`, pipeline: "pumps", digest: "d", status: "succeeded", started_at: Date.now() };
    await ferry.node.commit({ files: [], run: { ...run, steps: [], sources: [] } });
  }
  await ferry.sync();
  await page.goto("/console/spokes/ferry/runs");
  expect(await readOn(page, ".run a", "Older")).toEqual([...Array(40).fill("pumps"), "winch"]);
  await page.goto("/console/spokes/ferry/runs");
  await page.getByRole("link", { name: "Failed" }).click();
  await expect.poll(() => page.locator(".run a").allTextContents()).toEqual(["winch"]);

  await page.goto("/console/audit");
  const actions = await readOn(page, "[data-label=What] code", "Older");
  expect(actions.filter((action) => action === "POST /api/v1/bundle-import")).toHaveLength(101);
});

test("every page that a token is led to opens for it, keeps to its scope, and fits a phone", async () => {
  const site = testSite();
  const { hub } = await sampleFleet(site);
  const browser = await startBrowser(site);
  const visitors = {
    admin: { level: "admin" },
    reader: { level: "read" },
    owner: { level: "read", spokes: ["trawler"] },
    analyst: { level: "read", databases: ["engine"] },
  };
  const hidden = { owner: /ferry|dredger|\btug\b/, analyst: /plant\.|manifest|video\// };
  const faults = [];
  const reached = {};
  for (const [name, rights] of Object.entries(visitors)) {
    const { token } = await hub.call("POST", "/api/v1/tokens", { name: `the ${name}`, ...rights });
    const page = await signIn(await openPage(browser, hub.url, { viewport: phone }), token);
    reached[name] = [];
    for await (const visit of crawl(page, ["/console"])) {
      reached[name].push(visit.name);
      const offScreen = await page
        .locator("html, nav, .scroll:has(.list, .fleet)")
        .evaluateAll((all) =>
          all.filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.className || one.tagName),
        );
      const leak = hidden[name]?.exec(await page.content())?.[0];
      if (visit.status !== 200 || offScreen.length > 0 || leak) faults.push({ as: name, ...visit, offScreen, leak });
    }
  }
  expect(faults).toEqual([]);
  expect(reached.admin).toEqual(expect.arrayContaining(["spoke-gaps", "spoke-replace", "audit", "query"]));
  expect(reached.owner).toContain("spoke-gaps");
  expect(reached.reader.filter((name) => /manage|settle|fetch|acknowledge|tokens|add/.test(name))).toEqual([]);
});
