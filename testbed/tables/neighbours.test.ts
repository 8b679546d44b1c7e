import fc from "fast-check";
import { expect, test } from "vitest";
import { identifier, literal } from "../../src/sql/quote.js";
import { fleet } from "../courier/fixture.js";
import { askHub, parquet } from "../harness/sql.js";
import { icebergRows, renamed } from "./fixture.js";

/** The good spoke's columns: each one's type, and its value in row `range`. */
const own = {
  time: ["TIMESTAMPTZ", "make_timestamptz(1767225600000000 + range)"],
  d: ["DOUBLE", "range + 0.25"],
  n: ["BIGINT", "range"],
  big: ["BIGINT", "9007199254740993 + range"],
  price: ["DECIMAL(9,2)", "range / 4"],
  tag: ["VARCHAR", "'00' || range"],
  until: ["TIMESTAMP", "TIMESTAMP '9999-12-31'"],
  day: ["DATE", "DATE '1969-12-31' + range::INTEGER"],
  ok: ["BOOLEAN", "range % 2 = 0"],
};
const goodRows = `SELECT ${Object.entries(own).map(([name, [type, value]]) => `(${value})::${type} AS ${name}`)} FROM range(101)`;
// Widening may change a column's type, but each value must come back exactly, and a number must stay one.
const ownValues = Object.entries(own).map(([name, [type]]) =>
  /^(DOUBLE|BIGINT|DEC)/.test(type) ? `(${name} + 0)::TEXT::${type}::TEXT` : `${name}::${type}::TEXT`,
);
const answer = (table: string) => `SELECT ${ownValues} FROM ${table} WHERE _spoke = 'ship' ORDER BY time, n`;

const extremes = Object.entries({
  TINYINT: ["-128", "7"],
  BIGINT: ["9223372036854775807", "-9223372036854775808", "3"],
  UBIGINT: ["18446744073709551615", "0"],
  FLOAT: ["1.1", "-inf"],
  DOUBLE: ["nan", "1e308", "5e-324", "0.5", "-0.0"],
  "DECIMAL(38,20)": ["0.12345678901234567891", "1"],
  "DECIMAL(38,0)": ["9".repeat(38)],
  "DECIMAL(38,38)": [`0.${"1".repeat(38)}`],
  VARCHAR: ["ERR", "", "12", "é'\"\n"],
  BLOB: ["\\xFF\\x00"],
  BOOLEAN: ["true"],
  UUID: ["00000000-0000-0000-0000-000000000001"],
  JSON: ['{"a": 1}'],
  INTERVAL: ["1 month"],
  TIME: ["24:00:00", "00:00:01"],
  TIMETZ: ["01:02:03+04"],
  DATE: ["5000000-01-01", "infinity", "0001-01-01 (BC)"],
  TIMESTAMP: ["294246-12-31", "290000-01-01 (BC)", "-infinity", "2026-01-01"],
  TIMESTAMP_MS: ["9999-12-31"],
  TIMESTAMPTZ: ["infinity", "200000-01-01", "1970-01-01"],
  TIMESTAMP_NS: ["1677-09-22 00:00:00.000000001", "2262-04-11 23:47:16.854775806", "2026-01-01", "infinity"],
});
const scalar = fc
  .constantFrom(...extremes)
  .chain(([type, texts]) => fc.constantFrom(...texts.map(literal), "NULL").map((text) => `${text}::${type}`));
