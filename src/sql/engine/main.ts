import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import { giveUp, serveParent } from "../../platform/children/serve.js";
import { faultOf, outOfMemory } from "../faults.js";
import type { Limits } from "./database.js";
import type { Jobs } from "./jobs.js";

const limits: Limits = JSON.parse(process.argv[2] ?? "");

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

serveParent(jobs, {
  faultOf(error) {
    // After one of these, DuckDB refuses all further work.
    if (/(FATAL|INTERNAL) Error/.test(messageOf(error))) giveUp(faultOf(error));
    return faultOf(error);
  },
  duringJob() {
    // DuckDB's own limit leaves out some memory, such as single huge values.
    const watch = setInterval(() => {
      if (process.memoryUsage.rss() > limits.memory * 1.5 + 300e6) giveUp(outOfMemory());
    }, 50);
    return () => clearInterval(watch);
  },
});
