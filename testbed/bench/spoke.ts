import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import { recordTables } from "../../hub/records/schema.js";
import { hubRole } from "../../hub/role.js";
import type { Ranges } from "../../protocol/ranges.js";
import type { Receipt } from "../../protocol/receipt.js";
import { spokeRole } from "../../spoke/role.js";
import { closeNode, openNode } from "../../src/node/open.js";
import { realSystem } from "../../src/platform/system/system.js";
import {
  eventually,
  freePort,
  hubward,
  hubwardJson,
  outcomeOf,
  residentBytes,
  spawnHubward,
} from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import {
  bareNode,
  inTurns,
  median,
  megabytes,
  milliseconds,
  type Result,
  type Suite,
  seconds,
  secondsOf,
  watchPeak,
} from "./support/suite.js";
import { writeNoise } from "./support/workloads.js";

const atMost = (work: string, bytes: number, limit: number): Result => ({
  work,
  ours: megabytes(bytes),
  target: megabytes(limit),
  met: bytes <= limit,
});
const post = (url: string, token: string | undefined, body: object = {}): Promise<Response> =>
  fetch(url, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
const pipeline = (glob: string): string =>
  JSON.stringify({ schedule: "0 0 1 1 *", steps: [{ read_files: { glob } }, { write: { table: "plant.pumps" } }] });

/** Discovers a spoke's files for real, then writes their receipt into both states. Sending them would only add minutes. */
async function pretendSynced(hubDir: string, spokeDir: string): Promise<void> {
  const system = { ...realSystem, env: {} };
  const [hub, spoke] = [
    await openNode(hubRole, hubDir, system, true),
    await openNode(spokeRole, spokeDir, system, true),
  ];
  await spoke.gather(new AbortController().signal);
  const { ledger, delivery } = spoke;
  const head = await ledger.head();
  const all: Ranges = [[1, head]];
  const entries: Receipt["entries"] = [[1, head, (await ledger.hashAt(spoke.db, head)) ?? ""]];
  const receipt = {
    ...ledger.chain,
    answers: "",
    time: 0,
    scope: all,
    entries,
    settled: all,
    conflicts: [],
    refused: [],
    staged: {},
  };
  await delivery.receipts.apply(receipt, delivery.receipts.known);
  const epoch = {
    spoke_id: spoke.id,
    epoch: ledger.epoch,
    public_key: delivery.identity.key.publicKey,
    head_seq: head,
  };
  await recordTables(hub.db)
    .insertInto("epochs")
    .values({ ...epoch, entries: JSON.stringify(all), settled: JSON.stringify(all), superseded: 0 })
    .execute();
  await Promise.all([closeNode(hub), closeNode(spoke)]);
}

export const suite: Suite = {
  async idle(site) {
    const hub = await site.initHub();
    const dir = await site.initSpoke(hub.dir, "ship", (await site.serve(hub.dir)).url);
    fs.writeFileSync(`${dir}/pipelines/pumps.yaml`, pipeline(site.path("*.csv")));
    putFile(`${dir}/data/hello`, "hello");
    const { child } = await site.serve(dir);
    await setTimeout(15_000);
    return [atMost("idle spoke with a pipeline, resident", residentBytes(child.pid), 80e6)];
  },

  async status(site) {
    const hub = await site.initHub();
    const dir = await site.initSpoke(hub.dir, "ship", (await site.serve(hub.dir)).url);
    fs.writeFileSync(`${dir}/pipelines/pumps.yaml`, pipeline(site.path("*.csv")));
    await site.serve(dir);
    await hubwardJson(dir, ["sync"]);
    const { ours, theirs } = await inTurns({
      ours: () => secondsOf(() => hubward(dir, ["status"])),
      theirs: bareNode,
    });
    return [
      {
        work: "`hubward status` with a daemon",
        ours: `${milliseconds(ours)}, ${(ours / theirs).toFixed(2)} times`,
        peers: `starting bare Node: ${milliseconds(theirs)}`,
        target: "at most 4 times",
        met: ours <= theirs * 4,
      },
    ];
  },

  async memory(site) {
    const hub = await site.initHub();
    const { url, child } = await site.serve(hub.dir);
    const dir = await site.initSpoke(hub.dir, "ship", url);
    writeNoise(`${dir}/data/video.bin`, 2048);
    const sync = spawnHubward(dir, ["sync"]);
    const peak = watchPeak(sync);
    const { code, stderr } = await outcomeOf(sync);
    if (code !== 0) throw new Error(stderr);
    return [
      atMost("2 GiB file, spoke's peak", peak(), 150e6),
      atMost("2 GiB file, hub's peak", residentBytes(child.pid, "VmHWM"), 150e6),
    ];
  },

  async latency(site) {
    const hub = await site.initHub();
    const { url } = await site.serve(hub.dir);
    const dir = await site.initSpoke(hub.dir, "ship", url);
    fs.writeFileSync(`${dir}/pipelines/pumps.yaml`, pipeline(site.path("*.csv")));
    const { token } = await hubwardJson(dir, ["tokens", "add", "bench", "--level", "admin"]);
    const spoke = await site.serve(dir);
    const taken: number[] = [];
    for (let rows = 1; rows <= 7; rows++) {
      await setTimeout(1500);
      putFile(site.path(`${rows}.csv`), "value\n1\n");
      await post(`${spoke.url}/api/v1/pipelines/pumps/runs`, token, { wait: true });
      const counted = async (): Promise<boolean> => {
        const answer = await post(`${url}/api/v1/query`, hub.token, { sql: "SELECT count(*) FROM plant.pumps" });
        return ((await answer.json()) as { data?: number[][] }).data?.[0]?.[0] === rows;
      };
      taken.push(await secondsOf(() => eventually("the row", counted)));
    }
    const worst = Math.max(...taken);
    return [
      {
        work: "a run's end to queryable",
        ours: `${seconds(median(taken))}, worst of 7 ${seconds(worst)}`,
        target: "1 s",
        met: worst <= 1,
      },
    ];
  },

  async million(site) {
    const count = 1_000_000;
    const hub = await site.initHub();
    const port = await freePort();
    const link = await site.link(port);
    const dir = await site.initSpoke(hub.dir, "ship", link.url);
    for (let minute = 0; minute < count; minute++) {
      const time = new Date(Date.UTC(2020, 0, 1) + minute * 60_000);
      putFile(`${dir}/data/log/${time.toISOString().slice(0, 13).replace(/\D/g, "/")}/${minute}.txt`, "", time);
    }
    await pretendSynced(hub.dir, dir);
    await site.serve(hub.dir, { HUBWARD_LISTEN: `127.0.0.1:${port}` });
    const { child } = await site.serve(dir);
    await setTimeout(10_000);
    const passes: { bytes: number; ms: number }[] = [];
    for (let pass = 0; pass < 5; pass++) {
      const before = link.bytes;
      const { duration_ms } = JSON.parse((await hubward(dir, ["sync", "--json"])).stdout);
      passes.push({ bytes: link.bytes - before, ms: duration_ms });
    }
    const [bytes, ms] = [median(passes.map((pass) => pass.bytes)), median(passes.map((pass) => pass.ms))];
    const work = `a pass with nothing new, ${count.toLocaleString("en")} synced`;
    return [
      { work, ours: `${bytes} B, ${seconds(ms / 1000)}`, target: "2 kB, 1 s", met: bytes <= 2000 && ms <= 1000 },
      atMost("  the daemon's peak", residentBytes(child.pid, "VmHWM"), 120e6),
    ];
  },
};
