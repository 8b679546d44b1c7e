import crypto, { type KeyObject } from "node:crypto";
import { z } from "zod";

export type Field = string | number;

/** Joins fields as `length:bytes`, so that no two lists give the same text. */
export function lengthPrefixed(...fields: Field[]): string {
  let text = "";
  for (const field of fields) text += `${Buffer.byteLength(String(field))}:${field}`;
  return text;
}

export function sha256(data: string | Uint8Array): string {
  return crypto.hash("sha256", data);
}

/** The key is the secret's text, undecoded, as Arc has it. */
export function mac(secret: string, ...fields: Field[]): string {
  return crypto
    .createHmac("sha256", secret)
    .update(lengthPrefixed(...fields))
    .digest("hex");
}

export function sameMac(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && crypto.timingSafeEqual(a, b);
}

// Only the one spelling of the bytes is taken, so no character of a key or signature can change unnoticed.
const base64url = (bytes: number): z.ZodString =>
  z.string().refine((text) => {
    const decoded = Buffer.from(text, "base64url");
    return decoded.length === bytes && decoded.toString("base64url") === text;
  }, `must be ${bytes} bytes in base64url`);

/** A 32-byte key or seed. */
export const keyText = base64url(32);
export const signatureText = base64url(64);

const ed25519SeedPrefix = Buffer.from("302e020100300506032b657004220420", "hex");
const x25519Prefix = Buffer.from("302e020100300506032b656e04220420", "hex");

/** An Ed25519 key. The first field of whatever it signs is a label that no other kind of message uses. */
export class SigningKey {
  readonly publicKey: string;
  readonly #key: KeyObject;

  constructor(seed: string) {
    const key = Buffer.concat([ed25519SeedPrefix, Buffer.from(seed, "base64url")]);
    this.#key = crypto.createPrivateKey({ key, format: "der", type: "pkcs8" });
    this.publicKey = String(this.#key.export({ format: "jwk" }).x);
  }

  sign(...fields: Field[]): string {
    return crypto.sign(null, Buffer.from(lengthPrefixed(...fields)), this.#key).toString("base64url");
  }
}

export function isSignedBy(publicKey: string, signature: string, ...fields: Field[]): boolean {
  const key = crypto.createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x: publicKey }, format: "jwk" });
  return crypto.verify(null, Buffer.from(lengthPrefixed(...fields)), key, Buffer.from(signature, "base64url"));
}

/** An X25519 pair in tweetnacl's form, made from a signing key's seed without sharing its secret scalar. */
export function boxKeysOf(seed: string): { publicKey: Buffer; secretKey: Buffer } {
  const secretKey = Buffer.from(mac(seed, "hubward-box"), "hex");
  const key = crypto.createPrivateKey({ key: Buffer.concat([x25519Prefix, secretKey]), format: "der", type: "pkcs8" });
  return { secretKey, publicKey: Buffer.from(String(key.export({ format: "jwk" }).x), "base64url") };
}

/** The X25519 secret that two sides share, in hex. Each computes it from its own secret key and the other's public key. */
export function sharedSecret(secretKey: Uint8Array, publicKey: string): string {
  const privateKey =
    privateKeys.get(secretKey) ??
    crypto.createPrivateKey({ key: Buffer.concat([x25519Prefix, secretKey]), format: "der", type: "pkcs8" });
  privateKeys.set(secretKey, privateKey);
  const theirs = crypto.createPublicKey({ key: { kty: "OKP", crv: "X25519", x: publicKey }, format: "jwk" });
  return crypto.diffieHellman({ privateKey, publicKey: theirs }).toString("hex");
}
/** Reading a private key takes far longer than using it. */
const privateKeys = new WeakMap<Uint8Array, KeyObject>();

/** What people compare to know a key: the SHA-256 of its 32 bytes. */
export function fingerprint(publicKey: string): string {
  return sha256(Buffer.from(publicKey, "base64url"));
}
