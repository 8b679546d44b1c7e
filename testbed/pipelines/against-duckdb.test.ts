import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { expect, test } from "vitest";
import { inThisProcess } from "../../src/pipeline/engine/perform.js";
import { realSystem } from "../../src/platform/system/system.js";
import { startDevice } from "./fixture.js";
import { givenRows } from "./given-rows.js";

const duckdb = await (await DuckDBInstance.create()).connect();
await duckdb.run("SET TimeZone = 'UTC'");

const types = { id: "integer", time: "timestamp", k: "text", n: "integer", x: "double", d: "decimal(12,2)" };
const sqlTypes = ["BIGINT", "TIMESTAMPTZ", "VARCHAR", "BIGINT", "DOUBLE", "DECIMAL(12,2)"];
const orNull = (values) => fc.option(values.map(String), { freq: 5 });
const row = fc.tuple(
  fc.integer({ min: -200, max: 400 }).map((seconds) => new Date(1_700_000_000_000 + seconds * 1000).toISOString()),
  orNull(fc.constantFrom("a", "b", "A", "", "007", "é'x")),
  orNull(fc.oneof(fc.integer({ min: -4, max: 4 }), fc.constantFrom(9007199254740993n, 9007199254740992n))),
  orNull(fc.integer({ min: -40, max: 40 }).map((eighths) => eighths / 8)),
  orNull(fc.integer({ min: -999, max: 999 }).map((cents) => (cents / 100).toFixed(2))),
);
const rows = fc
  .array(row, { minLength: 1, maxLength: 40, size: "max" })
  .map((list) => list.map((cells, id) => [String(id), ...cells]));
const sizes = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1, maxLength: 4 });
/** For each run in turn: the commit at which it dies, and whether that commit is made first. */
const kills = fc.array(fc.record({ at: fc.integer({ min: 1, max: 3 }), committed: fc.boolean() }), { maxLength: 2 });

const pick = (parts, format) => fc.tuple(...parts).map((chosen) => format(...chosen));
const { number, text, condition } = fc.letrec((tie) => {
  const deep = (...forms) => fc.oneof({ maxDepth: 2, depthIdentifier: "expression" }, ...forms);
  const [n, t, c] = [tie("number"), tie("text"), tie("condition")];
  const small = fc.constantFrom("x", "d", "id", "2", "-3", "1.5");
  return {
    number: deep(
      fc.oneof(small, fc.constant("n")),
      pick([n, fc.constantFrom("+", "-"), n], (a, op, b) => `(${a} ${op} ${b})`),
      pick([small, fc.constantFrom("*", "%"), fc.constantFrom("2", "-3", "1.5")], (a, op, b) => `(${a} ${op} ${b})`),
      pick([n], (a) => `(${a} / 4)`),
      pick([fc.constantFrom("abs", "round"), n], (name, a) => `${name}(${a})`),
      pick([fc.constantFrom("floor", "ceil"), small], (name, a) => `${name}(${a})`),
      pick([fc.constantFrom("coalesce", "greatest", "least", "nullif"), n, n], (name, a, b) => `${name}(${a}, ${b})`),
      pick([c, n, n], (when, a, b) => `(case when ${when} then ${a} else ${b} end)`),
      pick([t], (a) => `length(${a})`),
      fc.constantFrom("extract(minute from time)", "cast(d as bigint)", "round(d, 1)"),
    ),
    text: deep(
      fc.constantFrom("k", "'a'", "' b '"),
      pick([fc.constantFrom("upper", "lower", "trim"), t], (name, a) => `${name}(${a})`),
      pick([t, t], (a, b) => `(${a} || ${b})`),
      pick([t], (a) => `substring(${a}, 2, 2)`),
      fc.constantFrom("cast(n as varchar)", "concat(k, d)", "replace(k, '0', 'o')"),
    ),
    condition: deep(
      fc.constantFrom(
        "x > 0",
        "k is null",
        "n in (1, 2, null)",
        "n not in (9007199254740993)",
        "k like '_0%'",
        "k ilike 'a'",
      ),
      pick([n, fc.constantFrom("=", "<>", "<", ">=", "is distinct from"), n], (a, op, b) => `(${a} ${op} ${b})`),
      pick([t, fc.constantFrom("=", "<"), t], (a, op, b) => `(${a} ${op} ${b})`),
      pick([c, fc.constantFrom("and", "or"), c], (a, op, b) => `(${a} ${op} ${b})`),
      pick([c], (a) => `(not ${a})`),
      pick([n], (a) => `(${a} between -1 and 2.5)`),
      fc.constant("(time + interval '1 minute' > '2023-11-14 22:15:00')"),
    ),
  };
});

const aggregates = {
  rows: "count(*)",
  ks: "count(distinct k)",
  sum_n: "sum(n)",
  sum_d: "sum(d)",
  mean: "avg(x)",
  spread: "max(x) - min(x)",
  latest: "max(time)",
  deviation: "round(stddev(x), 6)",
};
const aggregatesInSql = Object.entries(aggregates)
  .map(([name, sql]) => `${sql} AS "${name}"`)
  .join();
const grouping = fc.subarray(["k", "n"]);

async function load(name, data) {
  const cell = (value) => (value === null ? "NULL" : `'${value.replaceAll("'", "''")}'`);
  await duckdb.run(
    `CREATE OR REPLACE TABLE ${name} (${Object.keys(types).map((column, at) => `"${column}" ${sqlTypes[at]}`)})`,
  );
  await duckdb.run(`INSERT INTO ${name} VALUES ${data.map((cells) => `(${cells.map(cell)})`)}`);
}

