import { type Cipher, createCipheriv, hkdfSync } from "node:crypto";
import nacl from "tweetnacl";
import { boxOverheadBytes, closeBox, openBox, type Random } from "../box.js";

const magic = Buffer.from("hubward-sealed-1\n");
const { nonceLength } = nacl.secretbox;
export const bundleKeyBytes = 32;
const wrappedBytes = bundleKeyBytes + boxOverheadBytes;

/** One bundle's random key, which only its spoke and its hub know. */
export class Seal {
  constructor(readonly key: Buffer) {}

  /** The seal of a sealed manifest, and the signed manifest inside. Nothing, unless it is whole and for this hub. */
  static openManifest(bytes: Buffer, hub: nacl.BoxKeyPair): { seal: Seal; manifest: Buffer } | undefined {
    if (bytes.length < magic.length + wrappedBytes || !bytes.subarray(0, magic.length).equals(magic)) return undefined;
    const key = openBox(bytes.subarray(magic.length, magic.length + wrappedBytes), hub);
    const seal = key && new Seal(key);
    const manifest = seal?.open("manifest", bytes.subarray(magic.length + wrappedBytes));
    return seal && manifest ? { seal, manifest } : undefined;
  }

  closeManifest(manifest: Buffer, hubKey: string, random: Random): Buffer {
    return Buffer.concat([magic, closeBox(this.key, hubKey, random), this.close("manifest", manifest, random)]);
  }

  close(purpose: "manifest" | "ack", content: Buffer, random: Random): Buffer {
    const nonce = random(nonceLength);
    return Buffer.concat([nonce, nacl.secretbox(content, nonce, this.#keyFor(purpose))]);
  }

  open(purpose: "manifest" | "ack", bytes: Buffer): Buffer | undefined {
    if (bytes.length < nonceLength) return undefined;
    const content = nacl.secretbox.open(
      bytes.subarray(nonceLength),
      bytes.subarray(0, nonceLength),
      this.#keyFor(purpose),
    );
    return content ? Buffer.from(content) : undefined;
  }

  /** Encrypts a file from `offset` on, or decrypts it. It needs no tag, since the file's hash is signed. */
  cipher(iv: string, offset = 0): Cipher {
    const counter = BigInt.asUintN(128, BigInt(`0x${iv}`) + BigInt(Math.floor(offset / 16)));
    const start = Buffer.from(counter.toString(16).padStart(32, "0"), "hex");
    const cipher = createCipheriv("aes-256-ctr", this.#keyFor("files"), start);
    cipher.update(Buffer.alloc(offset % 16));
    return cipher;
  }

  #keyFor(purpose: string): Buffer {
    return Buffer.from(hkdfSync("sha256", this.key, "", `hubward-seal-${purpose}`, 32));
  }
}
