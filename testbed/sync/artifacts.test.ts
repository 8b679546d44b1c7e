import fs from "node:fs";
import { expect, test } from "vitest";
import { noise, testSite } from "./harness/fixture.js";
import { startHub, startSpoke } from "./harness/nodes.js";

test("files of any size and kind arrive byte for byte", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  const files = { empty: Buffer.alloc(0), "a/b.txt": Buffer.from("hello"), "video/x.bin": noise(9_000_000) };
  for (const [path, bytes] of Object.entries(files)) spoke.put(path, bytes);
  expect(await spoke.sync()).toMatchObject({ discovered: 3, sent: 3, failed: 0 });
  for (const [path, bytes] of Object.entries(files))
    expect(fs.readFileSync(hub.data("ship", path)).equals(bytes)).toBe(true);
  expect(await hub.status()).toMatchObject({ spokes: [{ declared: 3, held: 3, missing: 0, unseen_entries: 0 }] });
});
