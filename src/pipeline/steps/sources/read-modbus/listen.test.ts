import { once } from "node:events";
import net from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { realSystem } from "../../../../platform/system/system.js";
import { listen } from "./listen.js";
import { options } from "./options.js";
import { crc } from "./wire.js";

/** Each register holds its own address. `send` gets the socket, the reply and the request, and decides what goes out. */
async function poll(given, send) {
  const server = net.createServer((socket) => {
    socket.on("error", () => {});
    socket.on("data", (bytes) => {
      for (let at = 0, size = given.framing ? 8 : 12; at < bytes.length; at += size) {
        const request = bytes.subarray(at, at + size);
        const [unit, code, high, low] = request.subarray(size === 8 ? 0 : 6);
        const body = Buffer.from([unit, code, 2, high, low]);
        const parts = size === 8 ? [body, [crc(body) & 255, crc(body) >> 8]] : [request.subarray(0, 5), [5], body];
        send(socket, Buffer.concat(parts.map((part) => Buffer.from(part))), request);
      }
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `tcp://127.0.0.1:${server.address().port}`;
  const [readings, downs, stop] = [[], [], new AbortController()];
  const feed = { up() {}, down: (part) => downs.push(part), reading: (one) => readings.push(one) };
  const parsed = options.parse({ url, every: "10ms", timeout: "100ms", registers: { a: 10, b: 20 }, ...given });
  const done = listen(parsed, feed, { dir: ".", system: realSystem }, stop.signal).catch(() => {});
  onTestFinished(() => [stop.abort(), server.close()] && done);
  await vi.waitUntil(() => readings.filter(({ b }) => b).length >= 3, { timeout: 25_000 });
  return { values: new Set(readings.flatMap(({ a, b }) => [a && `a=${a}`, b && `b=${b}`]).filter(Boolean)), downs };
}

const right = new Set(["a=10", "b=20"]);

test.each([{}, { framing: "rtu" }])(
  "a reply that comes only with the next request is not taken for its own: %j",
  async (way) => {
    let [count, held] = [0];
    const { values, downs } = await poll(way, (socket, reply) => {
      if (++count === 2) held = reply;
      else socket.write(count === 3 ? Buffer.concat([held, reply]) : reply);
    });
    expect(values).toEqual(right);
    expect(downs).toContain("unit 1");
  },
);

test("on RTU, an echo of the request, noise and a spoilt copy are passed over", async () => {
  const { values } = await poll({ framing: "rtu" }, (socket, reply, request) => {
    const spoilt = Buffer.from(reply).fill(99, 4, 5);
    for (const bytes of [request, Buffer.from([0, 1, 255]), spoilt, reply.subarray(0, 3), reply.subarray(3)])
      socket.write(bytes);
  });
  expect(values).toEqual(right);
});

test("a unit that never answers is asked again without a wait for it", async () => {
  let asked = 0;
  // Only the first request gets the gateway's word that the unit is out of reach.
  const { values } = await poll({ unit_id: [1, 2], timeout: "1h" }, (socket, reply) => {
    if (reply[6] === 1) socket.write(reply);
    else if (asked++ === 0) socket.write(Buffer.from([...reply.subarray(0, 5), 3, 2, 0x83, 0x0b]));
  });
  expect(values).toEqual(right);
  expect(asked).toBe(2);
});

test("a device that closes the connection between polls is not down", async () => {
  const { downs } = await poll({ every: "200ms", timeout: "10s", registers: { b: 20 } }, (socket, reply) =>
    socket.end(reply),
  );
  expect(downs).toEqual([]);
});
