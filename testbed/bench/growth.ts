import fs from "node:fs";
import { inChunks } from "../../src/platform/state/state.js";
import { childrenOf, residentBytes } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { duckdb, parquet, SqlHub } from "../harness/sql.js";
import { seeded } from "../live/fixture.js";
import { recordCases } from "./support/record-growth.js";
import { megabytes, type Result, type Suite, seconds } from "./support/suite.js";

// Costs are processor time, which a busy machine changes far less than the clock's.

/** This process's, and that of its children, living or dead. Linux counts in hundredths of a second. */
function cpuSeconds(): number {
  const ticks = [process.pid, ...childrenOf(process.pid)].flatMap((pid) =>
    fs.readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /s, "").split(" ").slice(11, 15),
  );
  return ticks.reduce((sum, one) => sum + Number(one), 0) / 100;
}

async function cpuOf(work: () => Promise<unknown>): Promise<number> {
  const before = cpuSeconds();
  await work();
  return cpuSeconds() - before;
}

async function warmHub(site: Site): Promise<SqlHub> {
  const hub = await SqlHub.create();
  site.onClose(() => hub.remove());
  await hub.deliver("ship", { "warm/up/1.parquet": "SELECT 1 AS v" });
  await hub.rows("FROM warm.up");
  return hub;
}

const jobs = ["indexing", "a query", "compaction"] as const;
type Costs = Record<(typeof jobs)[number], number>;

/** Each SELECT is one file of one row, with the column `f0` in some. */
async function costsOf(hub: SqlHub, table: string, selects: string[]): Promise<Costs> {
  const files: [string, Buffer][] = [];
  for (const [at, select] of selects.entries()) files.push([`growth/${table}/${at}.parquet`, await parquet(select)]);
  for (const some of inChunks(files)) await hub.deliver("ship", Object.fromEntries(some));
  async function ask(): Promise<void> {
    const rows = await hub.rows(`SELECT count(*), avg(f0) FROM growth.${table}`);
    if (rows[0]?.[0] !== selects.length) throw new Error(`${table} has ${rows[0]?.[0]} rows.`);
  }
  const indexing = await cpuOf(() => hub.call("GET", `columns?table=growth.${table}`));
  const queries = await cpuOf(async () => {
    for (let round = 0; round < 3; round++) await ask();
  });
  const compaction = await cpuOf(async () => {
    const { problems, files_before } = await hub.call("POST", "compact", { table: `growth.${table}` });
    if (files_before !== selects.length) throw new Error(`${table} was not compacted: ${problems}`);
  });
  await ask();
  return { indexing, "a query": queries / 3, compaction };
}

function compare(what: string, [base, other]: [Costs, Costs], most: number): Result[] {
  return jobs.map((job) => ({
    work: `${what}: ${job}`,
    ours: `${(other[job] / base[job]).toFixed(1)} times, ${seconds(base[job])} to ${seconds(other[job])}`,
    target: `${most} times`,
    met: other[job] <= base[job] * most,
  }));
}

const rowAt = (second: number, fields: string[]): string =>
  `SELECT make_timestamptz(${1_767_225_600 + second}000000) AS time, ${fields}`;

/** Half of 60 fields in each file: always the same half, or a random one, as report-by-exception gives. */
function halves(count: number, kind: "even" | "sparse" | "mixed"): string[] {
  const random = seeded(count);
  const all = Array.from({ length: 60 }, (_, at) => at);
  return Array.from({ length: count }, (_, second) => {
    const type = (): string => (kind === "mixed" && random() < 0.5 ? "BIGINT" : "DOUBLE");
    const some = all.filter((at) => (kind === "even" ? at < 30 : random() < 0.5));
    return rowAt(
      second,
      some.map((at) => `${random() * 100}::${type()} AS f${at}`),
    );
  });
}

export const suite: Suite = {
  ...recordCases,

  async layouts(site) {
    const hub = await warmHub(site);
    const costs = (count: number, kind: "even" | "sparse" | "mixed"): Promise<Costs> =>
      costsOf(hub, `${kind}${count}`, halves(count, kind));
    const [even, sparse] = [await costs(1000, "even"), await costs(1000, "sparse")];
    return [
      ...compare("100 to 1,000 files of one layout", [await costs(100, "even"), even], 12),
      ...compare("100 to 1,000 files, each with its own layout", [await costs(100, "sparse"), sparse], 12),
      ...compare("1,000 files, even to sparse", [even, sparse], 2),
      ...compare(
        "100 to 1,000 sparse files of mixed types",
        [await costs(100, "mixed"), await costs(1000, "mixed")],
        12,
      ),
    ];
  },

  async columns(site) {
    const hub = await warmHub(site);
    function costs(width: number): Promise<Costs> {
      const fields = Array.from({ length: width }, (_, at) => `${at}.5::DOUBLE AS f${at}`);
      const selects = Array.from({ length: 10 }, (_, second) => rowAt(second, fields));
      return costsOf(hub, `wide${width}`, selects);
    }
    return compare("200 to 2,000 columns", [await costs(200), await costs(2000)], 12);
  },

  async limits(site) {
    const hub = await warmHub(site);
    const groups = site.path("groups.parquet");
    await (await duckdb()).run(`COPY (SELECT true AS v FROM range(20000 * 2048)) TO '${groups}' (ROW_GROUP_SIZE 2048)`);
    const files = {
      "20,000 row groups": fs.readFileSync(groups),
      "20,000 columns": await parquet(`SELECT ${Array.from({ length: 20_000 }, (_, at) => `1 AS f${at}`)}`),
    };
    const results: Result[] = [];
    for (const [at, [what, bytes]] of Object.entries(files).entries()) {
      await hub.deliver("ship", { [`past/t${at}/1.parquet`]: bytes });
      const cost = await cpuOf(async () => {
        const { completeness } = await hub.query(`SELECT count(*) FROM past.t${at}`);
        if (completeness?.unreadable !== 1) throw new Error(`The file with ${what} was let in.`);
      });
      const peak = Math.max(...childrenOf(process.pid).map((pid) => residentBytes(pid, "VmHWM")));
      const ours = `${seconds(cost)}, ${megabytes(peak)} in the SQL process`;
      results.push({ work: `Leaving out a file of ${what}`, ours, target: "1 s, 200 MB", met: cost < 1 && peak < 2e8 });
    }
    return results;
  },
};
