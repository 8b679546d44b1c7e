import { expect, test } from "vitest";
import { z } from "zod";
import { compile } from "../../src/pipeline/definition/compile.js";
import { reachOfPlan } from "../../src/pipeline/definition/reach.js";
import { vocabulary } from "../../src/pipeline/steps/vocabulary.js";
import { Fence } from "./fence.js";

const node = { dir: "/nowhere/spoke", secrets: { file: "/nowhere/spoke/secrets.yaml" } };
const dirs = ["/nowhere/logs", "/nowhere/dev/tty1", "/nowhere/spoke/secrets.yaml"];
const allowed = { dirs, hosts: ["plc.invalid:502"], secrets: [], env: [], allow: ["script"] };

/** The fence's messages for a pipeline that uses a source with this declaration. */
function refusals(reaches, steps = [{ probe: {} }], more = {}) {
  const probe = { name: "probe", inputs: 0, options: z.looseObject({}), implementation: new URL("file:///x"), reaches };
  const language = vocabulary({ steps: [probe] });
  const text = JSON.stringify({ ...more, steps: [...steps, { write: "a.b" }] });
  const { plan, source } = compile("p", text, language, { env: { KEY: "key" }, secret: () => "" });
  expect(source.problems).toEqual([]);
  new Fence(node, allowed, (name) => name === "own").vet(plan, reachOfPlan(plan, language), source);
  return source.problems.map(({ message }) => message.replace("A deployed pipeline may not ", ""));
}

test("every built-in step and trigger says what it reaches", () => {
  const { steps, triggers } = vocabulary({});
  expect([...steps.values(), ...triggers.values()].filter(({ reaches }) => !reaches)).toEqual([]);
});

test("a step passes when the device allows all that it reaches", () => {
  expect(refusals(() => [])).toEqual([]);
  const all = [{ glob: "/nowhere/logs/*" }, { path: "/nowhere/logs/a" }, { url: "tcp://plc.invalid:502" }];
  expect(refusals(() => [...all, { needs: "script" }])).toEqual([]);
});

test.each([
  [{ glob: "/nowhere/other/*" }, "read /nowhere/other."],
  [{ path: "secrets.yaml" }, "read the spoke's own directory."],
  [{ url: "tcp://plc.invalid:503" }, "connect to plc.invalid:503."],
  [{ needs: "command" }, "run a command."],
  [{ needs: "delete" }, "delete files."],
  [{ forbidden: "open a valve" }, "open a valve."],
])("a step that also reaches %j is refused", (reach, message) => {
  expect(refusals(() => [{ url: "tcp://plc.invalid:502" }, reach])).toEqual([message]);
});

test.each([
  ["is missing", undefined],
  ["returns nothing", () => {}],
  ["is a promise", async () => []],
  ["has an unknown key", () => [{ host: "other.invalid" }]],
  ["has two keys in one item", () => [{ glob: "/nowhere/logs/*", url: "tcp://other.invalid" }]],
  ["names an option that is not set", ({ url }) => [{ url }]],
  ["throws", ({ a }) => [{ url: a.b }]],
])("a step whose declaration %s is refused, also inside a map", (_, reaches) => {
  const message = "use the step probe, which does not say what it reaches.";
  expect(refusals(reaches)).toEqual([message]);
  expect(refusals(reaches, [{ read_system: {} }, { map: { step: { probe: {} } } }])).toEqual([message]);
});

test("a hook may not call another host, or start the device's own pipeline", () => {
  const notify = { url: "http://other.invalid/", secret: `\${env.KEY}` };
  expect(refusals(() => [], undefined, { on_failure: { notify }, on_recovery: { run: "own" } })).toEqual([
    "connect to other.invalid.",
    "start the device's own pipeline own.",
  ]);
});

test("mail and chat are held to the same hosts", () => {
  const mail = { url: "smtp://plc.invalid:502@mail.invalid:25", from: "a@b", to: "c@d" };
  const steps = [{ probe: {} }, { notify: mail }];
  const on_failure = { notify: { url: "http://chat.invalid/", format: "slack" } };
  expect(refusals(() => [], steps, { on_failure })).toEqual([
    "connect to mail.invalid:25.",
    "connect to chat.invalid.",
  ]);
});

test.each([
  [{ read_modbus: { url: "tcp://plc.invalid", map: "/nowhere/logs/map.csv" } }, []],
  [{ read_modbus: { url: "tcp://other.invalid", registers: { a: 0 } } }, ["connect to other.invalid:502."]],
  [{ read_modbus: { url: "tcp://plc.invalid", map: "/nowhere/map.csv" } }, ["read /nowhere/map.csv."]],
  [{ read_modbus: { device: "/nowhere/dev/tty0", registers: { a: 0 } } }, ["read /nowhere/dev/tty0."]],
  [{ read_opcua: "opc.tcp://plc.invalid:502/line/2" }, []],
  [{ read_opcua: "opc.tcp://other.invalid/line/2" }, ["connect to other.invalid:4840."]],
  [{ read_serial: "/nowhere/dev/tty1" }, []],
  [{ read_serial: "/nowhere/dev/tty0" }, ["read /nowhere/dev/tty0."]],
])("an instrument's host, port and map are fenced: %j", (step, messages) => {
  expect(refusals(() => [], [step])).toEqual(messages);
});
