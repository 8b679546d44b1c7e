import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { hubRole } from "../../hub/role.js";
import { shared } from "../harness/fixture.js";
import { TestHub, type TestSpoke } from "../harness/nodes.js";
import { cleanEnvironment } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { duckdb, parquet } from "../harness/sql.js";
import { findProgram } from "../services/programs.js";
import type { S3Server } from "../services/s3.js";

/** Another replica is the same settings and master key, in a directory of its own. */
export function copyOfHub(site: Site, dir: string, name: string): string {
  for (const file of ["hubward.yaml", "secrets.yaml"]) fs.cpSync(path.join(dir, file), site.path(name, file));
  return site.path(name);
}

export async function startReplica(site: Site, hub: TestHub, name = "replica"): Promise<TestHub> {
  const replica = new TestHub(hubRole, copyOfHub(site, hub.dir, name), { mode: "daemon", system: hub.system });
  site.onClose(() => replica.stop());
  return replica.start({ listen: "127.0.0.1:0" });
}

/** Runs Python with `catalog` set to pyiceberg's view of the hub, and returns the JSON that it prints. */
export async function pyiceberg(hub: TestHub, script: string, s3?: S3Server): Promise<unknown> {
  const python = findProgram({ name: "python", conda: "pyiceberg", condaExtras: ["pyarrow"], onlyOwn: true });
  const bucket = s3 && {
    "s3.endpoint": s3.endpoint,
    "s3.region": "us-east-1",
    "s3.access-key-id": s3.keys.id,
    "s3.secret-access-key": s3.keys.secret,
  };
  const properties = { type: "rest", uri: `${hub.url}/iceberg`, token: hub.adminToken, ...bucket };
  const start = `import json, os
from pyiceberg.catalog import load_catalog
catalog = load_catalog("hubward", **json.loads(os.environ["CATALOG"]))
def show(*values): print(json.dumps(values, default=str))`;
  const env = { ...cleanEnvironment(), CATALOG: JSON.stringify(properties), AWS_EC2_METADATA_DISABLED: "true" };
  return JSON.parse((await promisify(execFile)(python, ["-c", `${start}\n${script}`], { env })).stdout);
}

/** Gives a spoke one of the NAB series, as a file for each day. `more` adds columns. */
export async function putSeries(spoke: TestSpoke, name: string, more = ""): Promise<void> {
  const source = `SELECT timestamp::TIMESTAMPTZ AS time, value::DOUBLE AS value ${more} FROM '${shared}/data/nab/${name}.csv'`;
  const connection = await duckdb();
  await connection.run(`CREATE OR REPLACE TABLE series AS ${source}`);
  for (const [day] of (await connection.runAndReadAll("SELECT DISTINCT time::DATE::TEXT FROM series")).getRows()) {
    spoke.put(`nab/readings/${name}-${day}.parquet`, await parquet(`FROM series WHERE time::DATE = '${day}'`));
  }
  await spoke.sync();
}
