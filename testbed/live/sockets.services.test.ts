import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { eventually, freePort } from "../harness/processes.js";
import { startDevice } from "../pipelines/fixture.js";
import { findProgram } from "../services/programs.js";

function run(name, debian, args, input = "") {
  const running = promisify(execFile)(findProgram({ name, debian }), args);
  running.child.stdin.on("error", () => {}).end(input);
  return running;
}
const socat = (address, input) => run("socat", "socat", ["-u", "-", address], input);
const logger = (...args) => run("logger", "bsdutils", ["--server", "127.0.0.1", "--tag", "pump", ...args]);

async function listen(options) {
  const device = await startDevice({ mode: "daemon" });
  device.define("p", [{ read_socket: options }, { write: "t.out" }]);
  const source = async () => (await device.status()).pipelines[0]?.source;
  await eventually("the source", async () => (await source())?.state === "up");
  return async (frames) => {
    await eventually(`${frames} frames`, async () => (await source()).frames >= frames);
    await device.node.gather(new AbortController().signal);
    return device.rows("t.out");
  };
}

// All of these stay on loopback.
test.each([
  ["a datagram", "udp://", {}, "UDP-SENDTO:127.0.0.1:PORT"],
  ["a broadcast", "udp://127.255.255.255", {}, "UDP-DATAGRAM:127.255.255.255:PORT,broadcast"],
  [
    "a multicast",
    "udp://239.192.0.1",
    { interface: "127.0.0.1" },
    "UDP-DATAGRAM:239.192.0.1:PORT,ip-multicast-if=127.0.0.1,ip-multicast-ttl=0",
  ],
  ["a connection", "tcp://", { listen: true }, "TCP:127.0.0.1:PORT"],
])("%s from socat becomes a row", async (_, host, options, address) => {
  const port = await freePort();
  const rows = await listen({ url: `${host}:${port}`, format: "nmea", ...options });
  await socat(address.replace("PORT", port), "$SDDPT,12.3,0.5\r\n");
  expect(await rows(1)).toMatchObject([{ depth_m: "12.3" }]);
});

test.each([
  ["udp", {}, [["--rfc3164"], ["--rfc5424"]]],
  ["tcp", { listen: true }, [["--rfc3164"], ["--rfc5424"], ["--octet-count"]]],
])("logger's messages over %s become rows, in each of its forms", async (protocol, options, forms) => {
  const port = await freePort();
  const rows = await listen({ url: `${protocol}://:${port}`, format: "syslog", ...options });
  for (const form of forms) await logger(`--${protocol}`, "--port", `${port}`, ...form, "Öl low");
  expect(await rows(forms.length)).toMatchObject(forms.map(() => ({ app: "pump", message: "Öl low" })));
});
