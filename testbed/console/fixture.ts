import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { testSite } from "../harness/fixture.js";
import { type NodeOptions, startHub, type TestHub, type TestSpoke } from "../harness/nodes.js";
import type { Site } from "../harness/site.js";
import { parquet } from "../harness/sql.js";
import { startNginx } from "../services/nginx.js";
import { findNodeProgram, findProgram } from "../services/programs.js";

export const phone = { width: 390, height: 800 };
export const desktop = { width: 1280, height: 800 };

export const chromiumPath = (): string => findProgram({ name: "chromium", debian: "chromium" });

export async function startBrowser(site: Site, executablePath = chromiumPath()): Promise<Browser> {
  const browser = await chromium.launch({ executablePath, downloadsPath: site.path("downloads") });
  site.onClose(() => browser.close());
  return browser;
}

/** Debian's Firefox, over WebDriver BiDi. */
export async function startFirefox(site: Site): Promise<Browser> {
  // Playwright 1.66 always sends `emulation.setMediaFeaturesOverride`, which neither Firefox 153 nor 157 knows.
  const script = fs.realpathSync(findNodeProgram("playwright-core", "playwright-core@1.64.1"));
  const { firefox }: typeof import("playwright-core") = createRequire(script)("./index.js");
  const executablePath = findProgram({ name: "firefox-esr", debian: "firefox-esr" });
  const browser = await firefox.launch({
    channel: "moz-firefox",
    executablePath,
    downloadsPath: site.path("downloads"),
  });
  site.onClose(() => browser.close());
  return browser;
}

/** A page with cookies of its own. The test fails if a script throws, breaks the content policy or asks another host. */
export async function openPage(browser: Browser, url: string, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await (await browser.newContext({ viewport: desktop, baseURL: url, ...options })).newPage();
  const complaints: string[] = [];
  const isOwn = (asked: string): boolean => ["", new URL(url).hostname].includes(new URL(asked).hostname);
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security") && complaints.push(message.text()));
  page.on("request", (request) => isOwn(request.url()) || complaints.push(request.url()));
  onTestFinished(() => expect(complaints).toEqual([]));
  await page.goto(url);
  return page;
}

/** Signs in by keyboard, on a page that asks for a token. */
export async function signIn(page: Page, token: string): Promise<Page> {
  // Autofocus comes with the first paint, which on a busy machine is later than the load event.
  await page.locator("[name=token]:focus").waitFor();
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  await page.waitForLoadState();
  return page;
}

/** Checks that the page fits a phone and a desktop. SCREENSHOTS names a folder to keep pictures in. */
export async function look(page: Page, name: string): Promise<void> {
  await page.waitForLoadState();
  for (const size of [phone, desktop]) {
    await page.setViewportSize(size);
    const overflow = () => page.locator("html").evaluate((html) => html.scrollWidth - html.clientWidth);
    await expect.poll(overflow, { message: `${name} at ${size.width} pixels`, timeout: 30_000 }).toBe(0);
    if (!process.env.SCREENSHOTS) continue;
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      const file = path.join(process.env.SCREENSHOTS, `${name}-${size.width}-${colorScheme}.png`);
      await page.screenshot({ fullPage: true, path: file });
    }
  }
}

export interface TestConsole {
  site: Site;
  hub: TestHub;
  browser: Browser;
  /** The admin's. `page.goto("/console/…")` goes to the hub. */
  page: Page;
  /** Makes a token, such as `{level: "read", spokes: ["mill"]}`, and gives a page that is signed in with it. */
  pageAs(token: { name?: string; level: string; spokes?: string[]; databases?: string[] }): Promise<Page>;
}

/** How the visitor reaches the hub. */
export interface Approach {
  launch?(site: Site): Promise<Browser>;
  /** Starts a proxy with a self-signed certificate, and returns its URL. */
  front?(site: Site, hubUrl: string): Promise<string>;
}

export const behindNginx: Approach = { front: (site, url) => startNginx(site, [url], { tls: true }) };

/** A hub named `shore`, and a browser in which its admin is signed in. */
export async function testConsole(
  options: NodeOptions = {},
  site = testSite(),
  { launch = startBrowser, front }: Approach = {},
): Promise<TestConsole> {
  const hub = await startHub(site, { id: "shore", ...options });
  const browser = await launch(site);
  const url = (await front?.(site, hub.url)) ?? hub.url;
  const pageWith = async (token: string): Promise<Page> =>
    signIn(await openPage(browser, url, { ignoreHTTPSErrors: !!front }), token);
  const pageAs: TestConsole["pageAs"] = async (asked) =>
    pageWith((await hub.call<{ token: string }>("POST", "/api/v1/tokens", { name: "visitor", ...asked })).token);
  return { site, hub, browser, page: await pageWith(hub.adminToken), pageAs };
}

const hourMs = 3_600_000;
const lastHour = Math.floor(Date.now() / hourMs) - 1;

/** An hour of made-up readings for `engine.coolant`, in that hour's folder. Those of 7 and 8 hours ago are `late.parquet`. */
export async function putHour(spoke: TestSpoke, hoursAgo: number, phase = 0): Promise<void> {
  const start = new Date((lastHour - hoursAgo) * hourMs).toISOString();
  const minute = `(range - ${hoursAgo * 60})`;
  const value = `round(${40 + 8 * phase} + 9 * sin(${minute} / 170 + ${phase}) + 2 * sin(${minute} / 23), 2)`;
  const rows = await parquet(
    `SELECT '${start}'::TIMESTAMPTZ + to_minutes(range) AS time, ${value} AS celsius FROM range(60)`,
  );
  const name = hoursAgo === 7 || hoursAgo === 8 ? "late" : "a";
  spoke.put(`engine/coolant/${start.slice(0, 13).replace(/[-T]/g, "/")}/${name}.parquet`, rows);
}
