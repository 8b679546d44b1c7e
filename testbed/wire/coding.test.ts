import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Cursor, sized, varint } from "../../protocol/compact/bytes.js";
import { readHead, readReply, shortMac } from "../../protocol/compact/envelope.js";
import { ledgerFrames, readFrames, recipeFrame, sliceFrame } from "../../protocol/compact/frames.js";
import { encodeParcel, rebuildParcel } from "../../protocol/compact/parcel.js";
import { TextCoder, vocabulary } from "../../protocol/compact/text.js";
import { encodeSegment } from "../../protocol/ledger.js";
import { signedReceipt } from "../../protocol/receipt.js";
import * as sample from "./samples.js";

const seeded = { seed: 14, numRuns: 150 };
const piece = fc.oneof(
  fc.stringMatching(/^[0-9a-f]{10,140}$/),
  fc.integer({ min: 1e12 - 5, max: 1e13 + 5 }).map(String),
  fc.constantFrom("0123456789abcdef", "1800000000000", "\x01", "\x02", "\x03", "\n", '"at":', "é", "0"),
  fc.string({ unit: "binary" }),
);
const text = fc.oneof(
  fc.array(piece).map((pieces) => Buffer.from(pieces.join(""))),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
);

test("any texts come back exactly, after any history", () => {
  const property = fc.property(fc.array(text), fc.array(text), (history, texts) => {
    const [sender, receiver] = [new TextCoder(...history), new TextCoder(...history)];
    for (const one of texts) expect(receiver.decode(sender.encode(one), 1 << 20)).toEqual(one);
  });
  fc.assert(property, seeded);
});

test("any whole number comes back", () => {
  fc.assert(
    fc.property(fc.maxSafeNat(), (value) => new Cursor(varint(value)).varint() === value),
    seeded,
  );
});

test("a text that expands past its limit is refused, by repeats or by references", () => {
  for (const long of ["x".repeat(1e6), `${"ab".repeat(64)},`.repeat(100)]) {
    expect(() => new TextCoder().decode(new TextCoder().encode(long), 5000)).toThrow(/longer than 5000/);
  }
});

test("entries of any kind and spelling, recipes and slices come back, however the stream is split", async () => {
  const entry = fc.json().map((json) => `{"kind":"later", "x":${json}}`);
  const bytes = fc.nat(20_000).map((length) => Buffer.alloc(length, "abc"));
  const seqs = fc.array(fc.integer({ min: 1, max: 2 ** 40 }), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(
    fc.array(entry, { minLength: 1 }),
    fc.nat(),
    seqs,
    bytes,
    fc.integer({ min: 7, max: 5000 }),
    async (all, pick, seqs, values, step) => {
      const held = all.slice(0, pick % all.length);
      const segment = sample.segmentOf(all, held.length + 1);
      const history = held.map((text, at) => ({ seq: at + 1, text }));
      const recipe = { writer: 1, schema: Buffer.from("[]"), values };
      const wire = Buffer.concat([
        ...ledgerFrames([segment], history, () => pick % 2 === 0),
        ...[false, true].flatMap((isKnown) => recipeFrame(recipe, seqs, isKnown)),
        await buffer(sliceFrame({ seq: seqs[0], offset: pick, length: values.length, body: [values] })),
      ]);
      const chunks = Array.from({ length: Math.ceil(wire.length / step) }, (_, at) =>
        wire.subarray(at * step, at * step + step),
      );
      const members = [];
      for await (const member of readFrames(sample.readerOf(...chunks), sample.chain, sample.memoryOf(held))) {
        members.push({ ...member, schema: `${member.schema}`, body: `${await buffer(member.body)}` });
      }
      const asRecipe = { writer: 1, seqs, schema: "[]", body: `${values}` };
      expect(members).toMatchObject([
        { body: `${encodeSegment(segment)}` },
        asRecipe,
        asRecipe,
        { seq: seqs[0], offset: pick, body: `${values}` },
      ]);
    },
  );
  await fc.assert(property, { ...seeded, numRuns: 60 });
});

test("frames that refer to what the hub lacks are refused", async () => {
  const read = (frames) => readFrames(sample.readerOf(...frames), sample.chain, sample.memoryOf([])).next();
  const recipe = { writer: 2, schema: Buffer.from("[]"), values: Buffer.of(1) };
  for (const frames of [
    ledgerFrames([sample.segmentOf(sample.texts, 2)], [], () => true),
    recipeFrame(recipe, [1], true),
  ]) {
    await expect(read(frames)).rejects.toMatchObject({ code: "forgotten" });
  }
  await expect(read([Buffer.of(9), sized()])).rejects.toMatchObject({ code: "bad_pack" });
});

test("a parcel's recipe that expands past its declared size is refused", async () => {
  const recipe = await encodeParcel({ ...sample.parcel, files: [{ seq: 1, bytes: Buffer.alloc(1e6) }] }, []);
  await expect(rebuildParcel(recipe, 10_000, async () => [])).rejects.toThrow(/past its declared size/);
});

const manual = fs.readFileSync(new URL("../../docs/protocol.md", import.meta.url), "utf8");
const block = (name) => manual.split(`\`\`\`text ${name}\n`)[1].split("\n```")[0];
const vector = (name) =>
  block("vectors")
    .split(`${name}:`)[1]
    .split(/\n(?=\S)/)[0]
    .replace(/\s/g, "");

test("the manual's vocabulary and vectors are what the code reads", async () => {
  expect(block("vocabulary").replaceAll("\n", "")).toBe(vocabulary);
  expect(["shared", "memo", "entry_1"].map(vector)).toEqual([sample.shared, sample.memo, sample.texts[0]]);
  const request = Buffer.from(vector("request"), "hex");
  expect(await sample.readRequest(request)).toEqual({
    contact: vector("contact"),
    members: [vector("entry_2"), "world"],
  });
  const head = await readHead(sample.readerOf(request));
  expect(head.mac).toBe(shortMac(sample.macOf(head.bytes)));
  const signed = readReply(sample.asked, Buffer.from(vector("reply"), "hex"), 1e6);
  expect(signedReceipt.read(vector("hub_public_key"), signed, "it")).toEqual(JSON.parse(vector("receipt")));
});
