import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub, startSpoke } from "../harness/nodes.js";
import { hubwardJson } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { SkippingClock } from "../harness/skipping-clock.js";
import { type S3Server, startS3 } from "../services/s3.js";
import { bucketContract } from "./bucket-contract.js";
import { behindFront, isGet, isLastWrite, openBucket } from "./fixture.js";
import { ok, refusal } from "./front.js";

const servers = new Site();
let s3: S3Server;
beforeAll(async () => {
  s3 = await startS3(servers);
});
afterAll(() => servers.close());

bucketContract(() => s3.environment());

const bytes = Buffer.from("x");

/** Settings with no keys, and an SDK that can find nothing on this machine but what `variables` name. */
function keyless(site, variables = {}) {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
  const own = { AWS_CONFIG_FILE: site.path("none"), AWS_SHARED_CREDENTIALS_FILE: site.path("none"), ...variables };
  for (const [name, value] of Object.entries({ ...own, AWS_EC2_METADATA_DISABLED: "true" })) vi.stubEnv(name, value);
  const { HUBWARD_STORAGE_URL, HUBWARD_STORAGE_ENDPOINT } = s3.environment();
  return { HUBWARD_STORAGE_URL, HUBWARD_STORAGE_ENDPOINT };
}

test("with no keys it takes a role's credentials, and renews them as they expire", async () => {
  const site = testSite();
  let role = { SecretAccessKey: "old", Expiration: new Date(Date.now() + 60_000) };
  const url = await site.http((_, response) => {
    response.end(JSON.stringify({ AccessKeyId: s3.keys.id, Token: "", ...role }));
  });
  const bucket = await openBucket(site, keyless(site, { AWS_CONTAINER_CREDENTIALS_FULL_URI: url }));
  await expect(bucket.create("a", { bytes })).rejects.toThrow("SignatureDoesNotMatch");
  role = { SecretAccessKey: s3.keys.secret, Expiration: new Date(Date.now() + 3_600_000) };
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 120_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  expect(await bucket.create("a", { bytes })).toMatchObject({ created: true });
});

test("with neither keys nor a role, or half a pair of keys, it names the secret", async () => {
  const site = testSite();
  const env = keyless(site);
  await expect(openBucket(site, env)).rejects.toMatchObject({ code: "missing_secret" });
  await expect(openBucket(site, { ...env, AWS_ACCESS_KEY_ID: "id" })).rejects.toThrow("s3_secret_access_key");
});

test("keys are rotated without a restart", async () => {
  const [clock, env] = [new SkippingClock(), { ...s3.environment(), HUBWARD_SECRET_S3_SECRET_ACCESS_KEY: "old" }];
  const bucket = await openBucket(testSite(), env, { clock });
  await expect(bucket.create("a", { bytes })).rejects.toThrow("SignatureDoesNotMatch");
  env.HUBWARD_SECRET_S3_SECRET_ACCESS_KEY = s3.keys.secret;
  clock.skip(11_000);
  expect(await bucket.create("a", { bytes })).toMatchObject({ created: true });
});

test("a conflict with another writer, or an error inside a 200, is tried again", async () => {
  const { site, env, front } = await behindFront(s3.environment());
  const bucket = await openBucket(site, env);
  const troubles = [refusal(409, "ConditionalRequestConflict"), ok("<Error><Code>InternalError</Code></Error>")];
  front.set(isLastWrite, () => troubles.pop(), 2);
  expect(await bucket.create("data/a", { bytes })).toMatchObject({ created: true });
  expect([troubles, await bucket.text("data/a")]).toEqual([[], "x"]);
});

test("a service with no DeleteObjects is asked for each object", async () => {
  const { site, env, front } = await behindFront(s3.environment());
  const bucket = await openBucket(site, env);
  for (const name of "ab") await bucket.create(name, { bytes });
  front.set(
    ({ url }) => url.includes("?delete"),
    () => refusal(501, "NotImplemented"),
  );
  await bucket.remove(["a", "b"]);
  expect([front.troubled, await bucket.get("a"), await bucket.get("b")]).toEqual([1, undefined, undefined]);
});

test("with s3:ListBucket for its prefix alone, a missing object is told from one that it may not read", async () => {
  const { site, env, front } = await behindFront(s3.environment());
  const bucket = await openBucket(site, env);
  await bucket.create("ab", { bytes });
  front.set(
    ({ url }) => !url.includes("list-type"),
    () => refusal(403, "AccessDenied"),
  );
  expect(await bucket.get("a")).toBeUndefined();
  await expect(bucket.get("ab")).rejects.toThrow("AccessDenied");
});

test("without s3:ListBucket a hub moves in, is ready and receives, and `doctor` names what it lacks", async () => {
  const { site, env, front } = await behindFront(s3.environment());
  // As Amazon does: it will not say that an object is missing.
  front.set(isGet, async ({ url }, pass) => {
    const answer = await pass();
    return answer.status === 404 || url.includes("list-type") ? refusal(403, "AccessDenied") : answer;
  });
  const hub = await startHub(site);
  const spoke = await startSpoke(site, hub, "ship");
  spoke.put("before", "1");
  await spoke.sync();
  await hub.stop();
  expect(await hubwardJson(hub.dir, ["migrate"], { env })).toMatchObject({ files: { sent: 1 } });
  Object.assign(hub.system.env, env);
  const { store } = (await hub.start()).node;
  expect((await fetch(`${hub.url}/ready`)).status).toBe(200);
  spoke.put("after", "2");
  expect(await spoke.sync()).toMatchObject({ sent: 1 });
  expect(await store.staging.sweep(Date.now())).toBe(0);
  expect(await store.service.doctor()).toMatchObject([{ ok: false, remedy: expect.stringContaining("s3:ListBucket") }]);
  expect(await store.read({ location: "data/ship/never", size: 1 })).toBeUndefined();

  front.set(isGet, () => refusal(403, "AccessDenied"));
  await expect(store.read({ location: "data/ship/after", size: 1 })).rejects.toThrow("AccessDenied");
});
