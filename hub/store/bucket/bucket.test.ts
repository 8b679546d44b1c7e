import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { Secrets } from "../../../src/platform/settings/secrets.js";
import { realSystem } from "../../../src/platform/system/system.js";
import { bucketUrl } from "./address.js";
import { Bucket } from "./bucket.js";

const env = {
  HUBWARD_SECRET_S3_ACCESS_KEY_ID: "id",
  HUBWARD_SECRET_S3_SECRET_ACCESS_KEY: "secret",
  HUBWARD_SECRET_AZURE_STORAGE_KEY: "a2V5",
};

test.for([
  ["s3://fleet/hub", undefined, "https://fleet.s3.eu-west-1.amazonaws.com/hub/a%20b", "AWS4"],
  ["s3://my.fleet", undefined, "https://s3.eu-west-1.amazonaws.com/my.fleet/a%20b", "AWS4"],
  ["s3://fleet", "https://store.invalid:9000/s3/", "https://store.invalid:9000/s3/fleet/a%20b", "AWS4"],
  ["s3://fleet", "https://storage.googleapis.com", "https://storage.googleapis.com/fleet/a%20b", "GOOG4"],
  ["gs://my_fleet/hub", undefined, "https://storage.googleapis.com/my_fleet/hub/a%20b", "GOOG4"],
  ["azure://plant/fleet/hub/", undefined, "https://plant.blob.core.windows.net/fleet/hub/a%20b", "SharedKey"],
])("%s with the endpoint %s is written at %s, signed as %s", async ([url, endpoint, expected, signature]) => {
  const sent = [];
  // Nothing leaves the process.
  async function request({ url, headers }) {
    const named = new Headers(headers);
    sent.push([url.origin + url.pathname, named.get("authorization").split(/[- ]/)[0], named.get("content-md5")]);
    return { status: signature === "SharedKey" ? 201 : 200, headers: { etag: '"1"' }, body: Readable.from([]) };
  }
  const system = { ...realSystem, env, network: { request } };
  const place = { url: bucketUrl.parse(url), endpoint, region: "eu-west-1" };
  const bucket = await Bucket.open({ system, secrets: new Secrets("/nowhere", system) }, place);
  await bucket.create("a b", { bytes: Buffer.from("abc") });
  expect(sent).toEqual([[expected, signature, "kAFQmDzST7DWlj99KOF/cg=="]]);
});

test.for(["azure://fleet", "gs://", "s3://Fleet", "s3://fleet/../other", "https://fleet"])("%s is no bucket", (url) => {
  expect(bucketUrl.safeParse(url).error?.message).toContain("azure://ACCOUNT/CONTAINER");
});
