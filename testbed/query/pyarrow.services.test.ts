import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { SqlHub } from "../harness/sql.js";
import { findProgram } from "../services/programs.js";

const reader = `
import json, sys, pyarrow, pyarrow.ipc, pyarrow.parquet
source = pyarrow.BufferReader(sys.stdin.buffer.read())
table = pyarrow.ipc.open_stream(source).read_all() if sys.argv[1] == "arrow" else pyarrow.parquet.read_table(source)
table.validate(full=True)
table = table.set_column(0, "nanos", table["nanos"].cast("int64"))
print(json.dumps([table.num_rows] + [[str(value) for value in row.values()] for row in table.slice(4998).to_pylist()]))
`;

const values = {
  "make_timestamp_ns(1767225600000000001) AS nanos": "1767225600000000001",
  "9007199254740993": "9007199254740993",
  "18446744073709551615::UBIGINT": "18446744073709551615",
  "-9223372036854775808::HUGEINT * 3": "-27670116110564327424",
  "-0.100000000000000000001": "-0.100000000000000000001",
  "'00123 温度, and longer than twelve bytes'": "00123 温度, and longer than twelve bytes",
  "TIMESTAMPTZ '2026-01-01 00:00:00.000001'": "2026-01-01 00:00:00.000001+00:00",
  "DATE '1969-12-31'": "1969-12-31",
  "TIME '01:02:03'": "01:02:03",
  "unhex('00ff')": "b'\\x00\\xff'",
  true: "True",
  "0.5::FLOAT": "0.5",
  "[[1, NULL], NULL]": "[[1, None], None]",
  "{a: 'x', b: [1.5::DOUBLE]}": "{'a': 'x', 'b': [1.5]}",
  "MAP {'k': 1}": "[('k', 1)]",
};

test("pyarrow reads the Arrow and Parquet answers, with every digit", async () => {
  const python = findProgram({ name: "python", conda: "pyarrow", onlyOwn: true });
  const hub = await SqlHub.create();
  const sql = `FROM range(5000) LEFT JOIN (SELECT ${Object.keys(values)}) t ON range % 2 = 0 SELECT t.* ORDER BY range`;
  const expected = [5000, Object.values(values), Object.values(values).map(() => "None")];
  for (const format of ["arrow", "parquet"]) {
    const output = execFileSync(python, ["-c", reader, format], { input: await hub.bytes(sql, format) });
    expect(JSON.parse(String(output))).toEqual(expected);
  }
  await hub.remove();
});

test("a decimal that is too wide for SQL is named as rounded, and compaction keeps its file", async () => {
  const python = findProgram({ name: "python", conda: "pyarrow", onlyOwn: true });
  const writer = `import sys, pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table({"n": pyarrow.array([10**44 + 1], pyarrow.decimal256(50, 0))}), sys.stdout.buffer)`;
  const bytes = execFileSync(python, ["-c", writer]);
  const hub = await SqlHub.create();
  await hub.deliver("ship", { "plant/sums/a.parquet": bytes, "plant/sums/b.parquet": "SELECT 0.5::DOUBLE AS n" });
  await hub.call("POST", "compact");
  const { row_count, completeness } = await hub.query("FROM plant.sums");
  expect([row_count, completeness.notices]).toEqual([
    2,
    [expect.stringMatching(/^Complete/), expect.stringMatching(/n is rounded.* ship.plant.sums.a.parquet\.$/)],
  ]);
  expect(fs.readFileSync(`${hub.dir}/data/ship/plant/sums/a.parquet`)).toEqual(bytes);
  await hub.remove();
});
