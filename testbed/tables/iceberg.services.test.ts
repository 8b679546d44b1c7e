import { expect, test } from "vitest";
import { filesUnder, fleet } from "../courier/fixture.js";
import { hasShared } from "../harness/fixture.js";
import { askHub, parquet } from "../harness/sql.js";
import { putSeries, pyiceberg } from "../scale/fixture.js";

const compact = async (hub) => expect(await hub.call("POST", "/api/v1/compact")).toMatchObject({ problems: [] });

test.skipIf(!hasShared)(
  "pyiceberg agrees with the hub on NAB, again after a new column, and prunes by time and spoke",
  async () => {
    const { hub, spoke, addSpoke } = await fleet();
    const totals = async () => (await askHub(hub, "SELECT count(*), round(sum(value), 3) FROM nab.readings")).data[0];
    const script = `table = catalog.load_table("nab.readings")
rows = table.scan().to_arrow()
files = lambda where: len(list(table.scan(row_filter=where).plan_files()))
show([rows.num_rows, round(sum(rows["value"].to_pylist()), 3)], rows.column_names,
  [files(where) for where in ["true", "time >= '2014-02-02T00:00:00+00:00' and time < '2014-02-03T00:00:00+00:00'", "_spoke = 'mill'"]],
  [table.scan(snapshot_id=one.snapshot_id).to_arrow().num_rows for one in table.snapshots()])`;
    await putSeries(spoke, "machine_temperature_system_failure");
    await compact(hub);
    expect(await totals()).toEqual([22695, 1950101.877]);
    expect(await pyiceberg(hub, script)).toEqual([
      await totals(),
      ["time", "value", "_spoke", "_artifact"],
      [3, 1, 0],
      [22695],
    ]);

    await putSeries(await addSpoke("mill"), "speed_6005", ", 'mph' AS unit");
    await compact(hub);
    expect(await pyiceberg(hub, script)).toEqual([
      await totals(),
      ["time", "value", "unit", "_spoke", "_artifact"],
      [5, 1, 2],
      [22695, 25195],
    ]);
  },
);

test("values stay exact, a widened column is read whole, and a retracted row leaves and comes back", async () => {
  const { hub, spoke } = await fleet();
  const put = async (name, select) => {
    spoke.put(`lab/values/${name}.parquet`, await parquet(select));
    await spoke.sync();
    await compact(hub);
  };
  await put(
    "a",
    `SELECT 2::SMALLINT AS n, 18446744073709551615::UBIGINT AS u, -0.05 AS d, '007' AS t, DATE '1969-12-31' AS day,
    '2026-01-01 00:00:00.000000001'::TIMESTAMP_NS AS ns, [1::UTINYINT] AS l, {"a, b": {c: 1}} AS s, MAP {'k': 1.5::DOUBLE} AS m, 'NaN'::DOUBLE AS f`,
  );
  await put("b", "SELECT 2.5::DOUBLE AS n");
  const script = `table = catalog.load_table("lab.values")
count = lambda where: table.scan(row_filter=where).to_arrow().num_rows
show(str(table.schema().find_type("u")), sorted(([str(value) for value in row.values()][:-2] for row in table.scan().to_arrow().to_pylist())),
  [count(where) for where in ["d < 0.00", "t = '007'", "day < '1970-01-01'", "f is nan", "n > 2.1"]])`;
  const first = [
    "2.0",
    "18446744073709551615",
    "-0.05",
    "007",
    "1969-12-31",
    "2026-01-01 00:00:00.000000001",
    "[1]",
    "{'a, b': {'c': 1}}",
    "[('k', 1.5)]",
    "nan",
  ];
  const both = ["decimal(20, 0)", [first, ["2.5", ...Array(9).fill("None")]], [1, 1, 1, 1, 1]];
  expect(await pyiceberg(hub, script)).toEqual(both);
  expect((await askHub(hub, "SELECT u::TEXT, epoch_ns(ns) % 10 FROM lab.values WHERE n = 2")).data).toEqual([
    ["18446744073709551615", 1],
  ]);

  for (const undo of [false, true]) {
    await hub.call("POST", "/api/v1/retract", { target: "ship/lab/values/b.parquet", undo });
    await compact(hub);
    // Without the double, `n` is an integer again.
    expect((await pyiceberg(hub, script))[1]).toEqual(undo ? both[1] : [first.with(0, "2")]);
  }
});

