import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { faultOf, outOfMemory } from "../faults.js";
import type { Limits } from "./database.js";
import type { Jobs } from "./jobs.js";
import type { Reply } from "./pool.js";

const limits: Limits = JSON.parse(process.argv[2] ?? "");
const send = (reply: Reply): unknown => process.send?.(reply, () => {});

async function start(): Promise<Jobs> {
  try {
    const [{ Database }, { Jobs }] = await Promise.all([import("./database.js"), import("./jobs.js")]);
    const database = new Database(limits);
    await database.use((connection) => connection.run("SELECT json_serialize_sql('SELECT 1')"));
    return new Jobs(database);
  } catch (error) {
    if (!codeOf(error)?.endsWith("MODULE_NOT_FOUND")) throw error;
    const message = `SQL needs the package @duckdb/node-api: ${messageOf(error).split("\n")[0]}`;
    throw new Fault("usage", "missing_driver", message, "Install Hubward with its optional dependencies.");
  }
}

const jobs = start();
jobs.catch(() => {}); // The first job reports it.

process.on("message", async ({ job, args }: { job: keyof Jobs; args: never[] }) => {
  // DuckDB's own limit leaves out some memory, such as single huge values.
  const watch = setInterval(() => {
    if (process.memoryUsage.rss() > limits.memory * 1.5 + 300e6) send({ fault: outOfMemory().toJSON(), fatal: true });
  }, 50);
  try {
    const ready = await jobs;
    send({ value: await Reflect.apply(ready[job], ready, args) });
  } catch (error) {
    // After one of these, DuckDB refuses all further work.
    send({ fault: faultOf(error).toJSON(), fatal: /(FATAL|INTERNAL) Error/.test(messageOf(error)) });
  } finally {
    clearInterval(watch);
  }
});

// `exit` would wait for a running query. A signal to the whole group is left to the parent, which then ends this.
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
process.on("SIGINT", () => {}).on("SIGTERM", () => {});
