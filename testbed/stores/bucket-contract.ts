import type http from "node:http";
import { expect, test } from "vitest";
import { recordTables } from "../../hub/records/schema.js";
import type { Bucket } from "../../hub/store/bucket/bucket.js";
import { sha256 } from "../../protocol/crypto.js";
import { countOf } from "../../protocol/ranges.js";
import { type Network, realNetwork } from "../../src/platform/system/network.js";
import { noise } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { putFile } from "../harness/site.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { behindFront, isGet, isLastWrite, openBucket } from "./fixture.js";
import { ok, refusal, type Trouble } from "./front.js";

const unavailable = { code: "storage_unavailable" };
const inParts = (16 << 20) + 1000;
const prolog = '<?xml version="1.0" encoding="UTF-8"?>\n';
const slowDown: Trouble = () => refusal(503, "SlowDown");

async function pagesOf(bucket: Bucket, folder: string, size?: number): Promise<string[][]> {
  const pages: string[][] = [];
  for await (const page of bucket.list(folder, size)) pages.push(page.map(({ location }) => location));
  return pages;
}

/** What every provider of buckets must do, also when its service misbehaves. */
export function bucketContract(environment: () => NodeJS.ProcessEnv): void {
  async function open(): Promise<Awaited<ReturnType<typeof behindFront>> & { bucket: Bucket }> {
    const place = await behindFront(environment());
    return { ...place, bucket: await openBucket(place.site, place.env) };
  }

  test.for([0, 10, inParts])("an object of %i bytes is never overwritten", async (size) => {
    const { site, bucket } = await open();
    const bytes = noise(size);
    expect(await bucket.create("a", { file: putFile(site.path("first"), bytes) })).toMatchObject({ created: true });
    const file = putFile(site.path("second"), Buffer.alloc(size + 1));
    expect(await bucket.create("a", { file })).toMatchObject({ created: false });
    expect(await bucket.download("a")).toMatchObject({ sha256: sha256(bytes), size });
  });

  test("names that a service could confuse or refuse stay apart", async () => {
    const { bucket } = await open();
    const names = ["c", "c.", "d /e", "f+g", "f g", "f%20g", "<&'(*)!>", "\uffff", "é".repeat(1100)];
    for (const name of names) await bucket.create(name, { bytes: Buffer.from(name) });
    expect(await Promise.all(names.map((name) => bucket.text(name)))).toEqual(names);
    await bucket.remove([...names, "never"]);
    expect((await pagesOf(bucket, "")).flat()).toEqual([]);
  });

  test("a listing goes on past a page", async () => {
    const { bucket } = await open();
    for (const name of "abcde") await bucket.create(`x/${name}`, { bytes: Buffer.from(name) });
    expect(await pagesOf(bucket, "x/", 2)).toEqual([["x/a", "x/b"], ["x/c", "x/d"], ["x/e"]]);
  });

  test("a missing bucket, wrong keys or an empty 200 do not pass for a missing or empty object", async () => {
    const { site, env, front, bucket } = await open();
    await bucket.create("a", { bytes: Buffer.from("kept") });
    expect([await bucket.get("b"), await bucket.get("a", { start: 5, end: 9 })]).toEqual([undefined, undefined]);
    const keys = { HUBWARD_SECRET_S3_SECRET_ACCESS_KEY: "d3Jvbmc=", HUBWARD_SECRET_AZURE_STORAGE_KEY: "d3Jvbmc=" };
    for (const wrong of [keys, { HUBWARD_STORAGE_URL: env.HUBWARD_STORAGE_URL?.replace("fleet", "felet") }]) {
      const refused = (await openBucket(site, { ...env, ...wrong })).get("a");
      await expect(refused).rejects.toMatchObject({ ...unavailable, remedy: expect.stringContaining("settings") });
    }
    front.set(isGet, () => ok());
    await Promise.all(
      [bucket.get("a"), pagesOf(bucket, "")].map((work) => expect(work).rejects.toMatchObject(unavailable)),
    );
  });

  test("a write gets through an empty 200, SlowDown and a lost reply", async () => {
    const { site, front, bucket } = await open();
    const lost: Trouble = async (_, pass) => ({ ...(await pass()), cutAt: -1 });
    for (const bytes of [noise(10), noise(inParts)]) {
      const file = putFile(site.path("file"), bytes);
      for (const [at, trouble] of [() => ok(), () => ok(`${prolog}  `), slowDown, lost].entries()) {
        front.set(isLastWrite, trouble, 1);
        await bucket.create(`data/${bytes.length}-${at}`, { file });
        expect(front.troubled).toBe(1);
        expect(await bucket.download(`data/${bytes.length}-${at}`)).toMatchObject({ sha256: sha256(bytes) });
      }
    }
  });

  test("a read that is cut goes on where it stopped, and never joins two versions", async () => {
    const { site, front, bucket } = await open();
    const bytes = noise(100_000);
    await bucket.create("a", { bytes });
    front.set(isGet, async (_, pass) => ({ ...(await pass()), cutAt: 15_000 }), 5);
    expect(await bucket.download("a", site.path("copy"))).toMatchObject({ sha256: sha256(bytes) });
    front.set(isGet, async (_, pass) => ({ ...(await pass()), cutAt: 100 }), 1);
    expect(await pagesOf(bucket, "")).toEqual([["a"]]);
    const replaced: Trouble = async (_, pass) => {
      const answer = await pass();
      await bucket.remove(["a"]);
      await bucket.create("a", { bytes: Buffer.alloc(bytes.length) });
      return { ...answer, cutAt: 15_000 };
    };
    front.set(isGet, replaced, 1);
    await expect(bucket.download("a")).rejects.toMatchObject(unavailable);
  });

  const isLaterPiece = ({ method, url = "" }: http.IncomingMessage): boolean =>
    method === "PUT" && /\/staging\/.*\/[1-9]\d*-/.test(decodeURIComponent(url));
  test.for([
    ["an empty 200 to the last write", inParts, isLastWrite, () => ok()],
    ["SlowDown on the last write", 1e6, isLastWrite, slowDown],
    ["SlowDown on a piece", 9e6, isLaterPiece, slowDown],
  ] as const)("%s gives no receipt, and what had arrived is not sent again", async ([, size, applies, trouble]) => {
    const { site, env, front, bucket } = await open();
    const hub = await startHub(site, { system: { env } });
    const clock = new SkippingClock();
    let refused: { staged: number; artifacts: unknown } | undefined;
    const request: Network["request"] = async (outgoing) => {
      const reply = await realNetwork.request(outgoing);
      if (reply.status !== 503 || refused) return reply;
      const staged = countOf(Object.values(await hub.node.store.staging.list("ship")).flat());
      refused = { staged, artifacts: await recordTables(hub.node.db).selectFrom("artifacts").selectAll().execute() };
      front.clear();
      // Spares the wait that the hub asks for.
      setTimeout(() => clock.skip(10_000), 300);
      return reply;
    };
    const spoke = await startSpoke(site, hub, "ship", { system: { clock, network: { ...realNetwork, request } } });
    const bytes = noise(size);
    spoke.put("large", bytes);
    front.set(applies, trouble);
    const { sent, bytes_sent } = await spoke.sync();
    expect(refused).toEqual({ staged: size, artifacts: [] });
    expect([sent, bytes_sent <= size]).toEqual([1, true]);
    expect(await bucket.download("data/ship/large")).toMatchObject({ sha256: sha256(bytes) });
    expect([await hub.node.store.staging.list("ship"), (await pagesOf(bucket, "staging/")).flat()]).toEqual([{}, []]);
  });
}