const nested = fc.constantFrom(
  (value) => `[${value}]`,
  (value) => `[[${value}], NULL]`,
  (value) => `{b: ${value}, "x, ""y""": 1}`,
  (value) => `MAP {'k': ${value}}`,
  (value) => `{b: 1, qq: ${value}}`,
);
const value = fc.oneof(
  { arbitrary: scalar, weight: 5 },
  { arbitrary: fc.tuple(nested, scalar).map(([nest, one]) => nest(one)), weight: 1 },
);
const oddNames = [
  "_spoke",
  "_ARTIFACT",
  "_nanos",
  "file_index",
  "d__bigint",
  "n__varchar",
  "c1",
  "a",
  "a.b",
  "é\"' \n",
];
const name = fc.constantFrom(...Object.keys(own), ...Object.keys(own), "D", "TIME", "qq", ...oddNames);
const file = fc.record({
  columns: fc.uniqueArray(fc.tuple(name, value), {
    minLength: 3,
    maxLength: 8,
    selector: ([one]) => one.toLowerCase(),
  }),
  qq: fc.constantFrom("qq", "", "B", "D", "a\0"),
});
const field = fc.tuple(
  fc.constantFrom(...Object.keys(own).slice(1), "D", "_spoke", "d__bigint", "a\\ b"),
  fc.constantFrom("9223372036854775807i", "18446744073709551615u", "1e308", "-1e-300", "0.5", "2i", '"ERR"', "t"),
);
const line = fc
  .tuple(
    fc.uniqueArray(field, { minLength: 1, maxLength: 4, selector: ([one]) => one.toLowerCase() }),
    fc.constantFrom("1", "-9223372036854775806", "9223372036854775806", "1767225600000000000"),
  )
  .map(([fields, time]) => `${fields.map((one) => one.join("="))} ${time}`);
const mischief = fc.record({
  files: fc.array(file, { minLength: 4, maxLength: 14, size: "max" }),
  lines: fc.array(line, { minLength: 1, maxLength: 5 }),
});

test("whatever one spoke delivers, another's answers, compaction and Iceberg rows stay the same", async () => {
  const { hub, spoke, addSpoke } = await fleet();
  const odd = await addSpoke("odd");
  const good = await parquet(goodRows);
  async function rows(sql: string) {
    const reply = await askHub(hub, sql);
    expect(reply.message).toBeUndefined();
    return reply.data;
  }
  let serial = 0;
  const property = fc.asyncProperty(mischief, async ({ files, lines }) => {
    const name = `t${++serial}`;
    const table = `p.${name}`;
    for (const copy of [1, 2]) spoke.put(`p/${name}/${copy}.parquet`, good);
    await spoke.sync();
    const expected = await rows(answer(table));
    const described = await rows(`DESCRIBE ${table}`);
    async function expectUnharmed() {
      const everything = `SELECT COLUMNS(*)::TEXT FROM ${table} ORDER BY ALL`;
      const before = await rows(everything);
      expect(await rows(answer(table))).toEqual(expected);
      expect(await hub.call("POST", "/api/v1/compact", { table })).toMatchObject({ problems: [] });
      expect(await rows(everything)).toEqual(before);
      expect(await icebergRows(hub.node, `p/${name}`, answer("rows"))).toEqual(expected);
    }

    for (const [at, { columns, qq }] of files.entries()) {
      const select = `SELECT ${columns.map(([one, sql]) => `${sql} AS ${identifier(one)}`)}`;
      odd.put(`p/${name}/${at}.parquet`, renamed(await parquet(select), "qq", qq));
    }
    const body = lines.map((one) => `${name} ${one}`).join("\n");
    const written = await odd.node.api.app.request("/write?db=p", { method: "POST", body }, { local: true });
    expect(written.status).toBe(204);
    await odd.sync();
    await expectUnharmed();

    const theirs = await rows(`SELECT artifact FROM hubward.artifacts WHERE artifact LIKE 'odd/p/${name}/%'`);
    expect(theirs.length).toBeGreaterThan(files.length);
    for (const [target] of theirs) await hub.call("POST", "/api/v1/retract", { target });
    expect(await rows(`DESCRIBE ${table}`)).toEqual(expect.arrayContaining(described));
    await expectUnharmed();
  });
  await fc.assert(property, { seed: 7, numRuns: 4, endOnFailure: true });
});
