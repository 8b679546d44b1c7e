import type { z } from "zod";
import { isSignedBy, type SigningKey, sha256, signatureText } from "./crypto.js";
import { Fault, parseJsonOr } from "./fault.js";

/** A kind of signed document: JSON, then a last line with the signature over the label and the JSON's hash. */
export class SignedDocument<T> {
  constructor(
    private readonly label: string,
    private readonly schema: z.ZodType<T>,
  ) {}

  write(key: SigningKey, value: T, indent?: number): Buffer {
    const json = JSON.stringify(value, null, indent);
    return Buffer.from(`${json}\n${key.sign(this.label, sha256(json))}\n`);
  }

  /** `name` is what errors call the document. */
  read(publicKey: string, bytes: Buffer, name: string): T {
    if (!this.isSignedBy(publicKey, bytes, name)) throw refusal(name, "its signature is wrong");
    return this.peek(bytes, name);
  }

  isSignedBy(publicKey: string, bytes: Buffer, name = "it"): boolean {
    const { json, signature } = this.#split(bytes, name);
    return isSignedBy(publicKey, signature, this.label, sha256(json));
  }

  /** The content, unverified: only for finding out whose key to check it with, or for showing it as such. */
  peek(bytes: Buffer, name: string): T {
    return parseJsonOr(this.schema, this.#split(bytes, name).json.toString(), (problem) => refusal(name, problem));
  }

  #split(bytes: Buffer, name: string): { json: Buffer; signature: string } {
    const end = bytes.lastIndexOf("\n", -2);
    const signature = bytes.toString("latin1", end + 1, bytes.length - 1);
    if (end < 0 || bytes.at(-1) !== 0x0a || !signatureText.safeParse(signature).success) {
      throw refusal(name, "it does not end in a signature");
    }
    return { json: bytes.subarray(0, end), signature };
  }
}

function refusal(name: string, problem: string): Fault {
  const remedy = "It is damaged, altered or from someone else. Get a fresh copy from its signer.";
  return new Fault("integrity", "bad_signature", `${name} is not valid: ${problem}.`, remedy);
}
