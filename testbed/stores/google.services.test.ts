import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { cleanEnvironment } from "../harness/processes.js";
import { Site } from "../harness/site.js";
import { type GoogleServer, startGoogleMock } from "../services/google.js";
import { findProgram } from "../services/programs.js";
import { bucketContract } from "./bucket-contract.js";
import { contract } from "./contract.js";

const servers = new Site();
let google: GoogleServer;
beforeAll(async () => {
  google = await startGoogleMock(servers);
});
afterAll(() => servers.close());

contract(async () => google.environment());
bucketContract(() => google.environment());

test("the mock takes Google's form of signature as curl makes it, and only with the right secret", async () => {
  const curl = findProgram({ name: "curl", debian: "curl", conda: "curl" });
  const answerTo = async (secret) => {
    const args = ["-s", "--aws-sigv4", "goog:goog:auto:storage", "--user", `${google.keys.id}:${secret}`];
    const url = `${google.endpoint}/fleet?list-type=2&prefix=none`;
    return (await promisify(execFile)(curl, [...args, url], { env: cleanEnvironment() })).stdout;
  };
  expect(await answerTo(google.keys.secret)).toContain("ListBucketResult");
  expect(await answerTo("wrong")).toContain("SignatureDoesNotMatch");
});

test("spoken to as if it were S3, it overwrites, and `doctor` says so", async () => {
  const env = { ...google.environment(), HUBWARD_STORAGE_URL: "s3://fleet/plain" };
  const { store } = (await startHub(testSite(), { system: { env } })).node;
  expect(await store.service.doctor()).toMatchObject([{ ok: false, message: expect.stringContaining("overwritten") }]);
});
