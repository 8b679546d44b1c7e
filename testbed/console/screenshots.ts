// Saves a picture of every page, on a light desktop and a dark phone: npm run screenshots -- FOLDER [PATTERN]
import path from "node:path";
import type { Page } from "playwright-core";
import { Site } from "../harness/site.js";
import { crawl } from "./crawl.js";
import { desktop, phone, signIn, startBrowser } from "./fixture.js";
import { sampleFleet } from "./sample-fleet.js";

const [folder, pattern = ""] = process.argv.slice(2);
if (!folder) throw new Error("Name the folder for the pictures.");

const looks = [
  { name: "phone", size: phone, colorScheme: "dark" },
  { name: "desktop", size: desktop, colorScheme: "light" },
] as const;

const save = async (page: Page, name: string): Promise<void> => {
  if (!new RegExp(pattern).test(name)) return;
  await page.locator("#result .waiting").waitFor({ state: "detached" });
  for (const look of looks) {
    await page.setViewportSize(look.size);
    await page.emulateMedia({ colorScheme: look.colorScheme });
    // A chart is drawn again for each size and theme.
    await page.waitForTimeout((await page.locator("canvas, .cm-editor").count()) ? 1000 : 100);
    await page.screenshot({ fullPage: true, path: path.join(folder, `${name}.${look.name}.png`) });
  }
  console.log(`${name}: ${page.url()}`);
};

const site = new Site();
try {
  const { hub, trawler } = await sampleFleet(site);
  const page = await (await (await startBrowser(site)).newContext()).newPage();
  await page.goto(hub.url);
  await save(page, "sign-in");
  await signIn(page, hub.adminToken);
  for await (const { name } of crawl(page, ["/console/spokes/trawler", "/console"])) await save(page, name);
  await page.goto(trawler.url);
  await save(page, "device");
} finally {
  await site.close();
}
