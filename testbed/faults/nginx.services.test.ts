import fs from "node:fs";
import { expect, test } from "vitest";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { startNginx } from "../services/nginx.js";
import { madeUpLines, write } from "../wire/fixture.js";

test("behind nginx with its default body limit and buffering, files of every size arrive", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship", { url: await startNginx(site, [hub.url]) });
  const files = [20e6, 1 << 20, ...Array(300).fill(9000)].map(noise);
  for (const [name, bytes] of files.entries()) spoke.put(String(name), bytes);
  expect(await spoke.sync()).toMatchObject({ sent: files.length, failed: 0 });
  expect(files.every((bytes, name) => bytes.equals(fs.readFileSync(hub.data("ship", String(name)))))).toBe(true);
});

test("through nginx, readings go as values, and idle contacts are small and share a connection", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const link = await site.link(await startNginx(site, [hub.url]));
  const spoke = await startSpoke(site, hub, "ship", { url: link.url });
  for (let file = 0; file < 10; file++) await write(spoke, madeUpLines(file * 600, 600));
  const { pending_bytes } = await spoke.status();
  expect(await spoke.sync()).toMatchObject({ sent: 10 });
  expect(link.bytes).toBeLessThan(pending_bytes / 3);
  await spoke.sync();
  const before = link.bytes;
  await spoke.sync();
  expect(link.bytes - before).toBeLessThanOrEqual(450);
  expect(link.connections).toBe(1);
});
