import { expect, test } from "vitest";
import { noise, testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { startS3 } from "../services/s3.js";
import { builds } from "./build.js";
import { RealHub } from "./nodes.js";

test("a bucket that the release filled opens whole, and its unfinished upload goes on", async () => {
  const site = testSite();
  const { endpoint, keys } = await startS3(site);
  const hub = await RealHub.start(site, builds.released);
  await hub.stop();
  hub.configure({ "storage.url": "s3://fleet/old", "storage.endpoint": endpoint });
  const secrets = `s3_access_key_id: ${keys.id}\ns3_secret_access_key: ${keys.secret}\n`;
  hub.put("secrets.yaml", hub.read("secrets.yaml") + secrets);
  await hub.serve();
  const link = await site.link(hub.url, { silentAfterBytes: 10e6 });
  const spoke = await hub.addSpoke(builds.released, "ship", {}, link.url);
  const names = ["a b+c%20é(1)!", Array(5).fill("é".repeat(101)).join("/")];
  for (const name of names) spoke.put(`data/${name}`, name);
  expect(await spoke.run("sync")).toMatchObject({ sent: 2 });
  spoke.put("data/large", noise(12e6));
  await spoke.serve();
  await eventually("most of it", () => link.up.bytes >= 10e6);
  await spoke.stop("SIGKILL");
  await hub.stop();

  await hub.upgrade();
  await hub.serve();
  link.shape = {};
  const before = link.up.bytes;
  expect(await spoke.run("sync")).toMatchObject({ sent: 1 });
  expect(link.up.bytes - before).toBeLessThan(4e6);
  expect(await hub.call("POST", "/api/v1/verify")).toMatchObject({ ok: true, checked: { artifacts: 3 } });
});
