import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import zlib from "node:zlib";
import { expect, test } from "vitest";
import { mac, SigningKey } from "../../protocol/crypto.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { headersOf, packFields, packHeaders, packRoute } from "../../protocol/request.js";
import { headerOf } from "../../protocol/tar.js";
import { realSystem } from "../../src/platform/system/system.js";
import { command, commandJson } from "../harness/commands.js";
import { testSite } from "../harness/fixture.js";
import { eventually } from "../harness/processes.js";
import { putFile } from "../harness/site.js";

const key = new SigningKey("A".repeat(43));

/** A pack request's headers, made with one spoke's credentials in the name of `spoke`. */
function signed({ hub, secret, token, spoke: own }, spoke = own) {
  const stamp = { spoke, hub, nonce: realSystem.random(16).toString("hex"), timestamp: Math.floor(Date.now() / 1000) };
  const contact = JSON.stringify({ key: key.publicKey, epoch: "0123456789abcdef", head: 0, clock: Date.now() });
  const fields = packFields(stamp, contact);
  return {
    ...headersOf(stamp, mac(secret, ...fields)),
    [packHeaders.contact]: contact,
    [packHeaders.signature]: key.sign(...fields),
    authorization: `Bearer ${token}`,
  };
}

/** A real hub whose heap is capped far below what the bombs hold. */
async function cappedHub(env) {
  const site = testSite();
  const { dir, token } = await site.initHub();
  const daemon = await site.serve(dir, { NODE_OPTIONS: "--max-old-space-size=96", HUBWARD_LOG_LEVEL: "debug", ...env });
  const { join } = await commandJson(dir, ["spokes", "add", "pirate"]);
  const post = (route, headers, body) =>
    new Promise((resolve, reject) => {
      const request = http.request(daemon.url + route, { method: "POST", headers }, (reply) =>
        resolve(reply.resume().statusCode),
      );
      request.on("error", reject).end(body);
    });
  return { site, dir, token, daemon, post, pirate: decodeJoinCode(join) };
}

test("decompression bombs and deep nesting are refused, and the hub goes on", async () => {
  const { token, daemon, post, pirate } = await cappedHub();
  const admin = { authorization: `Bearer ${token}` };
  const zeros = Buffer.alloc(300e6);
  const brotli = (head) =>
    zlib.brotliCompressSync(Buffer.concat([head, zeros]), { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } });
  for (const head of [Buffer.alloc(0), headerOf("ledger/1-1.jsonl", zeros.length)]) {
    expect(await post(packRoute, { ...signed(pirate), "content-encoding": "br" }, brotli(head))).toBe(422);
  }
  expect(await post("/write?db=a", { ...admin, "content-encoding": "gzip" }, zlib.gzipSync(zeros, { level: 1 }))).toBe(
    413,
  );
  const deep = "[".repeat(400_000) + "]".repeat(400_000);
  expect(await post("/api/v1/query", admin, `{"sql":"SELECT 1","params":${deep}}`)).toBe(400);
  expect(
    await post("/api/v1/query", admin, JSON.stringify({ sql: `SELECT ${"(".repeat(50_000)}1${")".repeat(50_000)}` })),
  ).toBe(400);
  expect(await post("/api/v1/write/msgpack", { ...admin, "x-arc-database": "a" }, Buffer.alloc(500_000, 0x91))).toBe(
    400,
  );
  expect((await fetch(`${daemon.url}/ready`)).status).toBe(200);
});

test("one spoke can neither read, write nor block another's data, and no secret is logged or listed", async () => {
  const { site, dir, token, daemon, post, pirate } = await cappedHub({ HUBWARD_RECEIVE_MAX_UPLOADS: "8" });
  const ship = await site.initSpoke(dir, "ship", daemon.url);
  expect(await post(packRoute, signed(pirate, "ship"))).toBe(401);
  const asPirate = { authorization: `Bearer ${pirate.token}` };
  expect(await post("/api/v1/query", asPirate, '{"sql":"SELECT 1"}')).toBe(403);
  expect(await post("/write?db=a", asPirate, "a v=1")).toBe(403);
  for (const route of ["artifacts", "sync-spokes", "fleet", "trace?artifact=ship/a"]) {
    expect((await fetch(`${daemon.url}/api/v1/${route}`, { headers: asPirate })).status).toBe(403);
  }

  // Uploads that never end, far more of them than the hub has room for.
  const refusals = [];
  for (let count = 0; count < 20; count++) {
    const request = http.request(daemon.url + packRoute, { method: "POST", headers: signed(pirate) });
    request
      .on("response", (reply) => refusals.push(reply.statusCode))
      .on("error", () => {})
      .write("x");
    site.onClose(() => request.destroy());
    await once(request, "socket");
  }
  await eventually("the pirate's share to fill", () => refusals.length === 16);
  expect(new Set(refusals)).toEqual(new Set([429]));
  putFile(`${ship}/data/a`, "mine");
  const spoke = await site.serve(ship, { HUBWARD_LOG_LEVEL: "debug" });
  expect(await command(ship, ["sync"])).toMatchObject({ code: 0 });
  expect(fs.readFileSync(`${dir}/data/ship/a`, "utf8")).toBe("mine");

  const stored = [dir, ship].flatMap((one) => fs.readFileSync(`${one}/secrets.yaml`, "utf8").match(/\S{30,}/g));
  const secrets = [token, pirate.secret, pirate.token, ...stored];
  const said = [
    daemon.log,
    spoke.log,
    ...[daemon, spoke].map(({ child }) => fs.readFileSync(`/proc/${child.pid}/cmdline`, "utf8")),
  ];
  for (const [one, ...args] of [
    [dir, "audit"],
    [dir, "config", "show"],
    [ship, "config", "show"],
    [ship, "doctor"],
    [ship, "status"],
  ]) {
    said.push(JSON.stringify(await command(one, args)));
  }
  expect(secrets).toHaveLength(7);
  expect(secrets.filter((secret) => said.some((text) => text.includes(secret)))).toEqual([]);
});
