import { createHash } from "node:crypto";
import nacl from "tweetnacl";

export type Random = (bytes: number) => Buffer;

const { publicKeyLength, secretKeyLength, nonceLength, overheadLength } = nacl.box;
export const boxOverheadBytes = publicKeyLength + overheadLength;

/** X25519 ignores a key's top bit. A nonce made from the key does not, so no bit can change unnoticed. */
function nonceFor(sender: Uint8Array, recipient: Uint8Array): Buffer {
  return createHash("sha256").update(sender).update(recipient).digest().subarray(0, nonceLength);
}

/** Encrypts a few bytes to an X25519 key, from a key that is used once and leads the result. */
export function closeBox(content: Buffer, recipientKey: string, random: Random): Buffer {
  const recipient = Buffer.from(recipientKey, "base64url");
  const sender = nacl.box.keyPair.fromSecretKey(random(secretKeyLength));
  const box = nacl.box(content, nonceFor(sender.publicKey, recipient), recipient, sender.secretKey);
  return Buffer.concat([sender.publicKey, box]);
}

/** Nothing, unless the box is whole and for this key. */
export function openBox(bytes: Buffer, recipient: nacl.BoxKeyPair): Buffer | undefined {
  if (bytes.length < boxOverheadBytes) return undefined;
  const sender = bytes.subarray(0, publicKeyLength);
  const nonce = nonceFor(sender, recipient.publicKey);
  const content = nacl.box.open(bytes.subarray(publicKeyLength), nonce, sender, recipient.secretKey);
  return content ? Buffer.from(content) : undefined;
}
