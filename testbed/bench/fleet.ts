import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import zlib from "node:zlib";
import { mac, SigningKey, sha256 } from "../../protocol/crypto.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { chainHash, chainStart, signHead } from "../../protocol/ledger.js";
import { type OutgoingMember, writePack } from "../../protocol/pack.js";
import { countOf } from "../../protocol/ranges.js";
import { signedReceipt } from "../../protocol/receipt.js";
import { headersOf, packFields, packHeaders, packRoute } from "../../protocol/request.js";
import { collect } from "../../src/http/body.js";
import { realNetwork } from "../../src/system/network.js";
import { hubwardJson, residentBytes } from "../harness/processes.js";
import { putFile } from "../harness/site.js";
import { treePeak } from "./support/process-tree.js";
import { megabytes, type Suite, seconds, secondsOf } from "./support/suite.js";
import { minuteFiles } from "./support/workloads.js";

const [spokeCount, filesEach] = [1000, 100];

// A thread of its own, so that the load's work is not counted as the hub's delay.
const healthProbe = `
  const { parentPort, workerData } = require("node:worker_threads");
  (async () => {
    await fetch(workerData);
    for (let worst = 0; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
      const start = performance.now();
      await (await fetch(workerData)).text();
      parentPort.postMessage((worst = Math.max(worst, performance.now() - start)));
    }
  })();`;

type Files = { path: string; bytes: Uint8Array; sha256: string }[];

/** A thousand daemons do not fit on one small machine, so each spoke is its protocol alone, with its pack made ahead. */
async function returningSpoke(join: string, files: Files): Promise<() => Promise<number>> {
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

export const suite: Suite = {
  async storm(site) {
    const hub = await site.initHub();
    const { url, child } = await site.serve(hub.dir, { HUBWARD_LOG_LEVEL: "warn" });
    const list = putFile(
      site.path("fleet.csv"),
      ["id", ...Array.from({ length: spokeCount }, (_, index) => `ship-${index}`)].join("\n"),
    );
    const { spokes } = await hubwardJson<{ spokes: { join: string }[] }>(hub.dir, ["spokes", "add", "--from", list]);
    const files = [...minuteFiles(filesEach)].map((file) => ({ ...file, sha256: sha256(file.bytes) }));
    const deliveries: (() => Promise<number>)[] = [];
    for (const { join } of spokes) deliveries.push(await returningSpoke(join, files));

    let worstMs = 0;
    const probe = new Worker(healthProbe, { eval: true, workerData: `${url}/health` }).on("message", (ms: number) => {
      worstMs = ms;
    });
    await setTimeout(1000);
    const withChildren = treePeak(child.pid);
    let refusals: number[] = [];
    const taken = await secondsOf(async () => {
      refusals = await Promise.all(deliveries.map((deliver) => deliver()));
    });
    await probe.terminate();
    const [own, all] = [residentBytes(child.pid, "VmHWM"), withChildren()];
    const status = await hubwardJson<{ spokes: { held: number }[] }>(hub.dir, ["status"]);
    const held = status.spokes.reduce((sum, spoke) => sum + spoke.held, 0);
    const retries = refusals.reduce((sum, count) => sum + count);
    return [
      {
        work: "1,000 spokes at once, 100 minute files each",
        ours: `${held} held after ${seconds(taken)}, ${retries} retries`,
        target: "all arrive",
        met: held === spokeCount * filesEach,
      },
      { work: "  slowest /health", ours: `${Math.round(worstMs)} ms`, target: "250 ms", met: worstMs <= 250 },
      {
        work: "  hub's peak, with its SQL worker",
        ours: `${megabytes(all)} (daemon ${megabytes(own)})`,
        target: "500 MB",
        met: all <= 500e6,
      },
    ];
  },
};
