import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import tarStream from "tar-stream";
import { expect, test } from "vitest";
import { SigningKey } from "./crypto.js";
import { chainHash, chainStart, encodeSegment, readSegment, signHead } from "./ledger.js";
import { readPack, writePack } from "./pack.js";
import { headerOf, readHeader } from "./tar.js";

const key = new SigningKey(Buffer.alloc(32, 1).toString("base64url"));
const chain = { spoke: "ship", hub: "shore", epoch: "0123456789abcdef" };

function segmentOf(entries) {
  const texts = entries.map((entry) => JSON.stringify(entry));
  const head = texts.reduce((hash, text, index) => chainHash(hash, index + 1, text), chainStart(chain));
  return {
    ...chain,
    first: 1,
    previous: chainStart(chain),
    signature: signHead(key, chain, texts.length, head),
    texts,
  };
}
const artifact = (path) => ({ kind: "artifact", at: 0, path, sha256: "0".repeat(64), size: 1 });

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}
async function* chunked(bytes, size = 700) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}
const packOf = async (members) => Buffer.concat(await all(writePack(members)));
async function unpack(bytes, size) {
  const members = [];
  for await (const { name, body } of readPack(chunked(bytes, size)))
    members.push([name, Buffer.concat(await all(body))]);
  return members;
}
const slice = (seq, bytes, offset = 0) => ({ seq, offset, length: bytes.length, body: [bytes] });

test("a pack reads back the same however it is chunked", async () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 1500, size: "max" }), { maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(bodies, fc.integer({ min: 1, max: 2000 }), async (contents, size) => {
      const bytes = await packOf(contents.map((content, index) => slice(index + 1, Buffer.from(content))));
      expect(await unpack(bytes, size)).toEqual(
        contents.map((body, index) => [`artifacts/${index + 1}`, Buffer.from(body)]),
      );
    }),
    { seed: 2, numRuns: 50 },
  );
});

test.skipIf(spawnSync("tar", ["--version"]).error)("tar lists and extracts a pack", async () => {
  const input = await packOf([{ segment: segmentOf([artifact("a")]) }, slice(1, Buffer.from("hello"), 9)]);
  const tar = (...args) => spawnSync("tar", args, { input, encoding: "utf8" });
  expect(tar("tf", "-")).toMatchObject({ status: 0, stderr: "", stdout: "ledger/1-1.jsonl\nartifacts/1@9\n" });
  expect(tar("xOf", "-", "artifacts/1@9").stdout).toBe("hello");
});

test("tar-stream reads a pack as plain files with the same names and bytes", async () => {
  const segment = segmentOf([artifact("a/é.parquet"), artifact("b")]);
  const lengths = [0, 1, 511, 512, 513, 1024, 70_000];
  const slices = lengths.map((length, index) => slice(index + 1, Buffer.alloc(length, `body ${index}`), index));
  const found = [];
  for await (const entry of Readable.from(writePack([{ segment }, ...slices])).pipe(tarStream.extract())) {
    expect(entry.header).toMatchObject({ type: "file", mode: 0o644, uid: 0, gid: 0, mtime: new Date(0) });
    found.push([entry.header.name, await buffer(entry)]);
  }
  expect(found).toEqual([
    ["ledger/1-2.jsonl", encodeSegment(segment)],
    ...slices.map(({ seq, offset, body }) => [offset ? `artifacts/${seq}@${offset}` : `artifacts/${seq}`, body[0]]),
  ]);
});

test("a pack that tar-stream wrote is read, unless it has a link, a folder or an extended header", async () => {
  const written = (header, content = "") => {
    const archive = tarStream.pack();
    archive.entry({ name: "artifacts/1@9", ...header }, content);
    archive.finalize();
    return buffer(archive);
  };
  expect(await unpack(await written({}, "hello"))).toEqual([["artifacts/1@9", Buffer.from("hello")]]);
  for (const header of [{ type: "symlink", linkname: "x" }, { type: "directory" }, { pax: { comment: "x" } }])
    await expect(unpack(await written(header))).rejects.toThrow("not a plain file");
});

test.for([0, 8 ** 11 - 1, 8 ** 11, 2 ** 45])("a header holds a size of %d, for tar-stream too", async (size) => {
  const header = headerOf("artifacts/1", size);
  expect(readHeader(header)?.size).toBe(size);
  const reader = tarStream.extract();
  reader.write(header);
  const [read] = await once(reader, "entry");
  expect(read.size).toBe(size);
});

test("a pack with a foreign name, a repeat, a link, a cut or a tail is refused", async () => {
  const good = await packOf([slice(1, Buffer.from("x"))]);
  const link = headerOf("artifacts/1", 0);
  [link[156], link[0], link[100]] = [0x32, link[0], link[100] - 2];
  const cases = [
    [Buffer.concat([headerOf("../x", 0), Buffer.alloc(1024)]), "../x is neither"],
    [await packOf([slice(1, Buffer.from("x")), slice(1, Buffer.from("y"))]), "twice"],
    [Buffer.concat([link, Buffer.alloc(1024)]), "not a plain file"],
    [good.subarray(0, 512), "cut short"],
    [Buffer.concat([good, Buffer.from("more")]), "after its end"],
    [Buffer.alloc(512, 7), "damaged"],
    [headerOf("ledger/1-1.jsonl", 5 << 20), "too large"],
  ];
  for (const [bytes, problem] of cases) await expect(unpack(bytes)).rejects.toThrow(problem);
});

test("a segment with any one byte changed is refused", () => {
  const bytes = encodeSegment(segmentOf([artifact("a/é.parquet"), artifact("b")]));
  expect(readSegment(bytes, key.publicKey).entries.map(({ entry }) => entry?.path)).toEqual(["a/é.parquet", "b"]);
  for (let at = 0; at < bytes.length; at++) {
    const changed = Buffer.from(bytes);
    changed[at] ^= 1;
    expect(() => readSegment(changed, key.publicKey), `byte ${at}`).toThrow("not valid");
  }
});

test("a signed entry may not name a path outside its folder, and may be of a kind from the future", () => {
  const read = (entry) => readSegment(encodeSegment(segmentOf([entry])), key.publicKey);
  for (const path of ["../x", "a/../../x", "/etc/x", "a//b", "a/\0"])
    expect(() => read(artifact(path))).toThrow("entry 1: path");
  expect(read({ kind: "later" }).entries).toMatchObject([{ seq: 1, entry: undefined }]);
});
