import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../../protocol/crypto.js";
import { countOf } from "../../protocol/ranges.js";
import { realSystem } from "../../src/platform/system/system.js";
import { minuteFiles } from "../bench/support/workloads.js";
import { noise, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { eventually } from "../harness/processes.js";

async function overLink(shape, options = {}) {
  const site = testSite();
  const hub = await startHub(site);
  const link = await site.link(hub.url, shape);
  return { hub, link, spoke: await startSpoke(site, hub, "ship", { url: link.url, ...options }) };
}

/** Puts a buffering proxy before the hub. `intercept` may answer a request itself, by returning true. */
async function behindProxy(intercept, options = {}) {
  const site = testSite();
  const hub = await startHub(site);
  const url = await site.http(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    const { host: _, connection: __, "transfer-encoding": ___, ...headers } = request.headers;
    const forward = () => fetch(hub.url + request.url, { method: "POST", headers, body });
    if (!body || (await intercept({ body, response, forward }))) return;
    const reply = await forward();
    response.writeHead(reply.status).end(Buffer.from(await reply.arrayBuffer()));
  });
  return { hub, spoke: await startSpoke(site, hub, "ship", { url, ...options }) };
}

const hashOnHub = (hub, path) => sha256(fs.readFileSync(hub.data("ship", path)));
const stagedBytes = async (hub) => countOf(Object.values(await hub.node.store.staging.list("ship")).flat());
const entries = async (spoke) => (await spoke.call("GET", "/api/v1/spoke-sync/ledger?state=all")).entries;

/** Lets `bytes` through, then takes the link down and waits for the sync to give up. */
async function cutAfter(bytes, { hub, link, spoke }) {
  link.shape = { silentAfterBytes: link.up.bytes + bytes };
  const failed = expect(spoke.sync()).rejects.toMatchObject({ code: "link_down" });
  await eventually(
    "the bytes to arrive",
    async () => link.up.bytes >= link.shape.silentAfterBytes && (await stagedBytes(hub)) > 0,
  );
  link.shape = { down: true };
  link.cut();
  await failed;
  link.shape = {};
}

test("a cut upload resumes from the byte that the hub has, after both sides restart", async () => {
  const fleet = await overLink({});
  const { hub, link, spoke } = fleet;
  const bytes = noise(8e6);
  spoke.put("video.bin", bytes);
  await cutAfter(4e6, fleet);
  expect((await hub.status()).spokes[0]).toMatchObject({ declared: 1, held: 0, missing: 1 });
  await hub.start();
  await spoke.start();
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(hashOnHub(hub, "video.bin")).toBe(sha256(bytes));
  expect(link.up.bytes).toBeLessThan(8e6 + 20_000);
});

test("a partial upload is swept after receive.keep_partial, and is then sent from its start", async () => {
  const fleet = await overLink({});
  const { hub, spoke } = fleet;
  spoke.put("video.bin", noise(4e6));
  await cutAfter(2e6, fleet);
  await hub.start({ "receive.keep_partial": "1s" });
  await eventually("the sweep", async () => (await stagedBytes(hub)) === 0);
  await hub.start({ "receive.keep_partial": "1d" });
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(hashOnHub(hub, "video.bin")).toBe(sha256(noise(4e6)));
});

test("a source replaced by other bytes of the same length after a cut is never mixed with the first", async () => {
  const fleet = await overLink({});
  const { hub, spoke } = fleet;
  spoke.put("video.bin", noise(4e6, 1), new Date(0));
  await cutAfter(2e6, fleet);
  spoke.put("video.bin", noise(4e6, 2), new Date(0));
  expect(await spoke.sync()).toMatchObject({ sent: 1, skipped: 1, failed: 0 });
  expect(hashOnHub(hub, "video.bin")).toBe(sha256(noise(4e6, 2)));
  expect((await hub.status()).spokes[0]).toMatchObject({ held: 1, lost: 1, missing: 0 });
});

