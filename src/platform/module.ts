import type { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { z } from "zod";
import type { RunRecord } from "../../protocol/ledger.js";
import type { Priority } from "../../protocol/names.js";
import type { Vitals } from "../../protocol/notices.js";
import type { Tokens } from "./auth/tokens.js";
import type { Api } from "./http/api.js";
import type { Report } from "./http/progress.js";
import type { NodeSettings } from "./settings/node.js";
import type { Secrets } from "./settings/secrets.js";
import type { RoleName } from "./settings/settings.js";
import type { Migrated, State } from "./state/state.js";
import type { Storage } from "./storage/storage.js";
import type { System } from "./system/system.js";

/** What any node has before its role is opened. */
export interface BaseNode {
  dir: string;
  role: RoleName;
  /** The spoke's or the hub's ID. */
  id: string;
  settings: NodeSettings;
  system: System;
  secrets: Secrets;
  log: Logger;
  db: State;
  storage: Storage;
  tokens: Tokens;
  api: Api;
  events: EventEmitter<NodeEvents>;
  /** Every open service, for the few jobs that ask them all. */
  services: Service[];
  /** Where the daemon listens, once it does. Unset in a command that runs without one. */
  url?: string;
}

export interface NodeEvents {
  /** Artifacts were committed: to the outbox on a spoke, to the tables on a hub. */
  artifacts: [{ spoke: string; paths: string[] }];
}

export interface OutputFile {
  /** A complete file inside the node's `work/` folder. The commit syncs it and moves it away. */
  file: string;
  /** Its artifact path. It must be new, so give it a random part. */
  path: string;
  sha256: string;
  size: number;
  rows?: number;
  priority?: Priority;
}

export interface Output {
  files: OutputFile[];
  /** The run that made the files, for the ledger. */
  run?: RunRecord;
  /** Its rows passed `storage.admit` and were acknowledged, so it is not refused for want of room. */
  admitted?: boolean;
  /** Writes that commit with the files or not at all, such as a cursor. Throwing cancels the commit. */
  alongside?(trx: State): Promise<void>;
}

/** A running node, as the modules that both roles share see it. */
export interface Node extends BaseNode {
  /** How the hub that this node's files end up on is spoken to. */
  protocol: "hubward" | "arc";
  /** Makes this node's own files artifacts. After a crash, all of `output` has happened or none of it. */
  commit(output: Output): Promise<void>;
}

export interface Metric {
  name: string;
  help: string;
  type: "gauge" | "counter";
  samples: { value: number; labels?: Record<string, string> }[];
}

export interface Finding {
  /** What was looked at: a path, an epoch, a source. */
  subject: string;
  problem: string;
  remedy: string;
}

/** One line of `doctor`. */
export interface Check {
  subject: string;
  ok: boolean;
  message: string;
  remedy?: string;
}

/** An open module. It adds its routes to `node.api` while opening, and fills in the hooks that it needs. */
export interface Service {
  /** Background work, run only by the daemon. It returns once `signal` aborts; a rejection stops the daemon. */
  run?(signal: AbortSignal): Promise<void>;
  /** This module's part of `status`: fields for JSON, lines for people. */
  status?(): Promise<{ fields: Record<string, unknown>; lines: string[] }>;
  metrics?(): Promise<Metric[]>;
  /** Why the node is not healthy, for `status` and for the hub. It is asked at each contact, so it must be cheap. */
  vitals?(): Promise<Pick<Vitals, "budget" | "problems">>;
  /** This module's part of `verify`: how many things of each kind it checked, and what was wrong. */
  verify?(report: Report): Promise<{ checked: Record<string, number>; problems: Finding[] }>;
  /** Runs before `verify --repair` checks anything. Returns a sentence for each thing that it put right. */
  repair?(signal: AbortSignal): Promise<string[]>;
  /** Throws while something that the module cannot work without is away. */
  ready?(): Promise<void>;
  /** Tests what the module depends on outside the node. */
  doctor?(): Promise<Check[]>;
  /** Turns buffered data into artifacts. `sync` and `export` call it first. */
  flush?(): Promise<void>;
  close?(): Promise<void>;
}

export type SettingsOf<S extends z.ZodRawShape> = z.output<z.ZodObject<S>>;

/** One feature of a role, with its own settings, tables and routes. */
export interface Module<N extends Node = Node, S extends z.ZodRawShape = z.ZodRawShape> extends Migrated {
  /** Top-level keys of `hubward.yaml`. Write a section as `z.strictObject({…}).prefault({})`. */
  settings?: S;
  open(node: N, settings: SettingsOf<S>): Service | Promise<Service>;
}

export type StatePlace = Pick<BaseNode, "dir" | "system" | "secrets" | "log">;

export interface Role<N extends Node = Node, S extends z.ZodRawShape = z.ZodRawShape> extends Migrated {
  name: RoleName;
  settings: S;
  /** Opens the state, where that takes more than `openState`. */
  openState?(place: StatePlace, modules: Migrated[], settings: SettingsOf<S>): Promise<State>;
  /** What `verify --repair` does before the node is opened. */
  beforeRepair?(dir: string, system: System): Promise<void>;
  /** Adds what the role's modules share. */
  open(base: BaseNode, settings: SettingsOf<S>): Promise<N>;
  modules: Module<N>[];
}
