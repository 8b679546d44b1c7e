// The calls that a client and an embedded spoke share, over any way of sending a request.
import type { Table } from "apache-arrow";
import { stringify } from "lossless-json";
import { Fault, parseJsonOr } from "../protocol/fault.js";
import { faultBody } from "../protocol/fault-body.js";
import type { Row } from "../src/table/formats/format.js";
import type { NodeCalls } from "./types.js";

export interface Request {
  method: "GET" | "POST";
  route: string;
  headers?: Record<string, string>;
  body?: Buffer;
  signal?: AbortSignal;
}

export interface Reply {
  status: number;
  headers: Record<string, unknown>;
  body: Buffer;
}

export type Send = (request: Request) => Promise<Reply>;

export function notHubward(status: number): Fault {
  const message = `The server's answer (HTTP ${status}) is not Hubward's.`;
  return new Fault("unavailable", "bad_reply", message, "Check the URL, and any proxy on the way.");
}

/** An error reply is thrown. */
export async function call(send: Send, request: Request): Promise<Reply> {
  const reply = await send(request);
  if (reply.status < 300) return reply;
  throw Fault.fromJSON(parseJsonOr(faultBody, reply.body.toString(), () => notHubward(reply.status)));
}

/** JSON would turn NaN and the infinities into null, and bytes into an object. */
function jsonOf(name: string, value: unknown): string {
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  if (!ArrayBuffer.isView(value) && !(value instanceof Date && Number.isNaN(value.getTime())))
    return stringify(value) ?? "null";
  const message = `The column ${name} holds ${value instanceof Date ? "an invalid Date" : "bytes"}.`;
  throw new Fault("usage", "bad_write", message, "Correct the value. Write bytes in an Arrow table.");
}

const lineOf = (row: Row): string =>
  `{${Object.entries(row).map(([name, value]) => `${JSON.stringify(name)}:${jsonOf(name, value)}`)}}\n`;

async function encode(rows: Row[] | Table): Promise<[format: string, body: Buffer]> {
  if (Array.isArray(rows)) {
    if (rows.every((row) => typeof row === "object" && row !== null))
      return ["ndjson", Buffer.from(rows.map(lineOf).join(""))];
  } else if (rows?.batches) return ["arrow", Buffer.from((await import("apache-arrow")).tableToIPC(rows))];
  throw new Fault("usage", "bad_write", "Rows are a list of objects, or an Arrow table.", "Put one row in a list too.");
}

export function nodeCalls(send: Send): NodeCalls {
  return {
    async write(name, rows, { time, idempotencyKey } = {}) {
      const [, db, table] = /^([^.]+)\.([^.]+)$/.exec(name) ?? [];
      if (!db || !table)
        throw new Fault("usage", "bad_usage", `${name} is not database.table.`, "Write it like plant.pumps.");
      if (Array.isArray(rows) && rows.length === 0) return;
      const [format, body] = await encode(rows);
      const route = `/api/v1/write/${format}?${new URLSearchParams({ db, table, ...(time && { time }) })}`;
      await call(send, {
        method: "POST",
        route,
        body,
        headers: idempotencyKey ? { "idempotency-key": idempotencyKey } : {},
      });
    },
    status: async () => JSON.parse((await call(send, { method: "GET", route: "/api/v1/status" })).body.toString()),
  };
}