test("behind a proxy that answers an HTML 413 above 1 MiB all arrives, and the size is remembered", async () => {
  let refusals = 0;
  let limit = 1 << 20;
  const { hub, spoke } = await behindProxy(({ body, response }) => {
    if (body.length <= limit) return false;
    refusals++;
    return response.writeHead(413, { "content-type": "text/html" }).end("<h1>413 Request Entity Too Large</h1>");
  });
  spoke.put("video.bin", noise(12e6));
  for (let index = 0; index < 300; index++) spoke.put(`small/${index}`, noise(9000, index + 1));
  expect(await spoke.sync()).toMatchObject({ sent: 301, failed: 0 });
  expect(hashOnHub(hub, "video.bin")).toBe(sha256(noise(12e6)));

  const before = refusals;
  spoke.put("second.bin", noise(5e6, 999));
  expect(await (await spoke.start()).sync()).toMatchObject({ sent: 1 });
  expect(refusals).toBe(before);

  limit = 50_000;
  spoke.put("third.bin", noise(1e6, 998));
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(hashOnHub(hub, "third.bin")).toBe(sha256(noise(1e6, 998)));
});

test.each([
  ["an HTML page", 200, "<html>Welcome aboard</html>"],
  ["an empty object", 200, "{}"],
  ["a forged outcome", 200, '{"outcome":"committed","bytes_accepted":1}'],
  ["a redirect", 302, ""],
  ["a request to sign in", 511, "<html>Sign in</html>"],
])("a captive portal's answer, %s, marks nothing synced", async (_, status, text) => {
  const { spoke } = await behindProxy(({ response }) => response.writeHead(status, { location: "/login" }).end(text));
  spoke.put("a", "1");
  await expect(spoke.sync()).rejects.toMatchObject({ code: "not_the_hub", exitCode: 2 });
  const waiting = { reason: "not_the_hub", message: expect.stringContaining("is not the hub") };
  expect(await spoke.status()).toMatchObject({ synced: 0, pending: 1, waiting });
});

test("a real receipt, played back for another request, is not believed", async () => {
  let recorded = "";
  const { spoke } = await behindProxy(async ({ response, forward }) => {
    recorded ||= await (await forward()).text();
    return response.end(recorded);
  });
  await spoke.start({ "sync.compact": false });
  await spoke.sync();
  await expect(spoke.sync()).rejects.toThrow("answers another request");
});

test("a peer that goes silent mid-body is left, and the upload goes on from there", async () => {
  const { hub, link, spoke } = await overLink(
    { silentAfterBytes: 1e6 },
    { mode: "daemon", settings: { "sync.stall_timeout": "600ms" } },
  );
  spoke.put("video.bin", noise(3e6));
  await eventually("the stall", async () => (await spoke.status()).last_error?.code === "link_stalled");
  link.shape = {};
  await eventually("the upload", async () => (await spoke.status()).synced === 1);
  expect(hashOnHub(hub, "video.bin")).toBe(sha256(noise(3e6)));
  expect(link.up.bytes).toBeLessThan(3.5e6);
});

test("a pack that is cut without the hub being told keeps what arrived whole", async () => {
  const { hub, link, spoke } = await overLink(
    { silentAfterBytes: 500_000 },
    { settings: { "sync.stall_timeout": "1s" } },
  );
  for (let index = 0; index < 100; index++) spoke.put(`small/${index}`, noise(10_000, index));
  await spoke.node.gather(new AbortController().signal);
  await expect(spoke.sync()).rejects.toMatchObject({ code: "link_stalled" });
  await spoke.start({ "hub.url": hub.url, "sync.stall_timeout": "30s" });
  expect((await spoke.sync()).bytes_sent).toBeLessThan(600_000);
  expect([link.cuts, (await spoke.status()).synced]).toEqual([0, 100]);
});

test("a hub that commits and never replies is asked, not sent the bytes again", async () => {
  let uploads = 0;
  const { hub, spoke } = await behindProxy(({ body, forward }) => body.length > 1e5 && ++uploads && forward(), {
    settings: { "sync.stall_timeout": "2s" },
  });
  spoke.put("video.bin", noise(1e6));
  expect(await spoke.sync()).toMatchObject({ failed: 0, already_present: 1 });
  expect(uploads).toBe(1);
  expect((await hub.status()).spokes[0]).toMatchObject({ held: 1 });
});

test("a link alive at 2 kB/s is left to finish, though it takes longer than the timeout", async () => {
  const { link, spoke } = await overLink({ bitsPerSecond: 16_000 }, { settings: { "sync.stall_timeout": "4s" } });
  spoke.put("slow.bin", noise(12_000));
  expect(await spoke.sync()).toMatchObject({ sent: 1, bytes_sent: 12_000 });
  expect(link.cuts).toBe(0);
});

