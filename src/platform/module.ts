import type { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { z } from "zod";
import type { RunRecord, SourceGap } from "../../protocol/ledger.js";
import type { Priority } from "../../protocol/names.js";
import type { Tokens } from "./auth/tokens.js";
import type { Gate } from "./gate.js";
import type { Api } from "./http/api.js";
import type { Loops } from "./loops.js";
import type { RecentLog } from "./recent-log.js";
import type { Service } from "./service.js";
import type { RoleName } from "./settings/file.js";
import type { NodeSettings } from "./settings/node.js";
import type { Secrets } from "./settings/secrets.js";
import type { Coordination } from "./state/coordination.js";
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
  recentLog: RecentLog;
  db: State;
  coordination: Coordination;
  loops: Loops;
  storage: Storage;
  tokens: Tokens;
  api: Api;
  events: EventEmitter<NodeEvents>;
  /** Every open service, for the few jobs that ask them all. */
  services: readonly Service[];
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
  /** The least and greatest `time` of its rows, in Unix milliseconds, rounded outwards. Unset if no row has one. */
  time?: { min: number; max: number };
  priority?: Priority;
}

export interface Output {
  files: OutputFile[];
  /** The run that made the files, for the ledger. */
  run?: RunRecord;
  /** What a source has lost. It is recorded with the rest, and reaches every answer that it touches. */
  gaps?: SourceGap[];
  /** Its rows passed `storage.admit` and were acknowledged, so it is not refused for want of room. */
  admitted?: boolean;
  /** Writes that commit with the files or not at all, such as a cursor. Throwing cancels the commit. */
  alongside?(trx: State): Promise<void>;
}

export interface PaceFollower {
  /** What is urgent has changed, or `batchMs` has, or an outage is over. */
  changed(): void;
  /** Awaited before a batch is sent. It must not reject. */
  beforeBatch(): Promise<void>;
}

/** The pace at which a spoke's data leaves, for whatever gathers rows into files. */
export interface Pace {
  /** The time between batches on the link in use, or 0. */
  readonly batchMs: number;
  isUrgent(table: string): boolean;
  follow(follower: PaceFollower): void;
}

/** A running node, as the modules that both roles share see it. */
export interface Node extends BaseNode {
  /** How the hub that this node's files end up on is spoken to. */
  protocol: "hubward" | "arc";
  /** Unset on a hub. */
  pace?: Pace;
  /** Makes this node's own files artifacts. After a crash, all of `output` has happened or none of it. */
  commit(output: Output): Promise<void>;
}

export type SettingsOf<S extends z.ZodRawShape> = z.output<z.ZodObject<S>>;

/** Names something that one module provides and others need. */
export class Part<T> {
  /** Only there to carry the type. */
  declare readonly value: T;

  constructor(readonly name: string) {}
}

export type Parts = Record<string, Part<unknown>>;
export type ValuesOf<Named extends Parts> = { [Name in keyof Named]: Named[Name]["value"] };
type Opened<S extends z.ZodRawShape, Provides extends Parts> = Service<SettingsOf<S>> &
  (string extends keyof Provides ? { provided?: Record<string, unknown> } : { provided: ValuesOf<Provides> });

/** One feature of a role, with its own settings, tables and routes. Its name is stored with its tables' version. */
export interface Module<
  N extends BaseNode = Node,
  S extends z.ZodRawShape = z.ZodRawShape,
  Needs extends Parts = Parts,
  Provides extends Parts = Parts,
> extends Migrated {
  /** Top-level keys of `hubward.yaml`, each in one module. Write a section as `z.strictObject({…}).prefault({})`. */
  settings?: S;
  /** The modules that provide these open first, and close last. */
  needs?: Needs;
  /** `open` returns their values as `provided`. */
  provides?: Provides;
  open(
    node: N,
    settings: SettingsOf<S>,
    needs: ValuesOf<Needs>,
  ): Opened<NoInfer<S>, NoInfer<Provides>> | Promise<Opened<NoInfer<S>, NoInfer<Provides>>>;
}

/** Works out a module's types from what it declares. */
export function defineModule<N extends BaseNode, S extends z.ZodRawShape, Needs extends Parts, Provides extends Parts>(
  module: Module<N, S, Needs, Provides>,
): Module<N> {
  return module as Module<N>;
}

export type StatePlace = Pick<BaseNode, "dir" | "system" | "secrets" | "log">;

export interface Role<N extends Node = Node, S extends z.ZodRawShape = z.ZodRawShape> extends Migrated {
  name: RoleName;
  settings: S;
  /** Opens the state, and says how it is shared. */
  openState(
    place: StatePlace,
    modules: Migrated[],
    settings: SettingsOf<S>,
  ): Promise<Pick<BaseNode, "db" | "coordination">>;
  gate?: Gate;
  /** What `verify --repair` does before the node is opened. */
  beforeRepair?(dir: string, system: System): Promise<void>;
  /** Adds what all the role's modules share. */
  open(base: BaseNode, settings: SettingsOf<S>): Promise<N>;
  modules: Module<N>[];
}
