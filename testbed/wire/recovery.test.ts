import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import { sql } from "kysely";
import { expect, test, vi } from "vitest";
import { compactFields, writeHead } from "../../protocol/compact/envelope.js";
import { mac } from "../../protocol/crypto.js";
import { joinHub } from "../../spoke/init.js";
import { realNetwork } from "../../src/platform/system/network.js";
import { Recipes } from "../../src/table/writers/recipes.js";
import { command } from "../harness/commands.js";
import { noise } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { madeUpLines, pair, write } from "./fixture.js";

/** A pair whose spoke has delivered once. `tap` sees its requests, and `instead` answers them in the hub's place. */
async function tapped() {
  const tap = { requests: [], instead: (_request) => undefined };
  async function request(outgoing) {
    const body = outgoing.body && (await buffer(outgoing.body));
    const seen = { isCompact: outgoing.url.search === "?2", body, url: outgoing.url };
    // Compact contacts only bring the bill, whenever that is due.
    if (!seen.isCompact || !outgoing.headers["content-length"]) tap.requests.push(seen);
    const forged = tap.instead(seen);
    const reply = forged ?? (await realNetwork.request({ ...outgoing, body }));
    seen.reply = forged ? forged.bytes : await buffer(reply.body);
    return { status: reply.status, headers: reply.headers ?? {}, body: [seen.reply] };
  }
  const all = await pair({ spoke: { system: { network: { ...realNetwork, request } } } });
  let rows = 0;
  async function deliver() {
    tap.requests.length = 0;
    rows += 30;
    await write(all.spoke, madeUpLines(rows, 30));
    await all.spoke.sync();
    expect(await all.spoke.status()).toMatchObject({ synced: rows / 30, pending: 0, failed: 0 });
    return tap.requests.map(({ isCompact, body }) => (isCompact ? "compact" : body ? "plain pack" : "plain contact"));
  }
  expect(await deliver()).toEqual(["plain contact", "compact"]);
  return { ...all, tap, deliver };
}

test("a hub that has forgotten its memos is told again, for the price of one plain contact", async () => {
  const { hub, deliver } = await tapped();
  for (const table of ["memos", "box_keys"]) {
    expect(await deliver()).toEqual(["compact"]);
    await sql`delete from ${sql.table(table)}`.execute(hub.node.db);
    expect(await deliver()).toEqual(["compact", "plain contact", "compact"]);
  }
});

test("the wire follows the hub's signed word, down and up again, and never a forged refusal", async () => {
  const { hub, spoke, tap, deliver } = await tapped();
  tap.instead = () => (tap.requests.length === 1 ? { status: 404, bytes: Buffer.from("{}") } : undefined);
  expect(await deliver()).toEqual(["compact", "plain contact", "compact"]);
  tap.instead = () => undefined;
  await hub.start({ "receive.compact": false });
  expect((await deliver()).slice(-2)).toEqual(["plain contact", "plain pack"]);
  expect(await deliver()).toEqual(["plain pack"]);
  expect((await command(spoke.dir, ["status"])).stdout).toMatch(/wire +plain/);
  await hub.start({ "receive.compact": true });
  await deliver();
  expect(await deliver()).toEqual(["compact"]);
});

test("something that refuses every compact request is named, and the setting gets past it", async () => {
  const { spoke, tap, deliver } = await tapped();
  tap.instead = ({ isCompact }) => (isCompact ? { status: 403, bytes: Buffer.from("Forbidden") } : undefined);
  await expect(deliver()).rejects.toMatchObject({ code: "hub_refused", remedy: expect.stringMatching(/sync.compact/) });
  expect(tap.requests.length).toBeLessThan(10);
  await spoke.start({ "sync.compact": false });
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
});

test("a replayed or altered request is refused, and a replayed reply marks nothing synced", async () => {
  const { spoke, tap, deliver } = await tapped();
  const { url, body, reply } = tap.requests.at(-1);
  const codeFor = async (bytes) => (await (await fetch(url, { method: "POST", body: bytes })).json()).code;
  expect(await codeFor(body)).toBe("replay");
  expect(await codeFor(Buffer.from(body).fill(0, 12, 16))).toBe("bad_mac");
  tap.instead = () => ({ status: 200, bytes: reply });
  await expect(deliver()).rejects.toMatchObject({ code: "not_the_hub" });
  expect(await spoke.status()).toMatchObject({ synced: 1, pending: 1 });
});

test("a join code without the device's key is refused just as an unknown spoke is", async () => {
  const { hub, spoke } = await tapped();
  const { secret } = spoke.node.delivery.identity;
  const answers = [];
  for (const name of ["ship-1", "nobody"]) {
    const head = {
      spoke: name,
      nonce: "ab".repeat(12),
      timestamp: Math.floor(Date.now() / 1000),
      hasPack: false,
      remember: false,
    };
    const body = writeHead(head, "{}", undefined, (bytes) =>
      mac(secret, ...compactFields("hub", "00".repeat(32), bytes)),
    );
    answers.push(await (await fetch(`${hub.url}/api/v1/sync/pack?2`, { method: "POST", body })).json());
  }
  expect(answers[0].code).toBe("bad_mac");
  expect(answers[1]).toEqual(answers[0]);
});

