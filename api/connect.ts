import { buffer } from "node:stream/consumers";
import { Fault, messageOf, parseOr } from "../protocol/fault.js";
import { httpUrl } from "../src/platform/settings/node.js";
import { realNetwork } from "../src/platform/system/network.js";
import { call, nodeCalls, notHubward, type Send } from "./calls.js";
import type { Client, ConnectOptions } from "./types.js";

/** JSON has no bigint, and would turn NaN and the infinities into null. */
function refuseLossy(_key: string, value: unknown): unknown {
  if (typeof value !== "bigint" && (typeof value !== "number" || Number.isFinite(value))) return value;
  throw new Fault("usage", "bad_usage", `A parameter cannot be ${value}.`, "Pass it as text, and cast it: $1::BIGINT.");
}

export function clientOf({ url, token, ca }: ConnectOptions): Client {
  const refuse = (problem: string): Fault =>
    new Fault("usage", "bad_usage", `url: ${problem}`, "Call connect({ url, token }).");
  const base = parseOr(httpUrl, url, refuse).replace(/\/+$/, "");

  const send: Send = async ({ route, headers, ...request }) => {
    try {
      const all = { ...headers, ...(token && { authorization: `Bearer ${token}` }) };
      const reply = await realNetwork.request({ ...request, url: new URL(base + route), headers: all, ca });
      return { status: reply.status, headers: reply.headers, body: await buffer(reply.body) };
    } catch (cause) {
      request.signal?.throwIfAborted();
      const message = `No whole answer came from ${new URL(base).host}: ${messageOf(cause)}.`;
      const remedy = "Check that the node is running. A query that fails part of the way also ends like this.";
      throw new Fault("unavailable", "unreachable", message, remedy, { cause });
    }
  };

  return {
    ...nodeCalls(send),
    async query(sql, { params, requireComplete, through, signal } = {}) {
      const body = Buffer.from(
        JSON.stringify({ sql, params, require_complete: requireComplete, through }, refuseLossy),
      );
      const headers = { "content-type": "application/json" };
      const reply = await call(send, { method: "POST", route: "/api/v1/query/arrow", headers, body, signal });
      const completeness = reply.headers["hubward-completeness"];
      if (typeof completeness !== "string") throw notHubward(reply.status);
      return { table: (await import("apache-arrow")).tableFromIPC(reply.body), completeness: JSON.parse(completeness) };
    },
  };
}
