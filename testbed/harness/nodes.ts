import fs from "node:fs";
import path from "node:path";
import YAML from "yaml";
import { initHub } from "../../hub/init.js";
import type { HubNode } from "../../hub/receive/node.js";
import { hubRole } from "../../hub/role.js";
import { Fault } from "../../protocol/fault.js";
import { faultBody } from "../../protocol/fault-body.js";
import { decodeJoinCode, type Invitation } from "../../protocol/join-code.js";
import { joinHub } from "../../spoke/init.js";
import type { SpokeNode } from "../../spoke/node.js";
import { spokeRole } from "../../spoke/role.js";
import type { SyncResult } from "../../spoke/sync.js";
import { type Host, host } from "../../src/node/host.js";
import { useRoles } from "../../src/node/roles.js";
import type { Node, Role } from "../../src/platform/module.js";
import { settingsFile } from "../../src/platform/settings/file.js";
import { realSystem, type System } from "../../src/platform/system/system.js";
import { putFile, type Site } from "./site.js";

useRoles({ hub: async () => hubRole, spoke: async () => spokeRole });

export interface NodeOptions {
  /** Settings by dotted key, such as `{"sync.stall_timeout": "1s"}`. */
  settings?: Record<string, unknown>;
  system?: Partial<System>;
  /** A daemon listens and works in the background. Hubs default to it, and spokes to `command`. */
  mode?: "daemon" | "command";
}

/** A real node inside this process, for tests that set its clock or look at its state. */
export class TestNode<N extends Node> {
  #host?: Host<N>;
  readonly system: System;

  constructor(
    private readonly role: Role<N>,
    readonly dir: string,
    private readonly options: NodeOptions,
  ) {
    this.system = { ...realSystem, env: {}, ...options.system };
  }

  get node(): N {
    if (!this.#host) throw new Error(`${this.dir} is not running.`);
    return this.#host.node;
  }

  get url(): string {
    return this.node.url ?? "";
  }

  /** Opens the node, or reopens it on the same port, with these settings changed. */
  async start(settings: Record<string, unknown> = {}): Promise<this> {
    await this.stop();
    this.#configure(settings);
    this.#host = await host(this.role, this.dir, this.system, this.options.mode ?? "command");
    if (this.node.url) this.#configure({ listen: new URL(this.url).host });
    return this;
  }

  async stop(): Promise<void> {
    const running = this.#host;
    this.#host = undefined;
    await running?.close();
  }

  /** A request as the command line makes it. */
  async fetch(method: string, route: string, body?: unknown, headers?: Record<string, string>): Promise<Response> {
    return this.node.api.app.request(route, { method, headers, body: JSON.stringify(body) }, { local: true });
  }

  /** Returns the JSON answer, or throws the error. */
  async call<T = unknown>(method: string, route: string, body?: unknown): Promise<T> {
    const response = await this.fetch(method, route, body);
    const value = await response.json();
    if (response.ok) return value as T;
    throw Fault.fromJSON(faultBody.parse(value));
  }

  status(): Promise<Record<string, unknown>> {
    return this.call("GET", "/api/v1/status");
  }

  /** A path under `data/`. */
  data(...parts: string[]): string {
    return path.join(this.dir, "data", ...parts);
  }

  #configure(settings: Record<string, unknown>): void {
    const document = YAML.parseDocument(fs.readFileSync(settingsFile(this.dir), "utf8"));
    for (const [key, value] of Object.entries(settings)) document.setIn(key.split("."), value);
    fs.writeFileSync(settingsFile(this.dir), document.toString());
  }
}

export class TestHub extends TestNode<HubNode> {
  adminToken = "";

  async invite(spoke_id: string, more: object = {}): Promise<Invitation> {
    const { join } = await this.call<{ join: string }>("POST", "/api/v1/sync-spokes", { spoke_id, ...more });
    return decodeJoinCode(join);
  }
}

export class TestSpoke extends TestNode<SpokeNode> {
  put(artifactPath: string, content: string | Uint8Array, modified?: Date): string {
    return putFile(this.data(artifactPath), content, modified);
  }

  sync(): Promise<SyncResult> {
    return this.call("POST", "/api/v1/spoke-sync/run");
  }
}

const quiet = { listen: "127.0.0.1:0", "log.level": process.env.HUBWARD_LOG_LEVEL ?? "silent" };

export async function startHub(site: Site, options: NodeOptions & { id?: string } = {}): Promise<TestHub> {
  const { id = "hub" } = options;
  const hub = new TestHub(hubRole, site.path(id), { mode: "daemon", ...options });
  hub.adminToken = (await initHub(hub.dir, hub.system, { id })).admin_token;
  site.onClose(() => hub.stop());
  return hub.start({ ...quiet, ...options.settings });
}

/** Opens a spoke's directory, such as a copy of another's. */
export function openSpoke(site: Site, dir: string, options: NodeOptions = {}): Promise<TestSpoke> {
  const spoke = new TestSpoke(spokeRole, dir, options);
  site.onClose(() => spoke.stop());
  return spoke.start({ ...quiet, ...options.settings });
}

/** Registers a spoke and joins it. `url` is where it looks for the hub, such as a link in front of it. */
export async function startSpoke(
  site: Site,
  hub: TestHub,
  id: string,
  options: NodeOptions & { url?: string } = {},
): Promise<TestSpoke> {
  await joinHub(site.path(id), { ...realSystem, env: {} }, await hub.invite(id, { url: options.url }));
  return openSpoke(site, site.path(id), options);
}

/** A system whose wall clock is off by `offsetMs()`. */
export function withClockOff(offsetMs: () => number): Partial<System> {
  return { clock: { ...realSystem.clock, now: () => Date.now() + offsetMs() } };
}
