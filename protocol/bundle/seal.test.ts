import { randomBytes } from "node:crypto";
import nacl from "tweetnacl";
import { expect, test } from "vitest";
import { Seal } from "./seal.js";

const hub = nacl.box.keyPair();
const seal = new Seal(randomBytes(32));
const content = Buffer.from("the manifest");
const closed = seal.closeManifest(content, Buffer.from(hub.publicKey).toString("base64url"), randomBytes);

test("only the hub opens a sealed manifest, and it learns the bundle's key", () => {
  expect(Seal.openManifest(closed, hub)).toEqual({ seal, manifest: content });
  expect(Seal.openManifest(closed, nacl.box.keyPair())).toBeUndefined();
});

test("no byte of it can change or go missing, not even the bit of a key that X25519 ignores", () => {
  for (let at = 0; at < closed.length; at++) {
    const changed = Buffer.from(closed);
    changed[at] ^= 0x80;
    expect(Seal.openManifest(changed, hub), `byte ${at}`).toBeUndefined();
    if (at % 16 === 0) expect(Seal.openManifest(closed.subarray(0, at), hub)).toBeUndefined();
  }
});

test("a manifest cannot pass for an ack", () => {
  expect(seal.open("ack", seal.close("ack", content, randomBytes))).toEqual(content);
  expect(seal.open("ack", seal.close("manifest", content, randomBytes))).toBeUndefined();
});