/** Rows as sorted text, with 2.50 and 2.5 the same, and doubles to 15 digits. */
async function answer(sql) {
  const reader = await duckdb.runAndReadAll(sql);
  const isDouble = reader.columnTypes().map((type) => String(type) === "DOUBLE");
  const cell = (value, at) => {
    if (value === null || typeof value === "string") return value;
    return isDouble[at]
      ? String(Number(value.toPrecision(15)))
      : String(value)
          .replace(/(\.\d*?)0+$/, "$1")
          .replace(/\.$/, "");
  };
  return reader
    .getRows()
    .map((cells) => JSON.stringify(cells.map(cell)))
    .sort();
}

/** Runs steps over random rows, killed here and there, and compares what they stored with a query's answer. */
function sameAsDuckdb(name, cases, numRuns = 10) {
  test(`${name} gives what DuckDB gives, whatever the batches and wherever a run is killed`, async () => {
    let kill: { at: number; committed: boolean } | undefined;
    const execute = (task, host, signal) => {
      let commits = 0;
      const commit = async (work) => {
        const dies = ++commits === kill?.at;
        if (!dies || kill.committed) await host.commit(work);
        if (dies) throw new Error("killed");
      };
      return inThisProcess(realSystem)(task, host && { ...host, commit }, signal);
    };
    const device = await startDevice({ pipelines: { execute, steps: [givenRows] } });
    let count = 0;
    const property = fc.asyncProperty(
      rows,
      sizes,
      kills,
      cases,
      async (data, batchSizes, deaths, { steps, sql, other }) => {
        const table = `t.case_${++count}`;
        const source = { id: "rows", given: { types, rows: data, sizes: batchSizes } };
        device.define(`case_${count}`, { retries: 0, steps: [source, ...steps, { write: table }] });
        for (kill of [...deaths, undefined]) {
          const { error } = await device.run(`case_${count}`);
          if (!error?.message.includes("killed")) expect(error).toBeUndefined();
        }
        await load("t", data);
        if (other) await load("other", other);
        const files = await device.files(table);
        const stored = await Promise.all(files.map((file) => answer(`SELECT * FROM '${file}'`)));
        expect(stored.flat().sort()).toEqual(await answer(sql));
      },
    );
    await fc.assert(property, {
      seed: Number(process.env.SEED ?? 5),
      numRuns: Number(process.env.RUNS ?? numRuns),
      endOnFailure: true,
    });
  });
}

sameAsDuckdb(
  "filter",
  condition.map((where) => ({ steps: [{ filter: where }], sql: `SELECT * FROM t WHERE ${where}` })),
);

sameAsDuckdb(
  "derive",
  fc
    .tuple(fc.array(number, { minLength: 6, maxLength: 6 }), fc.array(condition, { minLength: 4, maxLength: 4 }), text)
    .map((lists) => {
      const derived = lists.flat().map((expression, at) => [`e${at}`, expression]);
      return {
        steps: [{ derive: Object.fromEntries(derived) }],
        sql: `SELECT *, ${derived.map(([name, sql]) => `${sql} AS ${name}`)} FROM t`,
      };
    }),
);

sameAsDuckdb(
  "aggregate",
  grouping.map((by) => ({
    steps: [{ aggregate: { by: by.length > 0 ? by : undefined, values: aggregates } }],
    sql: `SELECT ${[...by, aggregatesInSql]} FROM t GROUP BY ALL`,
  })),
);

sameAsDuckdb(
  "join",
  fc
    .tuple(rows, sizes, fc.subarray(["k", "n"], { minLength: 1 }), fc.constantFrom("inner", "left"))
    .map(([other, otherSizes, on, type]) => ({
      other,
      steps: [
        { id: "other", given: { types, rows: other, sizes: otherSizes } },
        { from: ["rows", "other"], join: { on, type } },
      ],
      sql: `SELECT t.*, other.* EXCLUDE (${on}) FROM t ${type} JOIN other ON ${on.map((key) => `t.${key} = other.${key}`).join(" AND ")}`,
    })),
);

sameAsDuckdb(
  "dedupe",
  fc.subarray(["k", "n", "x"], { minLength: 1 }).map((by) => ({
    steps: [{ dedupe: by }],
    sql: `SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY ${by} ORDER BY id) = 1`,
  })),
);

// A window has closed once its series has had a row `lateness` past its end. Rows that come after that are late.
sameAsDuckdb(
  "window",
  fc.tuple(grouping, fc.constantFrom(7, 60), fc.constantFrom(0, 45, 300)).map(([by, every, lateness]) => {
    const series = by.length > 0 ? `PARTITION BY ${by}` : "";
    const bucket = (time) => `time_bucket(INTERVAL ${every} SECONDS, ${time})`;
    const openFrom = (frame) => bucket(`max(time) OVER (${series} ${frame}) - INTERVAL ${lateness} SECONDS`);
    return {
      steps: [
        {
          window: {
            every: `${every}s`,
            lateness: `${lateness}s`,
            by: by.length > 0 ? by : undefined,
            values: aggregates,
          },
        },
      ],
      sql: `SELECT start, ${[...by, aggregatesInSql]}
        FROM (SELECT *, ${bucket("time")} AS start, ${openFrom("ORDER BY id")} AS open_then, ${openFrom("")} AS open_now FROM t)
        WHERE start >= open_then AND start < open_now GROUP BY ALL`,
    };
  }),
);