test("a link that is down for a month uses up no attempts, and backs off with jitter", async () => {
  const sleeps = [];
  let elapsed = 0;
  const sleep = async (ms, signal) => {
    if (ms > 15_000 && ms <= 86_400_000 && !signal?.aborted) {
      sleeps.push(ms);
      elapsed += ms;
    } else await realSystem.clock.sleep(Math.min(ms, 2 ** 31 - 1), signal);
  };
  const clock = { now: () => Date.now() + Math.round(elapsed), elapsed: () => performance.now() + elapsed, sleep };
  const settings = { "sync.max_backoff": "1d", "discovery.interval": "100ms", "sync.heartbeat": "2d" };
  const { link, spoke } = await overLink({ down: true }, { settings, system: { clock } });
  spoke.put("a", "1");
  await spoke.node.gather(new AbortController().signal);
  spoke.node.uplink.routes[0].failures = 10;
  const stop = new AbortController();
  const running = spoke.node.uplink.run(stop.signal);
  onTestFinished(() => stop.abort());
  await eventually("a month to pass", () => elapsed > 30 * 86_400_000);
  expect(await entries(spoke)).toMatchObject([{ attempts: 0 }]);
  expect(new Set(sleeps.slice(-10).map(Math.round)).size).toBeGreaterThan(5);
  expect(sleeps.length).toBeLessThan(2000);
  link.shape = {};
  await eventually("the sync", async () => (await spoke.status()).synced === 1);
  stop.abort();
  await running;
});

test("a link that cuts every 300 kB delivers all in one sync, with little sent twice and no attempts used", async () => {
  const { hub, link, spoke } = await overLink({ cutEveryBytes: 300_000 });
  const small = [...minuteFiles(400)];
  for (const { path, bytes, time } of small) spoke.put(path, bytes, time);
  spoke.put("video.bin", noise(3e6));
  expect(await spoke.sync()).toMatchObject({ failed: 0 });
  expect(link.cuts).toBeGreaterThan(10);
  expect(link.up.bytes).toBeLessThan(3e6 + 400 * 6500 * 1.2);
  expect(await spoke.status()).toMatchObject({ synced: 401 });
  expect((await entries(spoke)).every(({ attempts }) => attempts === 0)).toBe(true);
  for (const { path, bytes } of small) expect(hashOnHub(hub, path)).toBe(sha256(bytes));
});

test.each([401, 429, 500, 503])("a %i is never blamed on a file", async (status) => {
  let refusing = true;
  const { spoke } = await behindProxy(({ response }) => refusing && response.writeHead(status).end());
  spoke.put("a", "1");
  await expect(spoke.sync()).rejects.toMatchObject({ exitCode: status === 401 ? 5 : 2 });
  expect(await entries(spoke)).toMatchObject([{ state: "pending", attempts: 0 }]);
  refusing = false;
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
});

test("Retry-After is honoured", async () => {
  const times = [];
  const { spoke } = await behindProxy(
    ({ response }) => times.push(performance.now()) === 1 && response.writeHead(429, { "retry-after": "2" }).end(),
  );
  spoke.put("a", "1");
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(times[1] - times[0]).toBeGreaterThan(1990);
});

test("bytes damaged on the way are refused and sent again, until the attempts run out", async () => {
  let damage = 2;
  const { hub, spoke } = await behindProxy(({ body }) => {
    if (body.length > 1e5 && damage-- > 0) body[50_000] ^= 1;
  });
  spoke.put("a", noise(2e5));
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(hashOnHub(hub, "a")).toBe(sha256(noise(2e5)));
  damage = 99;
  spoke.put("b", noise(5e5, 1));
  expect(await spoke.sync()).toMatchObject({ sent: 0, failed: 1 });
  expect(fs.existsSync(hub.data("ship/b"))).toBe(false);
});

test("small files are compressed across each other in one request, and noise is not compressed", async () => {
  const sizes = [];
  const { spoke } = await behindProxy(({ body }) => void (body.length > 1000 && sizes.push(body.length)));
  await spoke.sync();
  const small = [...minuteFiles(200)];
  for (const { path, bytes, time } of small) spoke.put(path, bytes, time);
  await spoke.node.gather(new AbortController().signal);
  await spoke.sync();
  expect(sizes).toHaveLength(1);
  expect(sizes[0]).toBeLessThan(0.42 * small.reduce((sum, { bytes }) => sum + bytes.length, 0));
  spoke.put("noise", noise(1 << 20));
  await (await spoke.start({ "sync.compact": false })).sync();
  expect(sizes[1] % 512).toBe(0);
});
