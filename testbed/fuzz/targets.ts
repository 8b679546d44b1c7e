import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pack } from "msgpackr";
import { z } from "zod";
import { header, wholeNumber } from "../../hub/receive/gate.js";
import { newBundleId } from "../../protocol/bundle/layout.js";
import { signedManifest } from "../../protocol/bundle/manifest.js";
import { SigningKey, sha256 } from "../../protocol/crypto.js";
import { parseJsonOr } from "../../protocol/fault.js";
import type { LedgerSegment } from "../../protocol/ledger.js";
import { chainHash, chainStart, encodeSegment, readSegment, signHead } from "../../protocol/ledger.js";
import type { OutgoingMember } from "../../protocol/pack.js";
import { readPack, writePack } from "../../protocol/pack.js";
import { signedReceipt } from "../../protocol/receipt.js";
import { contact, headersOf, packHeaders, stampHeaders } from "../../protocol/request.js";
import type { SignedDocument } from "../../protocol/signed.js";
import { decodeSchema, encodeSchema } from "../../protocol/values/sheet.js";
import { decodeValues, encodeValues } from "../../protocol/values/values.js";
import { parseExpression } from "../../src/pipeline/expression/parse.js";
import { badRequest } from "../../src/platform/http/api.js";
import type { ApiContext } from "../../src/platform/http/context.js";
import type { FormatOptions } from "../../src/table/formats/format.js";
import { readLineProtocol } from "../../src/table/formats/line-protocol.js";
import { readMsgpack } from "../../src/table/formats/msgpack.js";
import { readText } from "../../src/table/formats/read.js";
import { batchesOfSparse } from "../../src/table/rows/batches.js";
import { Write } from "../../src/table/rows/write.js";
import { smallWriter } from "../../src/table/writers/small.js";
import { sheetOfRows } from "../values/sheets.js";
import { compactTargets } from "./compact.js";
import type { Target } from "./fuzz.js";
import { pgwireTargets } from "./pgwire.js";
import { telemetryTargets } from "./telemetry.js";

const key = new SigningKey("A".repeat(43));
const chain = { spoke: "ship", hub: "shore", epoch: "0123456789abcdef" };
const artifact = { path: "plant/pumps/a.parquet", sha256: sha256("hello"), size: 5 };
const stamp = { ...chain, nonce: "00ff", timestamp: 1 };
const greeting = {
  key: key.publicKey,
  epoch: chain.epoch,
  head: 3,
  clock: 1,
  heard: { deploy: "" },
  vitals: { version: "1" },
};

const entries = [
  { kind: "artifact", at: 1, ...artifact },
  { kind: "loss", at: 2, of: 1, ...artifact, reason: "gone" },
  { kind: "checkpoint", at: 3, pruned: [[1, 2]] },
  {
    kind: "run",
    at: 4,
    run: { id: "r", pipeline: "p", digest: "d", status: "failed", started_at: 0, steps: [], sources: [] },
  },
].map((entry) => JSON.stringify(entry));

function segmentOf(texts: string[]): LedgerSegment {
  const head = texts.reduce((hash, text, at) => chainHash(hash, at + 1, text), chainStart(chain));
  return {
    ...chain,
    first: 1,
    previous: chainStart(chain),
    signature: signHead(key, chain, texts.length, head),
    texts,
  };
}

/** Changed bytes must never verify. */
function signed<T>(document: SignedDocument<T>, value: object): Target {
  const sample = document.write(key, value as T);
  return {
    sample,
    items: 1,
    read(bytes) {
      document.peek(bytes, "it");
      if (document.isSignedBy(key.publicKey, bytes) && !bytes.equals(sample))
        throw new Error("An altered document verified.");
      return 1;
    },
  };
}

function written(sample: Buffer | string, items: number, reader: (bytes: Buffer, write: Write) => void): Target {
  return {
    sample: Buffer.from(sample),
    items,
    read(bytes) {
      const write = new Write("db", { max_tables: 20, max_columns: 30 }, 0);
      reader(bytes, write);
      const batches = write.finish().flatMap((rows) => [...batchesOfSparse([rows])]);
      return batches.reduce((rows, batch) => rows + batch.numRows, 0);
    },
  };
}

/** A text format's sample of two rows. */
function streamed(format: string, sample: string, options: FormatOptions = {}): Target {
  return {
    sample: Buffer.from(sample),
    items: 2,
    async read(bytes) {
      let found = 0;
      for await (const { rows } of readText([bytes], format, options, { offset: 0, line: 0 }, () => true))
        found += rows?.batch.numRows ?? 0;
      return found;
    },
  };
}

/** A recipe's schema, a line break, and its values. */
function recipe(): Target {
  const types = { time: "timestamp", k: "text", v: "double", n: "decimal(38,0)" };
  const rows = Array.from({ length: 48 }, (_, at) => [
    1.7e15 + (at >> 1) * 1e6,
    `pump ${at % 2}`,
    at === 9 ? Number.NaN : at % 2 ? Math.sqrt(at) : (at * at) / 100,
    at % 5 ? BigInt(at) ** 20n : null,
  ]);
  const [first, second] = [sheetOfRows(types, rows.slice(0, 40)), sheetOfRows(types, rows.slice(40))];
  return {
    sample: Buffer.concat([encodeSchema(first.fields), Buffer.from("\n"), encodeValues([first, second])]),
    items: 2,
    read(bytes) {
      const end = bytes.indexOf("\n");
      const sheets = decodeValues(bytes.subarray(end + 1), decodeSchema(bytes.subarray(0, end)), 2, 65_536);
      return sheets.filter((sheet) => smallWriter.write(sheet)).length;
    },
  };
}

