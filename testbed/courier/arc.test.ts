import fs from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { writeArcAck, writeArcBundle } from "../../protocol/bundle/arc.js";
import { newBundleId } from "../../protocol/bundle/layout.js";
import { sha256 } from "../../protocol/crypto.js";
import { joinArc } from "../../spoke/init.js";
import { realSystem } from "../../src/platform/system/system.js";
import { hasShared, shared } from "../harness/fixture.js";
import { openSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { ackFrom, differing, exportTo, filesUnder, fleet, forEachFlip, importFrom, listed, putAll } from "./fixture.js";

const secret = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const json = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), "utf8"));

/** Our hub, and our spoke set to speak Arc, under the names that Arc's own bundles use. */
async function arcFleet() {
  const all = await fleet({ hub: { id: "ground-station" } });
  const { site, hub, drive } = all;
  await hub.invite("rocket-01", { secret });
  const system = { ...realSystem, env: { HUBWARD_SECRET_SYNC_SECRET: secret } };
  await joinArc(site.path("rocket"), system, { url: hub.url, id: "rocket-01", hubId: "ground-station" });
  const rocket = await openSpoke(site, site.path("rocket"), { settings: { "bundles.allowed_dirs": [drive("")] } });
  return { ...all, rocket };
}

describe.skipIf(!hasShared)("bundles made by Arc", () => {
  const [accepted, conflicting] = ["06HAVRZG3A2TXSWDRJ5QHXHQGG", "06HAVRZGCNA9BBWJMN1H7BFR8M"].map((id) =>
    path.join(shared, "arc/arc-bundle", `bundle-rocket-01-${id}`),
  );
  function copy(bundle, drive, without = "") {
    const to = path.join(drive, path.basename(bundle));
    for (const name of filesUnder(bundle))
      if (name !== without) putFile(path.join(to, name), fs.readFileSync(path.join(bundle, name)));
    return to;
  }

  test("import, and get the acks that Arc's hub gave them", async () => {
    const { hub, drive } = await arcFleet();
    const theirs = [accepted, conflicting].map((bundle) => json(bundle, "ack.json"));
    await hub.start();
    hub.system.clock = { ...realSystem.clock, now: () => theirs[0].imported_at * 1000 };
    const dirs = [accepted, conflicting].map((bundle) => copy(bundle, drive(), "ack.json"));
    expect(await importFrom(hub, dirs[0])).toMatchObject({
      ...{
        imported: true,
        bundle_id: theirs[0].bundle_id,
        spoke_id: "rocket-01",
        created_at: expect.stringMatching(/Z$/),
      },
      ...{ committed: 4, already_present: 0, bytes_written: 1092, conflicts: [] },
    });
    const [{ Path, TheirSHA256 }] = theirs[1].conflicts;
    expect(await importFrom(hub, dirs[1])).toMatchObject({
      committed: 0,
      conflicts: [{ path: Path, their_sha256: TheirSHA256 }],
    });
    expect(dirs.map((dir) => json(dir, "ack.json"))).toEqual(theirs);
    expect(filesUnder(hub.data("rocket-01"))).toEqual(filesUnder(path.join(accepted, "data")));

    await expect(importFrom(hub, drive())).rejects.toMatchObject({
      status: 409,
      details: { reason: "already imported" },
    });
    expect(dirs.map((dir) => json(dir, "ack.json"))).toEqual(theirs);
    const history = await hub.call("GET", "/api/v1/bundle-import/history/rocket-01?limit=5000");
    expect(history).toMatchObject({ limit: 1000, bundles: [{}, {}] });
  });

  test("our writer gives Arc's digest and MAC for the same entries", () => {
    const manifest = json(accepted, "manifest.json");
    const lines = fs.readFileSync(path.join(accepted, "entries.jsonl"), "utf8").trim().split("\n");
    const { bundle_id, spoke_id, hub_id } = manifest;
    const ours = writeArcBundle(
      secret,
      { bundle_id, spoke_id, hub_id },
      manifest.created_at,
      lines.map((line) => JSON.parse(line)),
    );
    expect(JSON.parse(ours.manifest.toString())).toEqual({ ...manifest, entries_sha256: sha256(ours.entries) });
    expect(newBundleId(manifest.created_at * 1000, Buffer.alloc(10)).slice(0, 7)).toBe(bundle_id.slice(0, 7));
  });

  test("Arc's acks mark our spoke's files synced", async () => {
    const { rocket, drive } = await arcFleet();
    const data = path.join(accepted, "data");
    for (const name of filesUnder(data)) rocket.put(name, fs.readFileSync(path.join(data, name)));
    await exportTo(rocket, drive("ours"));
    expect(await ackFrom(rocket, copy(accepted, drive()))).toMatchObject({
      applied: true,
      hub_id: "ground-station",
      synced: 4,
    });
  });

  test("a flipped byte in any file or entry is refused by name", async () => {
    const { hub, drive } = await arcFleet();
    const dir = copy(accepted, drive(), "ack.json");
    for (const file of filesUnder(dir).filter((name) => name !== "manifest.json")) {
      await forEachFlip(path.join(dir, file), 10, async (where) => {
        await expect(importFrom(hub, dir), where).rejects.toMatchObject({ status: 422, details: { file } });
      });
    }
    expect(filesUnder(hub.data())).toEqual([]);
  });
});

