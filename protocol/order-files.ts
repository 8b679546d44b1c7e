// How the files of an order travel: in slices over a link, or whole beside an ack.
import { z } from "zod";
import type { Seal } from "./bundle/seal.js";
import { type Field, mac, sha256 } from "./crypto.js";
import { sha256Hex } from "./names.js";
import type { Stamp } from "./request.js";

export const sliceRoute = "/api/v1/sync/order-file";
export const mostSliceBytes = 4 << 20;

export const sliceRequest = z.object({
  sha256: sha256Hex,
  offset: z.coerce.number().int().min(0),
  length: z.coerce.number().int().min(1).max(mostSliceBytes),
  /** The tag of the hub's key that the spoke trusts. */
  hub_key: z.string().max(16),
});
export type SliceRequest = z.infer<typeof sliceRequest>;

/** What the request's MAC covers. */
export function sliceFields({ nonce, spoke, hub, timestamp }: Stamp, slice: SliceRequest): Field[] {
  return ["hubward-order-file", nonce, spoke, hub, slice.sha256, slice.offset, slice.length, timestamp];
}

/** The answer starts with this, and a byte that is 1 if the rest is in Brotli. No bytes means that the file is not on offer. */
export function sliceMac(secret: string, nonce: string, rest: Uint8Array): Buffer {
  return Buffer.from(mac(secret, "hubward-order-slice", nonce, sha256(rest)), "hex");
}

export const isOrderFileName = (name: string): boolean => /^order-[0-9a-f]{32}\.bin$/.test(name);

type Chunks = AsyncIterable<Buffer>;

/** A file's name in a bundle's folder, and what turns its bytes into those on the drive, or back. */
export function onDriveAs(
  fileSha256: string,
  seal: Seal | undefined,
): { name: string; through(chunks: Chunks, offset?: number): Chunks } {
  // In a sealed bundle, even the name must not let a courier recognise a known file.
  const tag = (seal ? mac(seal.key.toString("hex"), "hubward-order-name", fileSha256) : fileSha256).slice(0, 32);
  return {
    name: `order-${tag}.bin`,
    async *through(chunks, offset) {
      const cipher = seal?.cipher(tag, offset);
      for await (const chunk of chunks) yield cipher?.update(chunk) ?? chunk;
    },
  };
}