export async function targets(): Promise<Record<string, Target>> {
  async function* members(): AsyncGenerator<OutgoingMember> {
    yield { segment: segmentOf(entries) };
    yield { seq: 1, offset: 0, length: 5, body: [Buffer.from("hello")] };
  }
  const file = { size: 1, sha256: artifact.sha256 };
  const bundle = {
    bundle_id: newBundleId(1, Buffer.alloc(10)),
    spoke_id: "ship",
    hub_id: "shore",
    created_at: 1,
    mac: artifact.sha256,
  };
  const sampleHeaders = { ...headersOf(stamp, artifact.sha256), [packHeaders.contact]: JSON.stringify(greeting) };
  return {
    headers: {
      sample: Buffer.from(Object.values(sampleHeaders).join("\n")),
      items: 1,
      read(bytes) {
        const values = bytes.toString("latin1").split("\n");
        const c = {
          req: { header: (name: string) => values[Object.keys(sampleHeaders).indexOf(name)] },
        } as unknown as ApiContext;
        header(c, stampHeaders.timestamp, wholeNumber);
        parseJsonOr(contact, header(c, packHeaders.contact, z.string()), badRequest);
        return 1;
      },
    },
    packs: {
      sample: await buffer(writePack(members())),
      items: 2,
      async read(bytes) {
        let found = 0;
        for await (const { kind, body } of readPack(Readable.from([bytes.subarray(0, 700), bytes.subarray(700)]))) {
          const content = await buffer(body);
          if (kind === "segment") readSegment(content, key.publicKey);
          found++;
        }
        return found;
      },
    },
    // Signed after the change, as by a spoke that means harm.
    entries: {
      sample: Buffer.from(entries.join("\n")),
      items: entries.length,
      read(bytes) {
        const segment = readSegment(encodeSegment(segmentOf(bytes.toString().split("\n"))), key.publicKey);
        return segment.entries.filter(({ entry }) => entry).length;
      },
    },
    bundles: signed(signedManifest, {
      ...{ version: 1, ...bundle, ...greeting, artifacts: 1, bytes: 5 },
      ...{ entries: { name: "entries.jsonl", ...file }, packs: [{ name: "pack-0001.tar", ...file }] },
    }),
    acks: signed(signedReceipt, {
      ...{ ...chain, answers: "00ff", time: 1, scope: [[1, 4]], entries: [[1, 4, artifact.sha256]], settled: [[2, 4]] },
      ...{ conflicts: [{ seq: 1, their_sha256: artifact.sha256 }], refused: [], staged: {} },
    }),
    "line-protocol": written(
      'pumps,site=a\\ b v=1.5,n=2i,u=3u,ok=t,s="x\\"y" 1700000000000000001\n# note\ncpu v=-1e3\n',
      2,
      (bytes, write) => readLineProtocol(bytes, write, {}),
    ),
    msgpack: written(
      pack({ m: "cpu", columns: { time: [1_700_000_000_000, 1_700_000_000_001], v: [1.5, null], s: ["a", "b"] } }),
      2,
      readMsgpack,
    ),
    csv: streamed(
      "csv",
      'Title\n\ntime;value;note\r\n2026-01-01 00:00:00;1,5;"a\n""b"""\r\n2026-01-02 00:00:00;2;\r\n',
    ),
    aligned: streamed("csv", "#YY  MM  wind gust\n#yr  mo   m/s  m/s\n2026 02   7.0     \n\0\x002026 03  12.5 14.0\n", {
      ...{ delimiter: "spaces", comment: "#" },
      ...{ short_rows: true, long_rows: true },
    }),
    toa5: streamed(
      "toa5",
      '"TOA5","a"\n"TIMESTAMP","v"\n"TS","m"\n"",""\n"2026-01-01 00:00:00",1\n"2026-01-01 00:01:00","NAN"\n',
    ),
    nmea: streamed(
      "nmea",
      "$GPGGA,235959.5,4807.038,N,01131.000,W,1,08,0.9,545.4,M,46.9,M,,\n$GPZDA,000000,18,02,2026,,\n",
    ),
    syslog: streamed(
      "syslog",
      '<165>1 2026-02-17T09:00:00Z plc app - ID [a b="c\\]"] high\nFeb 17 09:00:05 plc app[4]: a\n  b\n',
    ),
    ...(await telemetryTargets(written)),
    recipes: recipe(),
    ...pgwireTargets(),
    ...(await compactTargets()),
    expressions: {
      sample: Buffer.from(
        "CASE WHEN a BETWEEN 1 AND 2.5 OR b IN ('x', NULL) THEN -round(c / 3, 1)::text ELSE d || 'y' END LIKE 'z%' AND t > now() - INTERVAL '1 hour'",
      ),
      items: 1,
      read: async (bytes) => ((await parseExpression(bytes.toString())) ? 1 : 0),
    },
  };
}
