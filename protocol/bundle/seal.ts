import { type Cipher, createCipheriv, createHash, hkdfSync } from "node:crypto";
import nacl from "tweetnacl";

type Random = (bytes: number) => Buffer;

const magic = Buffer.from("hubward-sealed-1\n");
const { publicKeyLength, nonceLength, overheadLength } = nacl.box;
export const bundleKeyBytes = 32;
const wrappedBytes = publicKeyLength + bundleKeyBytes + overheadLength;

/** X25519 ignores a key's top bit. A nonce made from the key does not, so no bit can change unnoticed. */
function nonceFor(sender: Uint8Array, hub: Uint8Array): Buffer {
  return createHash("sha256").update(sender).update(hub).digest().subarray(0, nonceLength);
}

/** One bundle's random key, which only its spoke and its hub know. */
export class Seal {
  constructor(readonly key: Buffer) {}

  /** The seal of a sealed manifest, and the signed manifest inside. Nothing, unless it is whole and for this hub. */
  static openManifest(bytes: Buffer, hub: nacl.BoxKeyPair): { seal: Seal; manifest: Buffer } | undefined {
    if (bytes.length < magic.length + wrappedBytes || !bytes.subarray(0, magic.length).equals(magic)) return undefined;
    const wrapped = bytes.subarray(magic.length, magic.length + wrappedBytes);
    const sender = wrapped.subarray(0, publicKeyLength);
    const nonce = nonceFor(sender, hub.publicKey);
    const key = nacl.box.open(wrapped.subarray(publicKeyLength), nonce, sender, hub.secretKey);
    const seal = key && new Seal(Buffer.from(key));
    const manifest = seal?.open("manifest", bytes.subarray(magic.length + wrappedBytes));
    return seal && manifest ? { seal, manifest } : undefined;
  }

  closeManifest(manifest: Buffer, hubKey: string, random: Random): Buffer {
    const hub = Buffer.from(hubKey, "base64url");
    const sender = nacl.box.keyPair.fromSecretKey(random(nacl.box.secretKeyLength));
    const wrapped = nacl.box(this.key, nonceFor(sender.publicKey, hub), hub, sender.secretKey);
    return Buffer.concat([magic, sender.publicKey, wrapped, this.close("manifest", manifest, random)]);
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

  /** Encrypts a file, or decrypts it. It needs no tag: the signed manifest has the ciphertext's hash. */
  cipher(iv: string): Cipher {
    return createCipheriv("aes-256-ctr", this.#keyFor("files"), Buffer.from(iv, "hex"));
  }

  #keyFor(purpose: string): Buffer {
    return Buffer.from(hkdfSync("sha256", this.key, "", `hubward-seal-${purpose}`, 32));
  }
}
