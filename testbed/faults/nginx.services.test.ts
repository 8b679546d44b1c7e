import fs from "node:fs";
import { expect, test } from "vitest";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { startNginx } from "../services/nginx.js";

test("behind nginx with its default body limit and buffering, files of every size arrive", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship", { url: await startNginx(site, [hub.url]) });
  const files = [20e6, 1 << 20, ...Array(300).fill(9000)].map(noise);
  for (const [name, bytes] of files.entries()) spoke.put(String(name), bytes);
  expect(await spoke.sync()).toMatchObject({ sent: files.length, failed: 0 });
  expect(files.every((bytes, name) => bytes.equals(fs.readFileSync(hub.data("ship", String(name)))))).toBe(true);
});
