import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke, withClockOff } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";
import { writerTo } from "../live/fixture.js";

/** A spoke's daemon that scans often, on a clock for which every change lies days back. */
async function scanningSpoke(fill) {
  const site = testSite();
  const settings = { "sync.enabled": false, "discovery.interval": "50ms", "ingest.flush_age": "10ms" };
  const system = withClockOff(() => 3 * 86_400_000);
  const spoke = await startSpoke(site, await startHub(site), "ship", { mode: "daemon", settings, system });
  fill(spoke);
  await spoke.node.gather(new AbortController().signal);
  onTestFinished(() => vi.restoreAllMocks());
  return spoke;
}
const pending = async (spoke) => (await spoke.status()).pending;

test("a flush does not make the scan list its table's folder, though another program's file does", async () => {
  const spoke = await scanningSpoke((one) => {
    for (let file = 0; file < 1200; file++) one.put(`plant/pump/${file}.parquet`, `${file}`);
  });
  const opened = vi.spyOn(fs, "opendirSync");
  const listings = () => opened.mock.calls.filter(([folder]) => folder === spoke.data("plant/pump")).length;
  const post = await writerTo(spoke);
  for (let flush = 1; flush <= 3; flush++) {
    await post("/api/v2/write?bucket=plant", `pump v=${flush}`);
    await eventually("the flush", async () => (await pending(spoke)) === 1200 + flush);
    await setTimeout(100);
  }
  await spoke.node.gather(new AbortController().signal);
  expect(listings()).toBe(0);
  spoke.put("plant/pump/theirs.parquet", "x");
  await post("/api/v2/write?bucket=plant", "pump v=4");
  await eventually("both files", async () => (await pending(spoke)) === 1205);
  expect(listings()).toBeGreaterThan(0);
});

test("a scan looks at only some folders of past dates, and still finds a late file in any", async () => {
  const hourOf = (hour) => `log/${new Date(hour * 3_600_000).toISOString().slice(0, 13).replace(/[-T]/g, "/")}`;
  const spoke = await scanningSpoke((one) => {
    for (let hour = 0; hour < 1500; hour++) fs.mkdirSync(one.data(hourOf(hour)), { recursive: true });
  });
  await spoke.node.gather(new AbortController().signal);
  const looks = vi.spyOn(spoke.node.delivery.files, "changeTimeOf");
  const scans = () => looks.mock.calls.filter(([folder]) => folder === "").length;
  await eventually("some scans", () => scans() >= 3);
  expect(looks.mock.calls.length / scans()).toBeLessThan(750);
  spoke.put(`${hourOf(7)}/late`, "x");
  await eventually("the late file", async () => (await pending(spoke)) === 1);
});
