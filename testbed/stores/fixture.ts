import type http from "node:http";
import { Bucket } from "../../hub/store/bucket/bucket.js";
import { Secrets } from "../../src/platform/settings/secrets.js";
import { realSystem, type System } from "../../src/platform/system/system.js";
import { testSite } from "../harness/fixture.js";
import type { Site } from "../harness/site.js";
import { Front } from "./front.js";

/** The same settings, with the service behind a proxy. */
export async function behindFront(
  given: NodeJS.ProcessEnv,
): Promise<{ site: Site; front: Front; env: NodeJS.ProcessEnv }> {
  const site = testSite();
  const front = await Front.of(site, given.HUBWARD_STORAGE_ENDPOINT ?? "");
  return { site, front, env: { ...given, HUBWARD_STORAGE_ENDPOINT: front.endpoint } };
}

export function openBucket(site: Site, env: NodeJS.ProcessEnv, own?: Partial<System>): Promise<Bucket> {
  const system = { ...realSystem, env, ...own };
  const place = { url: env.HUBWARD_STORAGE_URL ?? "", endpoint: env.HUBWARD_STORAGE_ENDPOINT, region: "us-east-1" };
  return Bucket.open({ system, secrets: new Secrets(site.root, system) }, place);
}

export const isGet = ({ method }: http.IncomingMessage): boolean => method === "GET";

/** The request that makes an artifact's object exist, and not one that sends a part of it. */
export const isLastWrite = ({ method = "", url = "" }: http.IncomingMessage): boolean =>
  ["PUT", "POST"].includes(method) && url.includes("/data") && !/[?&](uploads|partNumber|blockid)\b/.test(url);
