import fs from "node:fs";
import { text } from "node:stream/consumers";
import { Fault, messageOf, parseJsonOr, parseOr } from "../../protocol/fault.js";
import { faultBody } from "../../protocol/fault-body.js";
import { Cli } from "../../src/cli/cli.js";
import { httpUrl } from "../../src/platform/settings/node.js";
import { realNetwork } from "../../src/platform/system/network.js";

export interface Reply {
  headers: Record<string, unknown>;
  body: AsyncIterable<Buffer>;
}

/** Makes one request, a POST if it has a body, and ends it when `use` returns. An error reply is thrown. */
export type HubLine = <T>(
  request: { route: string; body?: object; signal: AbortSignal },
  use: (reply: Reply) => Promise<T>,
) => Promise<T>;

const usage = (message: string): Fault =>
  new Fault("usage", "bad_usage", message, "Give --url, and a read token in HUBWARD_TOKEN.");

function overNetwork(url: string, headers: Record<string, string>, ca?: string): HubLine {
  const base = parseOr(httpUrl, url, (problem) => usage(`--url: ${problem}`)).replace(/\/+$/, "");
  const unreachable = (why: string): Fault =>
    new Fault("unavailable", "unreachable", `The hub at ${new URL(base).host} ${why}.`, "Check that it is running.");
  return async ({ route, body, signal }, use) => {
    const done = new AbortController();
    try {
      const request = {
        ...{ method: body ? ("POST" as const) : ("GET" as const), url: new URL(base + route), ca },
        headers: { ...headers, "content-type": "application/json" },
        body: body && Buffer.from(JSON.stringify(body)),
        signal: AbortSignal.any([signal, done.signal]),
      };
      const reply = await realNetwork.request(request).catch((error: unknown) => {
        throw unreachable(`cannot be reached: ${messageOf(error)}`);
      });
      if (reply.status < 300) return await use(reply);
      throw Fault.fromJSON(
        parseJsonOr(faultBody, await text(reply.body), () => unreachable(`gave HTTP ${reply.status}`)),
      );
    } finally {
      done.abort();
    }
  };
}

/** It lets go of the node between calls, so that an open assistant does not keep a daemon from starting. */
function inDirectory(dir: string, headers: Record<string, string>): HubLine {
  return async ({ route, body, signal }, use) => {
    const cli = new Cli(dir, true);
    const stop = (): void => void cli.disconnect();
    signal.addEventListener("abort", stop);
    try {
      const response = await cli.stream(body ? "POST" : "GET", route, body, headers);
      return await use({ headers: response.headers, body: response });
    } finally {
      signal.removeEventListener("abort", stop);
      await cli.disconnect();
    }
  };
}

export function hubLine(cli: Cli, { url, token, ca }: { url?: string; token?: string; ca?: string }): HubLine {
  const headers: Record<string, string> =
    token === undefined ? {} : { authorization: `Bearer ${token}`, "hubward-use-token": "true" };
  if (url === undefined) return inDirectory(cli.dir, headers);
  if (!token) throw usage("--url needs a token.");
  return overNetwork(url, headers, ca && fs.readFileSync(ca, "utf8"));
}
