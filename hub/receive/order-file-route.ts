import { promisify } from "node:util";
import zlib from "node:zlib";
import { mac } from "../../protocol/crypto.js";
import { sliceFields, sliceMac, sliceRequest, sliceRoute } from "../../protocol/order-files.js";
import { firstBytes } from "../../src/platform/http/body.js";
import type { Receiving } from "./receiving.js";

/** A spoke can read only the files of its own unanswered orders. */
export function addOrderFileRoute({ node, gate }: Receiving): void {
  const spec = { summary: "Gives a spoke a slice of an order's file.", access: "sync", query: sliceRequest } as const;
  node.api.post(sliceRoute, spec, async ({ c, caller, query }) => {
    const claim = await gate.claimOf(c, caller);
    const { stamp } = claim;
    const { secret } = await gate.admit(claim, (one) => mac(one, ...sliceFields(stamp, query)), query.hub_key);
    const file = (await node.notices.enclosuresFor(stamp.spoke)).find(({ sha256 }) => sha256 === query.sha256);
    const bytes = file ? await firstBytes(file.read(query.offset), query.length) : Buffer.alloc(0);
    await file?.noteSent(query.offset + bytes.length);
    // Small slices mean a slow link, where the best packing is worth its time.
    const params = { [zlib.constants.BROTLI_PARAM_QUALITY]: bytes.length <= 256 << 10 ? 9 : 5 };
    const packed = await promisify(zlib.brotliCompress)(bytes, { params });
    const rest = Buffer.concat(packed.length < bytes.length ? [Buffer.of(1), packed] : [Buffer.of(0), bytes]);
    const body = Buffer.concat([sliceMac(secret, stamp.nonce, rest), rest]);
    return c.body(new Uint8Array(body), 200, { "content-type": "application/octet-stream" });
  });
}
