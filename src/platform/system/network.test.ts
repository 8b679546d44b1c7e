import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { buffer, text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { testSite } from "../../../testbed/harness/fixture.js";
import { realNetwork } from "./network.js";

afterEach(() => vi.unstubAllEnvs());

async function post(url, more = {}) {
  const response = await realNetwork.request({ url: new URL(url), method: "POST", headers: {}, ...more });
  return text(response.body);
}

function useProxy(variable, url) {
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  for (const name of [variable, variable.toLowerCase()]) vi.stubEnv(name, url);
}

test("a daemon and its children give each address of a name longer than a satellite's round trip", () => {
  const serve = new URL("../../../dist/src/platform/children/serve.js", import.meta.url);
  const script = `await import("${serve}"); console.log(net.getDefaultAutoSelectFamilyAttemptTimeout())`;
  const inChild = execFileSync(process.execPath, ["--input-type=module", "-e", `import net from "net"; ${script}`]);
  expect([net.getDefaultAutoSelectFamilyAttemptTimeout(), Number(inChild)]).toEqual([5000, 5000]);
});

test("requests share a connection, and each is charged its own bytes", async () => {
  const site = testSite();
  const link = await site.link(await site.http(async (request, response) => response.end(await buffer(request))));
  const charged = [0, 0];
  await post(link.url, { body: Buffer.alloc(50_000), onBytes: (count) => (charged[0] += count) });
  await post(link.url, { body: Buffer.alloc(10), onBytes: (count) => (charged[1] += count) });
  expect(link.connections).toBe(1);
  expect(charged[1]).toBeLessThan(600);
  expect((charged[0] + charged[1]) / link.bytes).toBeCloseTo(1.07, 1);
});

test("a body may reuse its buffer, even while the server does not read", async () => {
  const url = await testSite().http(async (request, response) => {
    await setTimeout(100);
    response.end(
      createHash("sha256")
        .update(await buffer(request))
        .digest("hex"),
    );
  });
  const [hash, block] = [createHash("sha256"), Buffer.alloc(40_000)];
  async function* body() {
    for (let index = 0; index < 600; index++) {
      const chunk = block.subarray(0, randomBytes(index % 3 ? 5000 : 40_000).copy(block));
      hash.update(chunk);
      yield chunk;
    }
  }
  expect(await post(url, { body: body() })).toBe(hash.digest("hex"));
});

test("credentials in a URL are sent, and an abort gives its own reason", async () => {
  const url = await testSite().http(
    (request, response) => request.url === "/" && response.end(request.headers.authorization),
  );
  expect(await post(url.replace("//", "//ann:p%40ss@"))).toBe(`Basic ${btoa("ann:p@ss")}`);
  await expect(post(`${url}/silent`, { signal: AbortSignal.timeout(30) })).rejects.toThrow(/timeout/);
});

test("plain HTTP goes through a proxy as a plain request, and a refused CONNECT is named", async () => {
  const proxy = http.createServer().on("connect", (_, client) => client.end("HTTP/1.1 403 Forbidden\r\n\r\n"));
  const url = await testSite().http((request, response) => {
    response
      .writeHead(request.headers["proxy-authorization"] ? 200 : 407)
      .end(`${request.url} ${request.headers.host}`);
  }, proxy);
  const { host } = new URL(url);
  useProxy("HTTP_PROXY", url.replace("//", "//ann:secret@"));
  expect(await post(`${url}/pack?2`)).toBe(`${url}/pack?2 ${host}`);
  useProxy("HTTP_PROXY", url);
  await expect(post(url)).rejects.toMatchObject({ code: "proxy_refused", remedy: expect.stringMatching(/HTTP_PROXY/) });
  useProxy("HTTPS_PROXY", url);
  await expect(post(`https://${host}`)).rejects.toMatchObject({
    code: "proxy_refused",
    message: `The proxy ${host} answered 403 to CONNECT ${host}.`,
  });
});

test("a new connection resumes the last TLS session", async (context) => {
  const site = testSite();
  const command =
    "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=hub -addext subjectAltName=IP:127.0.0.1";
  try {
    execFileSync("openssl", command.split(" "), { cwd: site.root, stdio: "ignore" });
  } catch {
    context.skip();
  }
  const [key, cert] = ["key", "cert"].map((name) => fs.readFileSync(site.path(name), "utf8"));
  const answer = (request, response) =>
    response.setHeader("connection", "close").end(`${request.socket.isSessionReused()}`);
  const url = (await site.http(answer, https.createServer({ key, cert }))).replace("http", "https");
  const answers = [];
  for (let count = 0; count < 3; count++) answers.push(await post(url, { ca: cert }));
  expect(answers).toEqual(["false", "true", "true"]);
});
