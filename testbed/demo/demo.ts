import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../protocol/fault.js";
import { faultBody } from "../../protocol/fault-body.js";
import type { Cli } from "../../src/cli/cli.js";
import { formatBytes, plural } from "../../src/platform/text/format.js";
import { eventually, hubward } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { alarmsQuery, soundAlarm } from "./sounder.js";

interface Spoke {
  id: string;
  dir: string;
}

const readings = "steps:\n  - read_system: {}\n  - write:\n      table: fleet.readings\n";
const readingsQuery = `SELECT _spoke, count(*) AS readings, round(avg(cpu_percent), 1) AS cpu_percent,
  max(memory_used_bytes) // 1000000 AS memory_mb, max(time) AS latest
FROM fleet.readings GROUP BY ALL ORDER BY 1`;
const patienceMs = 30 * 60_000;

/** Runs the real command, and passes its error on as it is. */
async function run<T = Record<string, string>>(dir: string, ...args: string[]): Promise<T> {
  const { code, stdout, stderr } = await hubward(dir, [...args, "--json"]);
  const answer = stdout.startsWith("{") ? JSON.parse(stdout) : {};
  if (code === 0) return answer;
  const fault = faultBody.safeParse(answer).data;
  throw fault ? Fault.fromJSON(fault) : new Error(`hubward ${args[0]} failed: ${stderr}`);
}

async function collectReadings({ dir }: Spoke): Promise<void> {
  fs.writeFileSync(path.join(dir, "pipelines/readings.yaml"), readings);
  for (let count = 0; count < 2; count++) await run(dir, "run", "readings");
}

/** Gives each file a pipeline on one of the spokes, in turn. Returns the pipelines' names. */
async function collectFiles(spokes: Spoke[], files: string[]): Promise<string[]> {
  const names = new Set<string>();
  for (const [index, file] of files.entries()) {
    const { id, dir } = spokes[index % spokes.length] as Spoke;
    const stem = path
      .parse(file)
      .name.toLowerCase()
      .replace(/[^a-z0-9]+/g, "_")
      .replace(/^(?![a-z])/, "file_")
      .slice(0, 50);
    const name = names.has(stem) ? `${stem}_${index + 1}` : stem;
    names.add(name);
    // A copy keeps the draft from reading the file's neighbours too, and counts as complete at once.
    const copy = path.join(dir, "..", "sources", id, name, path.basename(file));
    fs.cpSync(file, copy, { dereference: true });
    fs.utimesSync(copy, 0, 0);
    await run(dir, "new", copy, "--name", name);
    await run(dir, "run", name);
  }
  return [...names];
}

/** Counts each file's rows, and sums its first column of numbers. */
async function filesQuery(hubDir: string, names: string[]): Promise<string> {
  const quoted = (text: string, mark: string): string => mark + text.replaceAll(mark, mark + mark) + mark;
  const { data: tables } = await run<{ data: string[][] }>(hubDir, "query", "SHOW ALL TABLES");
  const selects: string[] = [];
  for (const name of names.filter((one) => tables.some((row) => row.includes(one) || row.includes(`data.${one}`)))) {
    const { data } = await run<{ data: string[][] }>(hubDir, "query", `DESCRIBE data."${name}"`);
    const column = data.find(([name = "", type = ""]) => !name.startsWith("_") && /INT|DOUBLE|DECIMAL/.test(type))?.[0];
    const sum = column
      ? `${quoted(column, "'")} AS summed, round(sum(${quoted(column, '"')})::DOUBLE, 3)`
      : "NULL AS summed, NULL";
    selects.push(
      `SELECT '${name}' AS file, _spoke, count(*) AS rows, ${sum} AS sum FROM data."${name}" GROUP BY _spoke`,
    );
  }
  if (selects.length === 0)
    throw new Fault("bad_data", "no_rows", "The files hold no rows.", "Name CSV files with a header and rows.");
  return `${selects.join("\nUNION ALL ")}\nORDER BY 1`;
}

