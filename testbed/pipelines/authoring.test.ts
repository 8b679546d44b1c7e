import fs from "node:fs";
import { expect, test } from "vitest";
import { copying, startDevice } from "./fixture.js";

test("check reports every mistake with its line and a suggestion", async () => {
  const device = await startDevice();
  device.define(
    "p",
    `shedule: "* * * * *"
steps:
  - read_files:
      glob: in/*.csv
      tiem: at
  - fliter: value > 1
  - derive:
      a: rond(value)
      b: value +
  - from: derve
    write:
      table: pumps
      priority: \${params.rank}
`,
  );
  const { problems } = await device.call("POST", "/api/v1/pipelines/check");
  expect(problems.map(({ file, line, message, remedy }) => `${file}:${line} ${message} ${remedy}`)).toEqual(
    [
      /^pipelines\/p.yaml:1 .*Did you mean schedule\?/,
      /:5 read_files has no setting tiem. Did you mean time\?/,
      /:6 There is no step fliter. Did you mean filter\?/,
      /:8 .*rond.* Did you mean round\?/,
      /:9 value \+ is not valid/,
      /:10 .*Did you mean derive\?/,
      /:12 write.table must be database.table/,
      /:13 There is no parameter rank/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test("what does nothing, or cannot work, is refused at load", async () => {
  const device = await startDevice();
  const cases = [
    [{ timezone: "UTC", steps: copying() }, "timezone does nothing without a schedule"],
    [{ steps: copying({ glob: "*.json", delimiter: ";" }) }, "delimiter does nothing for json"],
    [{ params: { a: 1 }, steps: copying() }, "Parameter a is never used"],
    [{ steps: [...copying(), { filter: "a > 1" }] }, "Nothing uses the rows of filter"],
    [{ schedule: "0 0 30 2 *", steps: copying() }, "never comes"],
    [{ after: "nobody", steps: copying() }, "There is no pipeline nobody"],
    [{ steps: copying({}, { filter: "1) from t where (2" }) }, "more than one expression"],
    [{ steps: copying({}, { aggregate: { values: { a: "b" } } }) }, "b is neither in `by` nor inside an aggregate"],
    [{ steps: copying({}, { notify: { url: "http://localhost/", secret: "plain" } }) }, "secret is a secret"],
    [{ steps: [{ command: "ls -l" }, { write: "t.out" }] }, "there is no shell"],
    ["steps:\n  - read_files: *.csv\n", "Put it in quotes"],
    ["steps:\n  - read_files:\u00a0in/*\n  - write: t.out\n", "no-break space"],
    ["steps:\r  - read_files: in/*\r  - write: out\r", "must be database.table"],
    ["", "holds no pipeline"],
  ];
  for (const [definition, expected] of cases) {
    const text = typeof definition === "string" ? definition : JSON.stringify(definition);
    const { problems } = await device.call("POST", "/api/v1/pipelines/check", { text });
    expect(problems.map(({ message, remedy }) => `${message} ${remedy}`)).toEqual([expect.stringContaining(expected)]);
  }
});

test("the digest follows the definition, not its spelling", async () => {
  const device = await startDevice();
  const digestOf = async (text) => {
    device.define("p", text);
    return (await device.run("p")).digest;
  };
  const plain = await digestOf("retries: 1\nsteps:\n  - read_files: in/*\n  - write: t.out\n");
  expect(await digestOf('# A note\n{steps: [{read_files: "in/*"}, {write: t.out}], retries: 1}')).toBe(plain);
  expect(await digestOf("retries: 2\nsteps:\n  - read_files: in/*\n  - write: t.out\n")).not.toBe(plain);
});

test("the JSON Schema and the manual have every step and option", async () => {
  const device = await startDevice();
  const schema = await device.call("GET", "/api/v1/pipelines/schema");
  const names = new Set<string>();
  JSON.stringify(schema, (key, value) => {
    if (key === "properties") for (const name of Object.keys(value)) names.add(name);
    return value;
  });
  expect([...names]).toEqual(
    expect.arrayContaining(["schedule", "on_file", "read_files", "time_format", "lateness", "not_null"]),
  );
  const docs = new URL("../../docs/", import.meta.url);
  const manual = fs
    .readdirSync(docs, { recursive: true })
    .filter((page) => page.endsWith(".md"))
    .map((page) => fs.readFileSync(new URL(page, docs), "utf8"))
    .join();
  expect([...names].filter((name) => !new RegExp(`\\b${name}\\b`).test(manual))).toEqual([]);
});
