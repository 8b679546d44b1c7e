import { createHash } from "node:crypto";
import fs from "node:fs";
import { expect, test } from "vitest";
import { behindNginx, openPage, testConsole } from "./fixture.js";

async function download(page, sql) {
  await page.goto(`/console/query?${new URLSearchParams({ sql })}`);
  const [file] = await Promise.all([
    page.waitForEvent("download", { timeout: 300_000 }),
    page.getByRole("button", { name: "CSV" }).click(),
  ]);
  return file;
}

test("over TLS behind nginx, the cookie is secure, and a download of 200 MB comes whole", async () => {
  const { page } = await testConsole({}, undefined, behindNginx);
  expect(page.url()).toMatch(/^https:/);
  expect(await page.context().cookies()).toMatchObject([{ secure: true, httpOnly: true }]);

  const rows = 1_000_000;
  const file = await download(page, `SELECT range AS n, repeat('x', 193) AS text FROM range(${rows})`);
  const [wanted, got] = [createHash("sha256").update("n,text\n"), createHash("sha256")];
  for (let n = 0; n < rows; n++) wanted.update(`${n},${"x".repeat(193)}\n`);
  for await (const chunk of fs.createReadStream(await file.path())) got.update(chunk);
  expect(got.digest("hex")).toBe(wanted.digest("hex"));
});

test("behind nginx, a download that fails part-way does not pass for a whole one", async () => {
  const { browser, page } = await testConsole({}, undefined, behindNginx);
  const sql = "SELECT CASE WHEN range < 3000000 THEN range ELSE error('a bad row') END AS n FROM range(4000000)";
  await page.goto(`/console/query?${new URLSearchParams({ sql })}`);
  await page.getByRole("button", { name: "CSV" }).click();
  await page.getByText(/no file was saved.*a bad row/).waitFor({ timeout: 300_000 });

  // Without the page's script, the file goes straight to disk.
  const session = { storageState: await page.context().storageState(), ignoreHTTPSErrors: true };
  const plain = await openPage(browser, page.url(), { ...session, javaScriptEnabled: false });
  expect(await (await download(plain, sql)).failure()).toEqual(expect.any(String));
});