test("pyiceberg reads delta and byte-stream encodings, and does not see the values that are kept in their own type", async () => {
  const { hub, spoke } = await fleet();
  const noisy =
    "SELECT make_timestamptz(range * 1000000) AS time, sqrt(range) AS v, 't' || range AS s FROM range(20000)";
  spoke.put("lab/noisy/1.parquet", await parquet(noisy));
  // The file that comes first gives the column its type.
  await spoke.sync();
  spoke.put("lab/noisy/2.parquet", await parquet("SELECT unnest([700, 9223372036854775807]) AS v"));
  await spoke.sync();
  await compact(hub);
  const script = `rows = catalog.load_table("lab.noisy").scan().to_arrow()
show(rows.column_names, [str(max(rows[name].drop_null().to_pylist())) for name in rows.column_names[:4]])`;
  expect(await pyiceberg(hub, script)).toEqual([
    ["time", "v", "s", "v__bigint", "_spoke", "_artifact"],
    ["1970-01-01 05:33:19+00:00", "700.0", "t9999", "9223372036854775807"],
  ]);
});

test("pyiceberg reads a table whose name has marks that end a URI", async () => {
  const { hub, spoke } = await fleet();
  spoke.put("plant/pump#1?/a.parquet", await parquet("SELECT 7 AS n"));
  await spoke.sync();
  await compact(hub);
  const script = 'show(*catalog.load_table(("plant", "pump#1?")).scan().to_arrow()["n"].to_pylist())';
  expect(await pyiceberg(hub, script)).toEqual([7]);
});

test("a space in a name may come as a plus, HEAD says whether a table exists, and pyiceberg inspects it", async () => {
  const { hub, spoke } = await fleet();
  for (const [n, table] of ["pump 1", "pump+1", "pump+2", "100%20"].entries())
    spoke.put(`my plant/${table}/a.parquet`, await parquet(`SELECT ${n} AS n${n}`));
  await spoke.sync();
  await compact(hub);
  const ask = (route, method) =>
    fetch(`${hub.url}/iceberg/v1/namespaces/${route}`, {
      method,
      headers: { authorization: `Bearer ${hub.adminToken}` },
    });
  const columnOf = async (name) =>
    (await (await ask(`my+plant/tables/${name}`)).json()).metadata.schemas[0].fields[0].name;
  const names = ["pump+1", "pump%201", "pump%2B1", "pump+2", "100%2520"];
  expect(await Promise.all(names.map(columnOf))).toEqual(["n0", "n0", "n1", "n2", "n3"]);
  const routes = ["my+plant", "my+plant/tables/pump+1", "other", "my+plant/tables/other"];
  expect(await Promise.all(routes.map(async (route) => (await ask(route, "HEAD")).status))).toEqual([
    204, 204, 404, 404,
  ]);

  const script = `inspect = catalog.load_table(("my plant", "pump 1")).inspect
show([catalog.table_exists(("my plant", name)) for name in ["pump 1", "other"]], catalog.namespace_exists("my plant"),
  [getattr(inspect, name)().num_rows for name in ["entries", "files", "manifests", "partitions", "snapshots", "history", "refs"]])`;
  expect(await pyiceberg(hub, script)).toEqual([[true, false], true, Array(7).fill(1)]);
});

test("pyiceberg reads and prunes rows that are still in data/, reads them once after compaction, and never once they are erased", async () => {
  const { hub, spoke } = await fleet();
  for (const month of [1, 2])
    spoke.put(
      `lab/fresh/${month}.parquet`,
      await parquet(`SELECT TIMESTAMPTZ '2026-0${month}-10' AS time, ${month} AS n`),
    );
  await spoke.sync();
  const script = `table = catalog.load_table("lab.fresh")
show([sorted(table.scan(snapshot_id=one.snapshot_id).to_arrow()["n"].to_pylist()) for one in table.snapshots()],
  table.scan(row_filter="n = 2").to_arrow()["_artifact"].to_pylist(), len(list(table.scan(row_filter="n = 2").plan_files())))`;
  const pruned = [["ship/lab/fresh/2.parquet"], 1];
  expect(await pyiceberg(hub, script)).toEqual([[[1, 2]], ...pruned]);
  expect(filesUnder(`${hub.dir}/data`)).toHaveLength(2);
  await compact(hub);
  expect(await pyiceberg(hub, script)).toEqual([
    [
      [1, 2],
      [1, 2],
    ],
    ...pruned,
  ]);
  const erase = (where) => hub.call("POST", "/api/v1/erase", { table: "lab.fresh", where, reason: "asked" });
  await erase("n = 1");
  expect(await pyiceberg(hub, script)).toEqual([[[2]], ...pruned]);
  await erase("true");
  expect(await pyiceberg(hub, script)).toEqual([[[]], [], 0]);
});
