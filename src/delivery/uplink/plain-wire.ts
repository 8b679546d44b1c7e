import { mac, type SigningKey } from "../../../protocol/crypto.js";
import { writePack } from "../../../protocol/pack.js";
import { headersOf, packFields, packHeaders, packRoute, toHeader } from "../../../protocol/request.js";
import type { ArtifactFiles } from "../files.js";
import { compressed, inBlocks } from "./compress.js";
import type { Draft, OutgoingPack, WireRequest } from "./wire.js";

async function* tarOf(files: ArtifactFiles, pack: OutgoingPack): AsyncGenerator<Buffer> {
  const content = pack.parts.reduce((sum, { length }) => sum + length, 0);
  let [read, told] = [0, 0];
  for await (const block of inBlocks(writePack(files.members(pack.segments, pack.parts)), pack.blockBytes)) {
    yield block;
    read += block.length;
    const share = Math.min(content, Math.round((read / pack.bytes) * content));
    pack.onSent(share - told);
    told = share;
  }
  pack.onSent(content - told);
}

/** The wire that every hub takes: signed headers, and a tar. */
export function plainRequest(
  files: ArtifactFiles,
  key: SigningKey,
  { stamp, contact, secret, pack }: Draft,
): WireRequest {
  const contactText = JSON.stringify(contact);
  const fields = packFields(stamp, contactText);
  const headers = {
    ...headersOf(stamp, mac(secret, ...fields)),
    [packHeaders.contact]: toHeader(contactText),
    [packHeaders.signature]: key.sign(...fields),
    ...(pack ? { "content-type": "application/x-tar" } : { "content-length": "0" }),
    ...(pack?.quality !== undefined && { "content-encoding": "br" }),
  };
  const body = pack?.watch(
    pack.quality === undefined ? tarOf(files, pack) : compressed(tarOf(files, pack), pack.quality, pack.bytes),
  );
  return { route: packRoute, headers, body, receiptIn: (reply) => reply };
}
