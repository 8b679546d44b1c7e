import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { type DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { initHub } from "../../hub/init.js";
import type { HubNode } from "../../hub/receive/node.js";
import { hubRole } from "../../hub/role.js";
import { sha256 } from "../../protocol/crypto.js";
import { closeNode, openNode, runServices } from "../../src/node/open.js";
import { realSystem, type System } from "../../src/platform/system/system.js";

import type { TestHub } from "./nodes.js";

let writer: Promise<DuckDBConnection> | undefined;

/** DuckDB in this process, apart from the hub's. */
export function duckdb(): Promise<DuckDBConnection> {
  writer ??= DuckDBInstance.create().then(async (instance) => {
    const connection = await instance.connect();
    await connection.run("SET TimeZone = 'UTC'");
    return connection;
  });
  return writer;
}

/** The bytes of a Parquet file that holds what `select` gives. */
export async function parquet(select: string, options = "FORMAT parquet"): Promise<Buffer> {
  const file = path.join(os.tmpdir(), `hubward-${realSystem.random(8).toString("hex")}.parquet`);
  await (await duckdb()).run(`COPY (${select}) TO '${file}' (${options})`);
  return fs.promises.readFile(file).finally(() => fs.promises.rm(file));
}

export interface CallOptions {
  token?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

// biome-ignore lint/suspicious/noExplicitAny: tests look into replies freely
type Json = any;

/** A query's reply, whether it is an answer or an error. */
export async function askHub(hub: TestHub, sql: string, more: object = {}): Promise<Json> {
  return (await hub.fetch("POST", "/api/v1/query", { sql, ...more })).json();
}

/** A hub in this process with no daemon, which is handed files as if they had been received. */
export class SqlHub {
  node!: HubNode;
  /** How far its wall clock is ahead. */
  aheadMs = 0;
  readonly dir = fs.mkdtempSync(path.join(os.tmpdir(), "hubward-"));
  readonly system: System;

  private constructor(system: Partial<System>) {
    this.system = { ...realSystem, clock: { ...realSystem.clock, now: () => Date.now() + this.aheadMs }, ...system };
  }

  static async create(env: Record<string, string> = {}, system: Partial<System> = {}): Promise<SqlHub> {
    const hub = new SqlHub({ env, ...system });
    await initHub(hub.dir, hub.system, { id: "shore" });
    await hub.open();
    return hub;
  }

  async open(): Promise<void> {
    this.node = await openNode(hubRole, this.dir, this.system, true);
  }

  close(): Promise<void> {
    return closeNode(this.node);
  }

  /** Runs the background services for as long as `work` takes. */
  async serve(work: () => Promise<void>): Promise<void> {
    const stop = new AbortController();
    const running = runServices(this.node, stop.signal);
    await work().finally(() => stop.abort());
    await Promise.all(running);
  }

  async remove(): Promise<void> {
    await this.close();
    fs.rmSync(this.dir, { recursive: true });
  }

  /** Each file is its bytes, or the SELECT that fills it. Returns the outcomes. */
  async deliver(spoke: string, files: Record<string, Buffer | string>): Promise<string[]> {
    const arrivals = [];
    for (const [path, source] of Object.entries(files)) {
      const bytes = typeof source === "string" ? await parquet(source) : source;
      arrivals.push({ path, sha256: sha256(bytes), size: bytes.length, content: { bytes } });
    }
    return (await this.node.committer.commit({ spoke, route: "link", arrivals })).map(({ outcome }) => outcome);
  }

  /** Without a token, the call is made as the command line makes it. */
  async request(method: string, route: string, body?: object, options: CallOptions = {}): Promise<Response> {
    const { token, signal } = options;
    const headers = { ...(token && { authorization: `Bearer ${token}` }), ...options.headers };
    return this.node.api.app.request(route, { method, headers, signal, body: JSON.stringify(body) }, { local: !token });
  }

  async call(method: string, route: string, body?: object, options?: CallOptions): Promise<Json> {
    return (await this.request(method, `/api/v1/${route}`, body, options)).json();
  }

  query(sql: string, more: object = {}, options?: CallOptions): Promise<Json> {
    return this.call("POST", "query", { sql, ...more }, options);
  }

  async rows(sql: string, more?: object, options?: CallOptions): Promise<Json[][]> {
    const reply = await this.query(sql, more, options);
    if (!reply.success) throw new Error(`${reply.code}: ${reply.message}`);
    return reply.data;
  }

  async bytes(sql: string, format: string, more: object = {}): Promise<Buffer> {
    const response = await this.request("POST", "/api/v1/query", { sql, format, ...more });
    if (!response.ok) throw new Error(await response.text());
    return Buffer.from(await response.arrayBuffer());
  }
}