async function play(site: Site, cli: Cli, files: string[]): Promise<void> {
  const say = (line: string): void => (cli.json ? console.error(line) : console.log(line));
  const drive = site.path("usb");
  fs.mkdirSync(drive);
  const env = { HUBWARD_BUNDLES_ALLOWED_DIRS: drive, HUBWARD_SYNC_MAX_BACKOFF: "1s" };
  const hub = await site.initHub("shore");
  const { url } = await site.serve(hub.dir, env);
  say(`Hub "shore" is serving on ${url}.`);

  const link = await site.link(url, {
    bitsPerSecond: 2e6,
    roundTripMs: 100,
    cutEveryBytes: files.length > 0 ? 40_000 : 2500,
  });
  const start = async (id: string, hubUrl: string, more?: NodeJS.ProcessEnv): Promise<Spoke> => {
    const dir = await site.initSpoke(hub.dir, id, hubUrl);
    await site.serve(dir, { ...env, ...more });
    return { id, dir };
  };
  const spokes = await Promise.all([
    start("ferry", url),
    start("trawler", link.url),
    start("station", url, { HUBWARD_SYNC_ENABLED: "false" }),
  ]);
  const [ferry, , station] = spokes;
  say(
    'Three spokes have joined: "ferry" on a good link, "trawler" on one that keeps dropping, "station" with no network.',
  );

  const names = files.length > 0 ? await collectFiles(spokes, files) : undefined;
  if (!names) await Promise.all([soundAlarm(ferry.dir, url, hub.token), ...spokes.map(collectReadings)]);
  say(
    `Their pipelines have read ${names ? plural(names.length, "file") : "this machine's CPU and memory"} into Parquet.`,
  );
  if (!names) say("The ferry's echo sounder, a live source, crossed a shoal. Its alarm is on the hub.");

  const exported = await run<{ exported: boolean }>(station.dir, "export", drive);
  if (exported.exported) {
    await run(hub.dir, "import", drive);
    await run(station.dir, "ack", drive);
    say("A courier took the station's bundle to the hub, and brought the signed receipt back.");
  }
  for (const { id, dir } of spokes) {
    type Status = { pending: number; in_flight: number; exported: number; ledger: { unsent: number } };
    const isDone = (status: Status): boolean =>
      status.pending + status.in_flight + status.exported + status.ledger.unsent === 0;
    await eventually(`${id} to deliver`, async () => isDone(await run<Status>(dir, "status")), patienceMs);
  }
  say(
    `All is receipted. The trawler's link was cut ${plural(link.cuts, "time")} while it carried ${formatBytes(link.bytes)}.`,
  );

  const sql = names ? await filesQuery(hub.dir, names) : readingsQuery;
  if (cli.json) {
    const [status, answer] = await Promise.all([run(hub.dir, "status"), run(hub.dir, "query", sql)]);
    const alarms = names ? undefined : await run(hub.dir, "query", alarmsQuery);
    return cli.print({ status, sql, answer, alarms, link_cuts: link.cuts }, "");
  }
  const commands = [["status"], ...(names ? [] : [["query", alarmsQuery]]), ["query", sql]];
  const results = await Promise.all(commands.map((args) => hubward(hub.dir, args)));
  const texts = results.map(({ stdout, stderr }, at) => {
    const [name, query] = commands[at] ?? [];
    return `\n$ hubward ${name}${query ? `, with:\n${query}\n` : ""}\n${stdout}${stderr}`;
  });
  cli.print({}, texts.join("").trimEnd());
  const failed = results.find(({ code }) => code !== 0);
  if (failed) process.exitCode = failed.code || 1;
  if (!process.stdout.isTTY) return;

  say(`\nThe console is at ${url}/console. Sign in with ${hub.token}\nPress Ctrl-C to stop, which deletes it all.`);
  // The daemons keep this process alive until its signal handler ends it.
  await new Promise(() => {});
}

/** The main job, with real processes in a temporary folder. */
export async function demo(cli: Cli, given: string[]): Promise<void> {
  // `npm start` runs in the package's folder, and says where it was typed.
  const from = process.env.npm_lifecycle_event === "start" ? (process.env.INIT_CWD ?? ".") : ".";
  const files = given.map((file) => path.resolve(from, file));
  const missing = files.find((file) => !fs.statSync(file, { throwIfNoEntry: false })?.isFile());
  if (missing) throw new Fault("usage", "no_such_file", `${missing} is not a file.`, "Name CSV files, or none.");
  const site = new Site();
  const interrupted = (): void => void site.close().finally(() => process.exit(130));
  process.once("SIGINT", interrupted).once("SIGTERM", interrupted);
  await play(site, cli, files).finally(() => site.close());
}
