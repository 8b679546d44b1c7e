import type { Table } from "apache-arrow";
import type { Row } from "../src/table/formats/format.js";

export interface ConnectOptions {
  /** Such as `https://hub.example.com:8470`. */
  url: string;
  token?: string;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
}

export interface QueryOptions {
  /** Values for `$1`, `$2`, … or for `$name`. */
  params?: Parameter[] | Record<string, Parameter>;
  /** Fail if the tables that it reads have gaps. */
  requireComplete?: boolean;
  /** Also fail unless every spoke has been heard from up to this time, or this long ago, such as `2h`. */
  through?: string | Date;
  signal?: AbortSignal;
}
export type Parameter = string | number | boolean | null;

/** It also has a count for each kind of gap. */
export interface Completeness {
  complete: boolean;
  /** Every spoke that was read has told the hub what it had up to this time. Null if one never has. */
  heard_through: string | null;
  /** What is missing, in sentences. */
  notices: string[];
  [count: string]: unknown;
}

export interface Answer {
  table: Table;
  completeness: Completeness;
}

export interface WriteOptions {
  /** The column that holds each row's time. By default `time` does, and a row without it gets the time of arrival. */
  time?: string;
  /** A write that is repeated with the same key is stored once. */
  idempotencyKey?: string;
}

/** What `hubward status --json` prints. */
export interface Status {
  role: "hub" | "spoke";
  id: string;
  healthy: boolean;
  problems: string[];
  [field: string]: unknown;
}

export interface NodeCalls {
  /** `table` is `database.table`. Once this resolves, the rows are on the node's disk. */
  write(table: string, rows: Row[] | Table, options?: WriteOptions): Promise<void>;
  status(): Promise<Status>;
}

export interface Client extends NodeCalls {
  /** Runs one SELECT on a hub. The whole answer is held in memory. */
  query(sql: string, options?: QueryOptions): Promise<Answer>;
}

export interface SpokeOptions {
  /** The spoke's directory. */
  dir: string;
  /** A join code from `hubward spokes add`. It is used only if `dir` is not a spoke yet. */
  join?: string;
  /** Variables for this spoke, over the program's own, such as `{ HUBWARD_LOG_LEVEL: "warn" }`. */
  env?: Record<string, string>;
}

/** What `hubward sync --json` prints. */
export interface SyncSummary {
  sent: number;
  bytes_sent: number;
  /** Artifacts that could not be delivered. */
  failed: number;
  [field: string]: unknown;
}

export interface Spoke extends NodeCalls {
  /** Sends all that may be sent, now. The spoke also sends by itself while it is open. */
  sync(): Promise<SyncSummary>;
  close(): Promise<void>;
}
