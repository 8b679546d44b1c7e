import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { chromium } from "playwright-core";
import { sha256 } from "../../protocol/crypto.js";
import { enrolFleet, returningSpoke } from "../harness/light-spoke.js";
import { hubwardJson, residentBytes } from "../harness/processes.js";
import { findProgram } from "../services/programs.js";
import { treePeak } from "./support/process-tree.js";
import { megabytes, type Suite, seconds, secondsOf } from "./support/suite.js";
import { minuteFiles } from "./support/workloads.js";

const [spokeCount, filesEach] = [1000, 100];

// A thread of its own, so that the load's work is not counted as the hub's delay.
const healthProbe = `
  const { parentPort, workerData } = require("node:worker_threads");
  (async () => {
    await fetch(workerData);
    for (let worst = 0; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
      const start = performance.now();
      await (await fetch(workerData)).text();
      parentPort.postMessage((worst = Math.max(worst, performance.now() - start)));
    }
  })();`;

async function fleetPageMs(url: string, token: string): Promise<number> {
  const browser = await chromium.launch({ executablePath: findProgram({ name: "chromium", debian: "chromium" }) });
  try {
    const page = await browser.newPage();
    await page.goto(url);
    await page.locator("[name=token]").fill(token);
    await page.keyboard.press("Enter");
    await page.getByText("1,000").first().waitFor();
    const times: number[] = [];
    while (times.length < 3) times.push(await secondsOf(() => page.reload()));
    return Math.max(...times) * 1000;
  } finally {
    await browser.close();
  }
}

export const suite: Suite = {
  async storm(site) {
    const hub = await site.initHub();
    const { url, child } = await site.serve(hub.dir, { HUBWARD_LOG_LEVEL: "warn" });
    const joins = await enrolFleet(site, hub.dir, spokeCount);
    const files = [...minuteFiles(filesEach)].map((file) => ({ ...file, sha256: sha256(file.bytes) }));
    const deliveries: (() => Promise<number>)[] = [];
    for (const join of joins) deliveries.push(await returningSpoke(join, files));

    let worstMs = 0;
    const probe = new Worker(healthProbe, { eval: true, workerData: `${url}/health` }).on("message", (ms: number) => {
      worstMs = ms;
    });
    await setTimeout(1000);
    const withChildren = treePeak(child.pid);
    let refusals: number[] = [];
    const taken = await secondsOf(async () => {
      refusals = await Promise.all(deliveries.map((deliver) => deliver()));
    });
    await probe.terminate();
    const [own, all] = [residentBytes(child.pid, "VmHWM"), withChildren()];
    const status = await hubwardJson<{ spokes: { held: number }[] }>(hub.dir, ["status"]);
    const held = status.spokes.reduce((sum, spoke) => sum + spoke.held, 0);
    const pageMs = await fleetPageMs(url, hub.token);
    const retries = refusals.reduce((sum, count) => sum + count);
    return [
      {
        work: "1,000 spokes at once, 100 minute files each",
        ours: `${held} held after ${seconds(taken)}, ${retries} retries`,
        target: "all arrive",
        met: held === spokeCount * filesEach,
      },
      { work: "  slowest /health", ours: `${Math.round(worstMs)} ms`, target: "250 ms", met: worstMs <= 250 },
      {
        work: "  hub's peak, with its SQL worker",
        ours: `${megabytes(all)} (daemon ${megabytes(own)})`,
        target: "500 MB",
        met: all <= 500e6,
      },
      {
        work: "  the fleet page in Chromium, slowest of 3",
        ours: `${Math.round(pageMs)} ms`,
        target: "1 s",
        met: pageMs < 1000,
      },
    ];
  },
};
