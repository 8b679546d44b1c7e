import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import zlib from "node:zlib";
import { mac, SigningKey } from "../../protocol/crypto.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { chainHash, chainStart, signHead } from "../../protocol/ledger.js";
import type { OutgoingMember } from "../../protocol/pack.js";
import { writePack } from "../../protocol/pack.js";
import { countOf } from "../../protocol/ranges.js";
import { signedReceipt } from "../../protocol/receipt.js";
import { headersOf, packFields, packHeaders, packRoute } from "../../protocol/request.js";
import { collect } from "../../src/platform/http/body.js";
import { realNetwork } from "../../src/platform/system/network.js";
import { hubwardJson } from "./processes.js";
import { putFile, type Site } from "./site.js";

type Files = { path: string; bytes: Uint8Array; sha256: string }[];

/** A thousand daemons do not fit on one small machine, so each spoke is its protocol alone, with its pack made ahead. */
export async function returningSpoke(join: string, files: Files): Promise<() => Promise<number>> {
  const { spoke, hub, url, secret, token, public_key } = decodeJoinCode(join);
  const key = new SigningKey(randomBytes(32).toString("base64url"));
  const chain = { spoke, hub, epoch: randomBytes(8).toString("hex") };
  const texts = files.map(({ path, bytes, sha256 }) =>
    JSON.stringify({ kind: "artifact", at: 0, path, sha256, size: bytes.length }),
  );
  const head = texts.reduce((hash, text, index) => chainHash(hash, index + 1, text), chainStart(chain));
  async function* members(): AsyncGenerator<OutgoingMember> {
    yield {
      segment: {
        ...chain,
        first: 1,
        previous: chainStart(chain),
        signature: signHead(key, chain, texts.length, head),
        texts,
      },
    };
    for (const [index, { bytes }] of files.entries())
      yield { seq: index + 1, offset: 0, length: bytes.length, body: [Buffer.from(bytes)] };
  }
  const body = zlib.brotliCompressSync(await collect(writePack(members()), 1e9), {
    params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 2 },
  });

  return async () => {
    for (let refusals = 0; ; refusals++) {
      const stamp = { spoke, hub, nonce: randomBytes(16).toString("hex"), timestamp: Math.floor(Date.now() / 1000) };
      const contact = JSON.stringify({ key: key.publicKey, epoch: chain.epoch, head: texts.length, clock: Date.now() });
      const fields = packFields(stamp, contact);
      const headers = {
        ...headersOf(stamp, mac(secret, ...fields)),
        [packHeaders.contact]: contact,
        [packHeaders.signature]: key.sign(...fields),
        authorization: `Bearer ${token}`,
        "content-encoding": "br",
      };
      const reply = await realNetwork
        .request({ url: new URL(url + packRoute), method: "POST", headers, body })
        .catch(() => undefined);
      const bytes = reply && (await collect(reply.body, 1e6).catch(() => undefined));
      if (
        bytes &&
        reply.status === 200 &&
        countOf(signedReceipt.read(public_key, bytes, "The receipt").settled) === files.length
      )
        return refusals;
      if (refusals > 200) throw new Error(`${spoke} was never served: ${bytes}`);
      await setTimeout(
        Number(reply?.headers["retry-after"] ?? 1) * 1000 + Math.random() * 250 * 2 ** Math.min(refusals + 1, 7),
      );
    }
  };
}

/** Registers this many spokes, and returns their join codes. */
export async function enrolFleet(site: Site, hubDir: string, count: number): Promise<string[]> {
  const list = putFile(
    site.path("fleet.csv"),
    ["id", ...Array.from({ length: count }, (_, at) => `ship-${at}`)].join("\n"),
  );
  const { spokes } = await hubwardJson<{ spokes: { join: string }[] }>(hubDir, ["spokes", "add", "--from", list]);
  return spokes.map(({ join }) => join);
}
