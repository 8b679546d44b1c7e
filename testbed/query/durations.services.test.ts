import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { findProgram } from "../services/programs.js";

const script = `import json, sys, polars, pyarrow.ipc, pyarrow.parquet
arrow, parquet = sys.argv[1:]
answers = [pyarrow.ipc.open_stream(arrow).read_all().to_pylist(), pyarrow.parquet.read_table(parquet).to_pylist(),
  polars.read_ipc_stream(arrow).to_dicts(), polars.read_parquet(parquet).to_dicts()]
for rows in answers: rows[0]["m"] = dict(entry.values() if isinstance(entry, dict) else entry for entry in rows[0]["m"])
print(json.dumps(answers, default=str))`;

test("with durations, polars and pyarrow read intervals from Arrow and Parquet, and months are refused", async () => {
  const python = findProgram({ name: "python", conda: "polars", condaExtras: ["pyarrow"], onlyOwn: true });
  const hub = await startHub(testSite());
  const ask = async (sql, format) => {
    const headers = { authorization: `Bearer ${hub.adminToken}` };
    const body = JSON.stringify({ sql, format, durations: true });
    return fetch(`${hub.url}/api/v1/query`, { method: "POST", headers, body });
  };
  const sql = `SELECT TIMESTAMP '2026-02-10 01:00:00.000001' - TIMESTAMP '2026-01-01' AS d, -INTERVAL 1 SECOND AS back,
    NULL::INTERVAL AS nothing, [INTERVAL 1 HOUR, NULL] AS l, {a: INTERVAL 2 DAY, "b c": 'x'::ENUM('x')} AS s, MAP {'k': INTERVAL 1 MINUTE} AS m,
    '00000000-0000-0000-0000-000000000001'::UUID AS u, sum(9007199254740993) AS n, 1.5 AS x, 7::UTINYINT AS tiny, [1, 2]::INT[2] AS pair,
    TIMESTAMPTZ '2026-01-01 00:00:00Z' AS t, '2026-01-01 00:00:01'::TIMESTAMP_S AS ts, TIME '01:02:03' AS clock, DATE '2026-01-01' AS day`;
  const files = [];
  for (const format of ["arrow", "parquet"]) {
    const response = await ask(sql, format);
    const bytes = Buffer.from(await response.arrayBuffer());
    expect(response.ok ? "" : String(bytes)).toBe("");
    files.push(path.join(hub.dir, `answer.${format}`));
    fs.writeFileSync(files.at(-1), bytes);
    const months = await ask("SELECT INTERVAL 12 MONTH", format);
    expect([months.status, (await months.json()).message]).toEqual([400, expect.stringContaining("months")]);
  }
  const row = {
    ...{ d: "40 days, 1:00:00.000001", back: "-1 day, 23:59:59", nothing: null, l: ["1:00:00", null] },
    ...{ s: { a: "2 days, 0:00:00", "b c": "x" }, m: { k: "0:01:00" }, u: "00000000-0000-0000-0000-000000000001" },
    ...{ n: "9007199254740993", x: "1.5", tiny: 7, pair: [1, 2], t: "2026-01-01 00:00:00+00:00" },
    ...{ ts: "2026-01-01 00:00:01", clock: "01:02:03", day: "2026-01-01" },
  };
  const { stdout } = await promisify(execFile)(python, ["-c", script, ...files]);
  expect(JSON.parse(stdout)).toEqual(Array(4).fill([row]));
  expect((await ask("SELECT 1", "csv")).status).toBe(400);
});
