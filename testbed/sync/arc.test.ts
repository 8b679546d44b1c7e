import fs from "node:fs";
import net from "node:net";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { ackMac, bundleMac, entriesDigest, fileMac, pathsDigest, reconcileMac } from "../../protocol/arc.js";
import { sha256 } from "../../protocol/crypto.js";
import { fromHeader, headersOf, toHeader } from "../../protocol/request.js";
import { realSystem } from "../../src/platform/system/system.js";
import { hasShared, noise, shared, testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";

const secret = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

describe.skipIf(!hasShared)("against what Arc itself produced", () => {
  const capture = (name) => fs.readFileSync(`${shared}/arc/arc-http/${name}.bin`);
  const names = () =>
    fs
      .readdirSync(`${shared}/arc/arc-http`)
      .flatMap((file) => /^(.*)\.request/.exec(file)?.[1] ?? [])
      .sort();
  function parse(bytes) {
    const end = bytes.indexOf("\r\n\r\n");
    const [first, ...lines] = bytes.toString("utf8", 0, end).split("\r\n");
    const headers = Object.fromEntries(
      lines.map((line) => /^(.*?): (.*)$/.exec(line)).map(([, name, value]) => [name.toLowerCase(), value]),
    );
    return { status: Number(first.split(" ")[1]), headers, body: bytes.subarray(end + 4) };
  }

  /** The resumed file's start was not captured. It is a sibling's with another one-row time and value, found by its hash. */
  function firstBytesOf(sibling, rest, hash) {
    const [timeAt, valueAt] = [29, 62];
    for (let step = -20; step < 200; step++) {
      const start = Buffer.from(sibling.subarray(0, 100));
      start.writeBigInt64LE(start.readBigInt64LE(timeAt) + BigInt(step * 1000), timeAt);
      start.writeDoubleLE(start.readDoubleLE(valueAt) + step, valueAt);
      if (sha256(Buffer.concat([start, rest])) === hash) return start;
    }
    throw new Error("No start gives the captured hash.");
  }

  test("every vector matches", () => {
    const { vectors } = JSON.parse(fs.readFileSync(`${shared}/arc/vectors.json`, "utf8"));
    const families = {
      "sync-file": (input, stamp) => ({ mac: fileMac(input.secret, stamp, input.path, input.sha256) }),
      "sync-reconcile": (input, stamp) => ({ mac: reconcileMac(input.secret, stamp, Buffer.from(input.body)) }),
      "sync-bundle": (input) => {
        const entries_digest = entriesDigest(input.entries);
        return { entries_digest, mac: bundleMac(input.secret, input, input.created_at, entries_digest) };
      },
      "sync-ack": (input) => {
        const paths_digest = pathsDigest(input.paths);
        return { paths_digest, mac: ackMac(input.secret, input, input.imported_at, paths_digest) };
      },
    };
    expect(vectors.length).toBeGreaterThan(15);
    for (const { name, family, input, expected } of vectors) {
      expect(families[family](input, { ...input, spoke: input.spoke_id, hub: input.hub_id }), name).toEqual(expected);
    }
  });

  test("the hub gives Arc's captured requests Arc's captured replies", async () => {
    const timestamp = Number(parse(capture("01-reconcile-missing.request")).headers["x-arc-sync-timestamp"]);
    const hub = await startHub(testSite(), {
      id: "ground-station",
      system: { clock: { ...realSystem.clock, now: () => timestamp * 1000 } },
    });
    const { token } = await hub.invite("rocket-01", { secret });
    const whole = parse(capture("02-file.request")).body;
    for (const name of names()) {
      const request = capture(`${name}.request`);
      const { headers } = parse(request);
      if (headers["x-arc-sync-offset"]) {
        const upload = { spoke: "rocket-01", path: headers["x-arc-sync-path"], sha256: headers["x-arc-sync-sha256"] };
        await hub.node.store.staging.write(upload, 0, [firstBytesOf(whole, parse(request).body, upload.sha256)]);
      }
      const socket = net.connect(Number(new URL(hub.url).port), "127.0.0.1");
      socket.write(request.toString("latin1").replace("throwaway-token", `${token}\r\nConnection: close`), "latin1");
      const [ours, theirs] = [parse(await buffer(socket)), parse(capture(`${name}.response`))];
      expect([ours.status, JSON.parse(ours.body)], name).toEqual([theirs.status, JSON.parse(theirs.body)]);
    }
    expect((await hub.status()).spokes[0]).toMatchObject({ files_received: 5, last_route: "arc" });
  });

  test("the spoke delivers to a stand-in that gives Arc's captured replies", async () => {
    const site = testSite();
    const uploads = names()
      .slice(1, 5)
      .map((name) => parse(capture(`${name}.request`)));
    const seen = [];
    const url = await site.http(async (request, response) => {
      const body = await buffer(request);
      const header = (name) => fromHeader(request.headers[`x-arc-${name}`]);
      const stamp = {
        spoke: header("spoke-id"),
        hub: header("sync-hubid"),
        nonce: header("sync-nonce"),
        timestamp: header("sync-timestamp"),
      };
      const isFile = request.url === "/api/v1/sync/file";
      const mac = isFile
        ? fileMac(secret, stamp, header("sync-path"), header("sync-sha256"))
        : reconcileMac(secret, stamp, body);
      seen.push({
        signed: mac === header("sync-mac"),
        what: isFile ? [header("sync-path"), sha256(body)] : JSON.parse(body),
      });
      response
        .setHeader("content-type", "application/json")
        .end(parse(capture(isFile ? "02-file.response" : "01-reconcile-missing.response")).body);
    });
    const hub = await startHub(site, { id: "ground-station" });
    const spoke = await startSpoke(site, hub, "rocket-01", {
      url,
      settings: { "hub.protocol": "arc" },
      system: { env: { HUBWARD_SECRET_SYNC_SECRET: secret } },
    });
    for (const { headers, body } of uploads) spoke.put(headers["x-arc-sync-path"], body);
    await spoke.node.gather(new AbortController().signal);
    expect(await spoke.sync()).toMatchObject({
      sent: 4,
      failed: 0,
      warning: expect.stringContaining("no signed receipts"),
    });
    expect(seen.every(({ signed }) => signed)).toBe(true);
    expect(seen[0].what.entries).toEqual(
      expect.arrayContaining(JSON.parse(parse(capture("01-reconcile-missing.request")).body).entries),
    );
    expect(
      seen
        .slice(1)
        .map(({ what }) => what)
        .sort(),
    ).toEqual(uploads.map(({ headers }) => [headers["x-arc-sync-path"], headers["x-arc-sync-sha256"]]).sort());
    expect(await spoke.status()).toMatchObject({ synced: 4, receipts: "none" });
  });
});

test("in Arc's protocol a spoke resumes by slices, finds conflicts, and fails only what Arc cannot take", async () => {
  const site = testSite();
  const hub = await startHub(site);
  const link = await site.link(hub.url, { cutEveryBytes: 400_000 });
  const spoke = await startSpoke(site, hub, "ship", { url: link.url, settings: { "hub.protocol": "arc" } });
  spoke.put("db/t/big.parquet", noise(2e6));
  spoke.put("db/t/温度.parquet", "1");
  spoke.put("notes.txt", "2");
  await spoke
    .sync()
    .catch(() => spoke.sync())
    .catch(() => spoke.sync());
  expect(sha256(fs.readFileSync(hub.data("ship/db/t/big.parquet")))).toBe(sha256(noise(2e6)));
  expect(await spoke.status()).toMatchObject({ synced: 2, failed: 1 });
  link.shape = {};
  spoke.put("db/t/温度.parquet", "other");
  expect((await spoke.sync()).conflicts).toEqual([{ path: "db/t/温度.parquet", their_sha256: sha256("1") }]);
});

describe("Arc's routes", () => {
  async function client() {
    const site = testSite();
    const hub = await startHub(site, { settings: { "receive.max_artifact": "1MB" } });
    const { token } = await hub.invite("ship", { secret });
    let count = 0;
    const stampOf = (change) => ({
      spoke: "ship",
      hub: "hub",
      nonce: `n${count++}`,
      timestamp: Math.floor(Date.now() / 1000),
      ...change,
    });
    async function post(route, headers, body, bearer = token) {
      const response = await fetch(`${hub.url}/api/v1/sync/${route}`, {
        method: "POST",
        headers: { ...headers, authorization: `Bearer ${bearer}` },
        body,
      });
      return { status: response.status, ...(await response.json()) };
    }
    function file(
      whole,
      { path = "d/t/a.parquet", body = whole, size = whole.length, offset = 0, key = secret, stamp, bearer } = {},
    ) {
      const signed = stampOf(stamp);
      const more = {
        "x-arc-sync-path": toHeader(path),
        "x-arc-sync-sha256": sha256(whole),
        "x-arc-sync-size": size,
        "x-arc-sync-offset": offset,
      };
      return post("file", { ...headersOf(signed, fileMac(key, signed, path, sha256(whole))), ...more }, body, bearer);
    }
    function reconcile(entries, gzip) {
      const [body, signed] = [Buffer.from(JSON.stringify({ entries })), stampOf()];
      const headers = {
        ...headersOf(signed, reconcileMac(secret, signed, body)),
        ...(gzip && { "content-encoding": "gzip" }),
      };
      return post("reconcile", headers, gzip ? gzipSync(body) : body);
    }
    return { site, hub, token, file, reconcile };
  }

  test("resume, redelivery and conflict follow the wire", async () => {
    const { hub, file, reconcile } = await client();
    expect(await file("abcdef", { body: "ab" })).toMatchObject({ status: 206, outcome: "partial", bytes_accepted: 2 });
    expect(await file("abcdef", { body: "ef", offset: 4 })).toMatchObject({ status: 206, bytes_accepted: 2 });
    expect(await file("abcdef", { body: "", offset: 6 })).toMatchObject({ status: 206, bytes_accepted: 2 });
    expect(await file("abcdef", { body: "cdXX", offset: 2 })).toMatchObject({
      status: 422,
      outcome: "checksum_mismatch",
    });
    expect(await file("abcdef", { body: "abcdef and more" })).toMatchObject({
      status: 200,
      outcome: "committed",
      bytes_accepted: 6,
    });
    expect(await file("abcdef")).toMatchObject({ status: 200, outcome: "already_present" });
    expect(await file("other")).toMatchObject({ status: 409, outcome: "conflict", their_sha256: sha256("abcdef") });
    expect(fs.readFileSync(hub.data("ship/d/t/a.parquet"), "utf8")).toBe("abcdef");
    expect(await reconcile([{ path: "d/t/a.parquet", sha256: sha256("abcdef") }], true)).toMatchObject({
      present: ["d/t/a.parquet"],
    });
  });

  test("bad requests get their cause and remedy, and change nothing", async () => {
    const { hub, file, reconcile } = await client();
    const other = await hub.invite("other");
    const reader = await hub.node.tokens.add("reader", "read");
    await file("x", { body: "", stamp: { nonce: "used" } });
    const entry = (index) => ({ path: `${index}.parquet`, sha256: sha256("") });
    const cases = [
      [file("x", { key: "wrong" }), 401, "bad_mac"],
      [file("x", { stamp: { nonce: "used" } }), 401, "replay"],
      [file("x", { stamp: { timestamp: 5 } }), 401, "timestamp_expired"],
      [file("x", { stamp: { hub: "elsewhere" } }), 400, "wrong_hub"],
      [file("x", { bearer: "nope" }), 401, "bad_token"],
      [file("x", { bearer: other.token }), 401, "wrong_spoke"],
      [file("x", { bearer: reader }), 403, "wrong_level"],
      [file("x", { bearer: hub.adminToken, stamp: { spoke: "../nobody" } }), 401, "unknown_spoke"],
      [file("x", { path: "../other/a.parquet" }), 400, "bad_request"],
      [file("x", { path: "/a.parquet" }), 400, "bad_request"],
      [file("x", { offset: 2 }), 400, "bad_request"],
      [file("x", { size: 2e6 }), 413, "body_too_large"],
      [reconcile([entry(1), entry(1)]), 400, "bad_request"],
      [reconcile(Array.from({ length: 10_001 }, (_, index) => entry(index))), 413, "too_many_entries"],
      [reconcile(Array(200_000).fill(entry(1)), true), 413, "too_many_entries"],
    ];
    for (const [reply, status, code] of cases) {
      expect(await reply).toMatchObject({
        status,
        code,
        error: expect.any(String),
        remedy: expect.any(String),
        retryable: false,
      });
    }
    expect(fs.readdirSync(hub.data())).toEqual([]);
  });

  test("a spoke with a bound key is refused a delivery on its MAC alone, and so is a second key", async () => {
    const { site, hub, token, file } = await client();
    const env = { HUBWARD_SECRET_SYNC_SECRET: secret, HUBWARD_SECRET_SYNC_TOKEN: token };
    const device = (name) => startSpoke(site, hub, name, { settings: { id: "ship" }, system: { env } });
    await (await device("first")).sync();
    expect(await file("x")).toMatchObject({ status: 401, code: "signature_required" });
    await expect((await device("second")).sync()).rejects.toMatchObject({ code: "wrong_spoke_key" });
  });

  test.each(["file", "pack", "reconcile"])("a large body to %s is refused before any of it is read", async (route) => {
    const { hub } = await client();
    const socket = net.connect(Number(new URL(hub.url).port), "127.0.0.1");
    socket.write(`POST /api/v1/sync/${route} HTTP/1.1\r\nHost: hub\r\nContent-Length: 10000000000\r\n\r\n`);
    for await (const chunk of socket) {
      expect(String(chunk)).toMatch(/^HTTP\/1.1 401/);
      break;
    }
    expect.assertions(1);
  });
});