test.each([
  ["another file", (files) => files.map((file) => Buffer.from(file).fill(0, 20, 30)), /do not match its SHA-256/],
  ["an unknown writer", (_, again) => again({ writer: 9 }), /does not have writer 9/],
])("a recipe that gives the hub %s is followed by the bytes, and status says so", async (_, spoil, reason) => {
  const { spoke, deliver } = await tapped();
  const { rebuild } = Recipes.prototype;
  vi.spyOn(Recipes.prototype, "rebuild").mockImplementationOnce(async function (recipe, sizes) {
    return spoil(await rebuild.call(this, recipe, sizes), (change) =>
      rebuild.call(this, { ...recipe, ...change }, sizes),
    );
  });
  expect(await deliver()).toEqual(["compact", "compact"]);
  vi.restoreAllMocks();
  expect(await spoke.status()).toMatchObject({
    sent_as_bytes: { artifacts: 1, reason: expect.stringMatching(reason) },
  });
  expect((await command(spoke.dir, ["status"])).stdout).toMatch(/1 artifact .* went as bytes/);
});

test("a large file's values go on from where a cut left them", async () => {
  const { hub, spoke, link, cost } = await pair();
  await spoke.sync();
  const random = noise(80_000);
  await write(
    spoke,
    Array.from({ length: 40_000 }, (_, at) => `tank level=${random.readUInt16LE(at * 2) / 100} ${1.7e9 + at}`),
  );
  const { pending_bytes } = await spoke.status();
  link.shape.cutEveryBytes = 30_000;
  const bytes = await cost(() => spoke.sync());
  expect(await spoke.status()).toMatchObject({ synced: 1 });
  expect(link.cuts).toBeGreaterThan(1);
  expect(bytes).toBeLessThan(Math.min(random.length * 1.1, pending_bytes * 0.6));
  expect(await hub.node.store.staging.list("ship-1")).toEqual({});
});

test("after each outage, the backlog goes in one request", async () => {
  const { spoke, tap } = await tapped();
  for (let outage = 1; outage <= 2; outage++) {
    tap.instead = () => {
      throw Object.assign(new Error("reset"), { code: "ECONNRESET" });
    };
    await write(spoke, madeUpLines(outage * 10_000, 30));
    await expect(spoke.sync()).rejects.toMatchObject({ code: "link_down" });
    for (let file = 1; file < 12; file++) await write(spoke, madeUpLines(outage * 10_000 + file * 300, 300));
    tap.instead = () => undefined;
    tap.requests.length = 0;
    expect(await spoke.sync()).toMatchObject({ sent: 12 });
    expect(tap.requests).toHaveLength(1);
  }
});

test("a file that is larger than the budget goes whole, if its values fit", async () => {
  const { spoke, link } = await pair({ spoke: { settings: { links: [{ name: "satellite", daily_budget: "50kB" }] } } });
  let level = 0;
  await write(
    spoke,
    [...noise(20_000)].map((byte, at) => {
      level += byte % 16;
      return `tank level=${level / 100} ${1.7e9 + at}`;
    }),
  );
  expect((await spoke.status()).pending_bytes).toBeGreaterThan(50_000);
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(link.bytes).toBeLessThan(20_000);
});

test("data that does not shrink costs less than on the plain wire", async () => {
  const costs = [];
  for (const compact of [true, false]) {
    const { spoke, cost } = await pair({ spoke: { settings: { "sync.compact": compact } } });
    await spoke.sync();
    spoke.put("video.bin", noise(600_000));
    costs.push(await cost(() => spoke.sync()));
  }
  expect(costs[0]).toBeGreaterThan(600_000);
  expect(costs[0]).toBeLessThan(costs[1]);
});

test("readings go up through two relays as values", async () => {
  const { site, hub: ship, spoke } = await pair();
  const [port, shore] = [await startHub(site, { id: "port" }), await startHub(site, { id: "shore" })];
  const link = await site.link(shore.url);
  await joinHub(ship.dir, ship.system, await port.invite("hub", { relay: true }));
  await joinHub(port.dir, port.system, await shore.invite("port", { relay: true, url: link.url }));
  for (let file = 0; file < 40; file++) await write(spoke, madeUpLines(file * 300, 300));
  spoke.put("notes.txt", "Not a table.");
  const { pending_bytes } = await spoke.status();
  await spoke.sync();
  for (const relay of [ship, port]) await relay.call("POST", "/api/v1/spoke-sync/run");
  const files = (node) => fs.readdirSync(node.data("ship-1"), { recursive: true }).filter((name) => name.includes("."));
  expect(files(shore)).toHaveLength(41);
  expect(link.bytes).toBeLessThan(pending_bytes / 6);
});
