import fs from "node:fs";
import { expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startOpcua } from "../services/opcua.js";
import { Collector } from "./instruments.js";

const idsOf = (...names) => Object.fromEntries(names.map((name) => [name, `nsu=urn:plant;s=${name}`]));
const time = "2026-03-01T12:00:00.123456Z";

test("values come exactly, with source time and quality, and once across a restart that is a gap", async () => {
  const variables = {
    flow: { type: "Float", value: "23.1", unit: "l/min", time },
    total: { type: "UInt64", value: "2**64 - 1", time },
    debt: { type: "Int64", value: "-2**53 - 1", time },
    burner: { type: "Boolean", value: "True", time },
    batch: { type: "String", value: "'007'", time, status: "UncertainLastUsableValue" },
    grid: { type: "Int16", value: "[[1, -2, 3], [4, 5, 6]]", time },
    range: { type: "ExtensionObject", value: "ua.Range(0, 1)", time },
  };
  const plc = await startOpcua(testSite(), ["NoSecurity"], variables);
  const collector = await Collector.start();
  const read_opcua = { url: plc.url, security: "none", every: "50ms", nodes: idsOf(...Object.keys(variables), "late") };
  collector.device.define("p", [
    { read_opcua },
    { write: "t.out" },
    { alarm: { when: "late > 1" } },
    { write: "t.alarms" },
  ]);
  await collector.complains(/late, at .* BadNodeIdUnknown/);
  await collector.complains(/range, at .* is a structure/);
  const read = async () => (await collector.rows()).map((row) => [row.node, row[row.node] ?? null, row.quality]);
  const first = [
    ["flow", "23.1", "Good"],
    ["total", "18446744073709551615", "Good"],
    ["debt", "-9007199254740993", "Good"],
    ["burner", "true", "Good"],
    ["batch", "007", "UncertainLastUsableValue"],
    ["grid", "[[1,-2,3],[4,5,6]]", "Good"],
  ];
  expect(await read()).toEqual(first);
  expect(new Set((await collector.rows()).map((row) => row.time))).toEqual(new Set([time]));
  expect(await collector.units()).toEqual({ flow: "l/min" });

  plc.set({ flow: { ...variables.flow, status: "BadSensorFailure" } });
  await collector.until("the failure", ({ last_reading }) => last_reading.text.includes("BadSensorFailure"));
  await plc.stop();
  await collector.complains(/ECONNREFUSED/);
  plc.set({ late: { type: "Double", value: "1.5" } });
  await plc.start();
  await collector.until("the new node", ({ last_reading }) => last_reading.text.includes("late"));
  expect(await read()).toEqual([...first, ["flow", null, "BadSensorFailure"], ["late", "1.5", "Good"]]);
  expect(await collector.ask("SELECT state, late FROM t.alarms")).toEqual([["raised", 1.5]]);
  expect(await collector.gaps()).toMatch(/opc.tcp:.* cannot be read/);
});

test("a session is encrypted unless told otherwise, and opens only when each side trusts the other", async () => {
  const policies = ["Aes256Sha256RsaPss_SignAndEncrypt", "Basic256Sha256_Sign"];
  const plc = await startOpcua(testSite(), policies, { flow: { type: "Double", value: "1.5" } });
  const { url, fingerprint } = plc;
  const collector = await Collector.start();
  const { device } = collector;
  await device.node.secrets.store({ right: "sesame-4711", wrong: "barley" });
  const userWith = (secret) => ({ username: "reader", password: `\${secret.${secret}}` });
  function browse(options, node = undefined) {
    device.define("p", [{ read_opcua: { url, ...options } }, { write: "t.out" }]);
    return device.call("POST", "/api/v1/pipelines/p/browse", { node });
  }
  await expect(browse({})).rejects.toMatchObject({
    code: "server_untrusted",
    remedy: expect.stringContaining(fingerprint.replaceAll(":", "").toLowerCase()),
  });
  await expect(browse({ fingerprint: "ab".repeat(32) })).rejects.toThrow(/another certificate/);
  await expect(browse({ security: "none" })).rejects.toThrow(/does not offer/);
  await expect(browse({ fingerprint })).rejects.toMatchObject({ remedy: expect.stringContaining("certificate.der") });
  plc.trust(fs.readFileSync(device.path("opcua/certificate.der")));
  expect(fs.statSync(device.path("opcua/key.pem")).mode & 0o777).toBe(0o600);
  await expect(browse({ fingerprint, ...userWith("wrong") })).rejects.toThrow(/BadUserAccessDenied/);
  const flow = { id: "nsu=urn:plant;s=flow", type: "Double", value: "1.5", quality: "Good" };
  expect(await browse({ fingerprint, security: "sign" })).toEqual({
    nodes: expect.arrayContaining([{ path: "Boiler/flow", ...flow }]),
    whole: true,
  });
  expect((await browse({ fingerprint }, "nsu=urn:plant;s=Boiler")).nodes).toEqual([{ path: "flow", ...flow }]);

  await collector.read({ read_opcua: { url, fingerprint, ...userWith("right"), nodes: idsOf("flow") } }).isWell();
  expect(await collector.rows()).toMatchObject([{ flow: "1.5" }]);
});
