// The hub's records at one and ten times their number: what they weigh, and what a system table costs.
import { sql } from "kysely";
import { foldLedgers } from "../../../hub/records/ledger/fold.js";
import { batchOf } from "../../../src/table/batch.js";
import { columnOf } from "../../../src/table/column.js";
import { sheetOf } from "../../../src/table/writers/arrow.js";
import { smallWriter } from "../../../src/table/writers/small.js";
import { History } from "../../harness/history.js";
import { SqlHub } from "../../harness/sql.js";
import { megabytes, type Result } from "./suite.js";

const year = 530_000;
const [fewer, more] = [1500, 15_000];

function bytesAt(time: number): Buffer {
  const sheet = sheetOf([batchOf([["time", columnOf("timestamp", [BigInt(time) * 1000n])]])]);
  return Buffer.from((sheet && smallWriter.write(sheet)) ?? []);
}

/** The pages that are in use. SQLite fills free ones before it grows. */
async function stateBytes({ node }: SqlHub): Promise<number> {
  const query = sql<{ bytes: number }>`select (page_count - freelist_count) * page_size as bytes
    from pragma_page_count, pragma_freelist_count, pragma_page_size`;
  return (await query.execute(node.db)).rows[0]?.bytes ?? 0;
}

/** The daemon's processor time, which is where a system table is made. The least of some tries. */
async function cpuMs(hub: SqlHub, query: string, tries: number): Promise<number> {
  const times: number[] = [];
  while (times.length < tries) {
    const before = process.cpuUsage();
    if ((await hub.rows(query)).length === 0) throw new Error(`No row for ${query}`);
    const { user, system } = process.cpuUsage(before);
    times.push((user + system) / 1000);
  }
  return Math.min(...times);
}

async function costs(hub: SqlHub, history: History): Promise<Map<string, { ms: number; most: number }>> {
  const [path, run] = [history.paths[1000], history.runs[1000]];
  const cases: [string, string, number][] = [
    ["one artifact by name", `FROM hubward.artifacts WHERE artifact = 'ship-012/${path}'`, 2],
    ["one artifact by path", `FROM hubward.artifacts WHERE path = '${path}'`, 2],
    ["a run's artifacts", `FROM hubward.artifacts WHERE run = '${run}'`, 2],
    ["one run", `FROM hubward.runs WHERE run = '${run}'`, 2],
    ["all artifacts", "SELECT count(*) FROM hubward.artifacts", 12],
  ];
  const results = new Map();
  for (const [name, query, most] of cases) results.set(name, { ms: await cpuMs(hub, query, most > 2 ? 1 : 5), most });
  return results;
}

async function onHub(withRuns: boolean, work: (hub: SqlHub, history: History) => Promise<Result[]>): Promise<Result[]> {
  const hub = await SqlHub.create();
  return work(hub, new History(hub, { withRuns, bytesAt })).finally(() => hub.remove());
}

/** Delivers and compacts. Returns the state's bytes for each new artifact, before its file was merged and after. */
async function grow(hub: SqlHub, history: History, count: number): Promise<{ loose: number; compacted: number }> {
  const before = await stateBytes(hub);
  await history.deliver(count);
  await hub.rows("FROM hubward.tables");
  await foldLedgers(hub.node, {});
  const loose = ((await stateBytes(hub)) - before) / count;
  const { problems } = await hub.call("POST", "compact", {});
  if (problems.length > 0) throw new Error(problems.join("\n"));
  return { loose, compacted: ((await stateBytes(hub)) - before) / count };
}

function weights(what: string, { loose, compacted }: { loose: number; compacted: number }): Result[] {
  const aYear = compacted * year;
  return [
    { work: `state for a new artifact, ${what}`, ours: `${Math.round(loose)} B`, target: "500 B", met: loose <= 500 },
    {
      work: `state for a compacted year, ${what}`,
      ours: `${megabytes(aYear)} (${Math.round(compacted)} B each)`,
      ...{ target: "150 MB", met: aYear <= 150e6 },
    },
  ];
}

export const recordCases = {
  records: () =>
    onHub(true, async (hub, history) => {
      await grow(hub, history, fewer);
      const few = await costs(hub, history);
      const weight = await grow(hub, history, more - fewer);
      const lookups = [...(await costs(hub, history))].map(([work, { ms, most }]): Result => {
        const ratio = ms / (few.get(work)?.ms ?? 0);
        const ours = `${few.get(work)?.ms.toFixed(1)} ms, ${ms.toFixed(1)} ms: ${ratio.toFixed(1)} times`;
        return { work: `${work}, of ${fewer} and ${more}`, ours, target: `${most} times`, met: ratio <= most };
      });
      return [...lookups, ...weights("with a run for each", weight)];
    }),

  "records-of-writes": () =>
    onHub(false, async (hub, history) => {
      await grow(hub, history, 1000);
      return weights("from the write API", await grow(hub, history, year / 100));
    }),
};
