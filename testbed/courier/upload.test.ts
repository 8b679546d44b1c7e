import http from "node:http";
import path from "node:path";
import { expect, test } from "vitest";
import { listFiles } from "../../src/delivery/drives/drive.js";
import { viewDrive } from "../../src/delivery/drives/show.js";
import { DriveUpload, offerOf, type Uploaded } from "../../src/delivery/drives/upload.js";
import { realSystem } from "../../src/platform/system/system.js";
import { noise } from "../harness/fixture.js";
import { ackFrom, differing, exportTo, filesUnder, fleet, flip, leftovers, putAll } from "./fixture.js";

const impatient = { ...realSystem, clock: { ...realSystem.clock, sleep: () => realSystem.clock.sleep(5) } };

async function upload(drive, url, token, stallMs = 60_000) {
  const results: Uploaded[] = [];
  for await (const one of new DriveUpload(impatient, { url, token, stallMs }, () => {}).run(drive)) results.push(one);
  return results;
}

async function loaded(options = {}) {
  const all = await fleet({
    hub: { settings: { "receive.network": false } },
    spoke: { settings: { "bundles.pack_size": "1MiB" } },
  });
  const files = { "db/t/large.parquet": noise(3_000_000), "db/t/empty.parquet": Buffer.alloc(0) };
  putAll(all.spoke, files);
  const { dir } = await exportTo(all.spoke, all.drive(), options);
  return { ...all, files, dir, token: await all.hub.node.tokens.add("harbour", "courier") };
}

test.each([{}, { seal: true }, { format: "arc" }])(
  "a laptop uploads a drive and writes the acks back: %o",
  async (options) => {
    const { hub, spoke, drive, files, token } = await loaded(options);
    expect((await viewDrive(drive())).bundles).toMatchObject([{ state: "waiting" }]);
    expect(await upload(drive(), hub.url, token)).toMatchObject([{ outcome: "imported" }]);
    expect(differing(hub, "ship", files)).toEqual([]);
    expect(await upload(drive(), hub.url, token)).toMatchObject([{ outcome: "already_imported", bytes_sent: 0 }]);
    expect((await viewDrive(drive())).bundles).toMatchObject([{ state: "answered" }]);
    expect(await ackFrom(spoke, drive())).toMatchObject({ synced: 2 });
    expect(await hub.call("GET", "/api/v1/bundle-import/history")).toMatchObject({
      bundles: [{ source: "upload by harbour" }],
    });
    expect(leftovers(hub)).toEqual([]);
  },
);

test("a link that keeps cutting costs little more than the bundle", async () => {
  const { site, hub, drive, files, token } = await loaded();
  const link = await site.link(hub.url, { cutEveryBytes: 300_000 });
  await upload(drive(), link.url, token);
  expect(differing(hub, "ship", files)).toEqual([]);
  expect(link.cuts).toBeGreaterThan(7);
  expect(link.up.bytes).toBeLessThan(4_500_000);
});

test("an upload that went silent resumes in a later run, across a restart of the hub", async () => {
  const { site, hub, drive, files, token } = await loaded();
  const link = await site.link(hub.url, { silentAfterBytes: 2_000_000 });
  const stalled = upload(drive(), link.url, token).catch((error) => error);
  await expect.poll(() => link.up.bytes, { timeout: 60_000 }).toBeGreaterThanOrEqual(2_000_000);
  link.shape.down = true;
  link.cut();
  expect(await stalled).toMatchObject({ code: "link_down", exitCode: 2 });
  await hub.start();
  const [resumed] = await upload(drive(), hub.url, token);
  expect(resumed?.bytes_sent).toBeLessThan(2_000_000);
  expect(differing(hub, "ship", files)).toEqual([]);
});

test("slices shrink for a proxy; a portal or a silent server gets no ack written", async () => {
  const { site, hub, drive, dir, files, token } = await loaded();
  const portal = await site.http((_, response) => response.end("{}"));
  await expect(upload(drive(), portal, token)).rejects.toMatchObject({ code: "not_the_hub" });
  await expect(upload(drive(), await site.http(() => {}), token, 50)).rejects.toMatchObject({ code: "link_down" });
  expect(filesUnder(dir)).not.toContain("ack.txt");
  const proxy = await site.http(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    if (body.length > 200_000) return void response.writeHead(413).end("<html>Too large</html>");
    const { method, headers } = request;
    http
      .request(hub.url + request.url, { method, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode ?? 502)),
      )
      .end(body);
  });
  await upload(drive(), proxy, token);
  expect(differing(hub, "ship", files)).toEqual([]);
});

test("a damaged bundle is refused, and goes through once corrected", async () => {
  const { hub, drive, dir, token } = await loaded();
  flip(path.join(dir, "pack-0002.tar"), 9000);
  expect(await upload(drive(), hub.url, token)).toMatchObject([{ outcome: "refused", fault: { kind: "integrity" } }]);
  expect(filesUnder(hub.data())).toEqual([]);
  flip(path.join(dir, "pack-0002.tar"), 9000);
  expect(await upload(drive(), hub.url, token)).toMatchObject([{ outcome: "imported" }]);
});

test("a courier's token uploads what a spoke signed, and can do nothing else", async () => {
  const { hub, drive, dir, token } = await loaded();
  const reader = await hub.node.tokens.add("reader", "read");
  await expect(upload(drive(), hub.url, reader)).rejects.toMatchObject({ exitCode: 5 });
  const headers = { authorization: `Bearer ${token}` };
  const others = hub.node.api.routes.filter(
    (route) => route.access !== "public" && !route.path.includes("bundle-uploads"),
  );
  for (const { method, path } of others)
    expect((await fetch(hub.url + path, { method, headers })).status, path).toBe(403);

  const post = (route, body) => fetch(`${hub.url}/api/v1/bundle-uploads${route}`, { method: "POST", headers, body });
  const offer = async () => post("", JSON.stringify(await offerOf(dir, "plain", await listFiles(dir))));
  const opened = await (await offer()).json();
  expect((await post(`/${opened.upload}/files?name=../../x&offset=0`, "x")).status).toBe(422);
  expect((await post(`/${opened.upload}/files?name=SHA256SUMS&offset=0`, "x".repeat(9000))).status).toBe(413);
  flip(path.join(dir, "manifest.txt"), 40);
  expect((await offer()).status).toBe(422);
});