test("a spoke of an Arc hub exports in Arc's form, and leaves out what that cannot hold", async () => {
  const { hub, rocket, drive } = await arcFleet();
  const files = {
    "db/Temp/x.parquet": "1",
    "db/temp/y.parquet": "2",
    "db/温度/a&b c.parquet": "3",
    "db/t/none.parquet": "",
  };
  putAll(rocket, { ...files, "notes.txt": "no Parquet" });
  const first = await exportTo(rocket, drive());
  expect(first).toMatchObject({ format: "arc", files: 3, left: { artifacts: 2 } });
  expect(first.warnings.join()).toMatch(/notes.txt is left out/);
  expect(path.basename(first.dir)).toBe(`bundle-rocket-01-${first.bundle_id}`);
  expect(filesUnder(first.dir)).toEqual([
    ...listed(first.dir)
      .map((name) => `data/${name}`)
      .sort(),
    "entries.jsonl",
    "manifest.json",
  ]);
  expect(await exportTo(rocket, drive())).toMatchObject({ files: 1 });
  await expect(exportTo(rocket, drive())).rejects.toMatchObject({ code: "unfit_for_arc" });
  await importFrom(hub, drive());
  expect(differing(hub, "rocket-01", files)).toEqual([]);
  expect(await ackFrom(rocket, drive())).toMatchObject({ synced: 4 });
});

test("Arc's form with a changed manifest, a stray file or a link is refused; clutter is not", async () => {
  const { hub, rocket, drive } = await arcFleet();
  rocket.put("db/t/a.parquet", "1");
  const { dir } = await exportTo(rocket, drive());
  const manifest = json(dir, "manifest.json");
  const changes = {
    created_at: 1,
    bundle_id: "0".repeat(26),
    entry_count: 2,
    version: 2,
    hub_id: "x",
    entries_digest: sha256(""),
  };
  for (const [key, value] of Object.entries(changes)) {
    putFile(path.join(dir, "manifest.json"), JSON.stringify({ ...manifest, [key]: value }));
    await expect(importFrom(hub, dir), key).rejects.toMatchObject({ status: 422 });
  }
  putFile(path.join(dir, "manifest.json"), JSON.stringify(manifest));
  const stray = path.join(dir, "data/db/t/b.parquet");
  for (const add of [() => putFile(stray, "2"), () => fs.symlinkSync("a.parquet", stray)]) {
    add();
    await expect(importFrom(hub, dir)).rejects.toMatchObject({ details: { file: "data/db/t/b.parquet" } });
    fs.rmSync(stray);
  }
  putFile(path.join(dir, "data/db/t/._a.parquet"), "clutter");
  expect(await importFrom(hub, dir)).toMatchObject({ committed: 1 });

  const ack = json(dir, "ack.json");
  putFile(path.join(dir, "ack.json"), JSON.stringify({ ...ack, paths: [...ack.paths, "db/t/b.parquet"] }));
  await expect(ackFrom(rocket, dir)).rejects.toMatchObject({ code: "bad_ack", exitCode: 3 });
});

test("once a spoke has a key, a MAC alone speaks neither for it nor to it", async () => {
  const { hub, spoke, drive } = await fleet();
  spoke.put("db/t/a.parquet", "1");
  const signed = await exportTo(spoke, drive("signed"));
  const address = { bundle_id: signed.bundle_id ?? "", spoke_id: "ship", hub_id: "hub" };
  const forged = writeArcAck(spoke.node.delivery.identity.secret, address, 0, ["db/t/a.parquet"], []);
  await expect(ackFrom(spoke, putFile(path.join(drive("mail"), "ack.json"), forged))).rejects.toMatchObject({
    code: "bad_ack",
  });
  await importFrom(hub, signed.dir);
  spoke.put("db/t/b.parquet", "2");
  await exportTo(spoke, drive(), { format: "arc" });
  await expect(importFrom(hub, drive())).rejects.toMatchObject({ code: "signature_required", status: 422 });
});
