import { driver } from "../../platform/driver.js";
import { badRequest } from "../../platform/http/api.js";
import { tooLarge } from "../../platform/http/body.js";

const mark = 0xa5;
/** No element of three bytes gives more than 64. */
const mostGrowth = 22;

/** Snappy's block format, which begins with the length of what it holds. */
export async function unsnappy(block: Buffer, limit: number): Promise<Buffer> {
  const { default: snappy } = await driver("snappyjs", import("snappyjs"));
  const damaged = (): Error => badRequest("the body is not a Snappy block, or is damaged or cut short");
  const start = block.subarray(0, 5).findIndex((byte) => byte < 128) + 1;
  const length = block.subarray(0, start).reduceRight((sum, byte) => sum * 128 + (byte & 127), 0);
  if (start === 0 || length > block.length * mostGrowth) throw damaged();
  if (length > limit) throw tooLarge(limit);
  // The library fills up a block that ends early with zeros. So one more byte is asked for, which must come last.
  const longer = [0, 7, 14, 21, 28].map((shift) => (((length + 1) >> shift) & 127) | (shift < 28 ? 128 : 0));
  try {
    const plain = snappy.uncompress(Buffer.concat([Buffer.from(longer), block.subarray(start), Buffer.of(0, mark)]));
    if (plain[length] === mark) return plain.subarray(0, length);
  } catch {}
  throw damaged();
}
