import fs from "node:fs";
import { sha256 } from "../../protocol/crypto.js";
import { eachAtOnce } from "../../src/platform/system/at-once.js";
import { enrolFleet, returningSpoke } from "../harness/light-spoke.js";
import { type Daemon, hubwardJson } from "../harness/processes.js";
import { startPostgres } from "../services/postgres.js";
import { startS3 } from "../services/s3.js";
import type { Result, Suite } from "./support/suite.js";
import { minuteFiles } from "./support/workloads.js";

const filesEach = 20;

/** The hub's own counts of what it has sent to PostgreSQL and to the bucket, and its processor time. */
async function costsOf({ url, child }: Daemon): Promise<{ statements: number; requests: number; cpuMs: number }> {
  const text = await (await fetch(`${url}/metrics`)).text();
  const total = (name: string): number =>
    [...text.matchAll(new RegExp(`^${name}\\S* (\\d+)$`, "gm"))].reduce((sum, [, count]) => sum + Number(count), 0);
  const [user, system] = fs.readFileSync(`/proc/${child.pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
  return {
    statements: total("hubward_state_statements_total"),
    requests: total("hubward_s3_requests_total"),
    cpuMs: ((user ?? 0) + (system ?? 0)) * 10,
  };
}

export const suite: Suite = {
  /** The same 50 spokes deliver, to a hub that has few others and to one that has many. */
  async cost(site) {
    const [postgres, s3] = [await startPostgres(site), await startS3(site)];
    const files = [...minuteFiles(filesEach)].map((file) => ({ ...file, sha256: sha256(file.bytes) }));
    const results: Result[] = [];
    let first: number[] | undefined;
    for (const size of [100, 2000]) {
      const env = { ...s3.environment(), HUBWARD_STATE_URL: await postgres.database(), HUBWARD_LOG_LEVEL: "warn" };
      const dir = site.path(`hub-${size}`);
      await hubwardJson(dir, ["init", "hub"], { env });
      const hub = await site.serve(dir, env);
      const joins = await enrolFleet(site, dir, size);
      const deliver = async (some: string[], what: typeof files): Promise<() => Promise<void>> => {
        const ready = await Promise.all(some.map((join) => returningSpoke(join, what)));
        return async () => {
          await eachAtOnce(ready, async (one) => void (await one()), 8);
          // A query first indexes all that has come.
          await hubwardJson(dir, ["query", "FROM hubward.tables"]);
        };
      };
      async function measure(work: () => Promise<unknown>, count: number): Promise<[number, number, number]> {
        const before = await costsOf(hub);
        await work();
        const after = await costsOf(hub);
        return (["statements", "requests", "cpuMs"] as const).map((key) => (after[key] - before[key]) / count) as [
          number,
          number,
          number,
        ];
      }
      const describe = ([statements, requests, cpuMs]: number[]): string =>
        `${statements?.toFixed(2)} statements, ${requests?.toFixed(2)} S3 requests, ${cpuMs?.toFixed(1)} ms of daemon CPU`;
      const single = await measure(await deliver(joins.slice(50), files.slice(0, 1)), size - 50);
      const packed = await measure(await deliver(joins.slice(0, 50), files), 50 * filesEach);
      first ??= packed;
      const isFlat = [0, 1].every((at) => (packed[at] ?? 0) <= (first?.[at] ?? 0) * 1.05);
      results.push(
        { work: `${size} spokes: a first contact with one artifact`, ours: describe(single) },
        {
          work: `${size} spokes: an artifact in a pack of ${filesEach}`,
          ours: describe(packed),
          ...(first !== packed && { target: "no more than with 100", met: isFlat }),
        },
      );
      if (first === packed) {
        const compaction = await measure(() => hubwardJson(dir, ["compact"]), size);
        results.push({ work: `${size} spokes: compacting one spoke's table`, ours: describe(compaction) });
      }
      await hub.stop();
    }
    return results;
  },
};
