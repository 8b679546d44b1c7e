import fs from "node:fs";
import { Fault } from "../../protocol/fault.js";
import type { Delivery } from "../../src/delivery/delivery.js";
import type { Uplink } from "../../src/delivery/uplink/uplink.js";
import { type Host, host } from "../../src/node/host.js";
import { loadRole, upstreamFolder } from "../../src/node/roles.js";
import type { BaseNode, Node } from "../../src/platform/module.js";
import type { Service } from "../../src/platform/service.js";
import { settingsFile } from "../../src/platform/settings/file.js";

/** The spoke through which this hub delivers to the hub above. */
export type UpstreamNode = Node & { delivery: Delivery; uplink: Uplink };

export const hasUpstream = ({ dir }: Pick<BaseNode, "dir">): boolean =>
  fs.existsSync(settingsFile(upstreamFolder(dir)));

/** The hub's own settings must not reach its spoke, bar those about drives and the log. */
function environmentFor(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(env).filter(([name]) => !/^HUBWARD_(?!BUNDLES_|LOG_)/.test(name));
  return { ...Object.fromEntries(kept), HUBWARD_LISTEN: "127.0.0.1:0" };
}

/** Runs that spoke inside the hub's process, from first use, as a daemon if the hub is one. */
export class Upstream {
  #host?: Promise<Host>;

  constructor(
    private readonly hub: BaseNode,
    /** The relay's part in that spoke. */
    private readonly serviceIn: (node: UpstreamNode) => Service,
  ) {}

  async node(): Promise<UpstreamNode> {
    this.#host ??= this.#start().catch((error: unknown) => {
      this.#host = undefined;
      throw error;
    });
    return (await this.#host).node as UpstreamNode;
  }

  async close(): Promise<void> {
    const started = this.#host;
    this.#host = undefined;
    await (await started?.catch(() => undefined))?.close();
  }

  async #start(): Promise<Host> {
    const { dir, system, url, log } = this.hub;
    if (!hasUpstream(this.hub)) {
      const remedy = "Name a spoke's directory with --dir. To make this hub a relay, see docs/tasks/relay.md.";
      throw new Fault("usage", "wrong_role", `This is for a spoke, and ${dir} is a hub with no upstream.`, remedy);
    }
    const own = { ...system, env: environmentFor(system.env) };
    const spoke = await loadRole("spoke");
    const relayed = { name: "relayed", open: (node: BaseNode) => this.serviceIn(node as UpstreamNode) };
    const started = await host(
      { ...spoke, modules: [...spoke.modules, relayed] },
      upstreamFolder(dir),
      own,
      url ? "daemon" : "command",
    );
    if (!started) {
      const message = `Another process holds ${upstreamFolder(dir)}.`;
      throw new Fault("unavailable", "directory_locked", message, "Wait for it to end.");
    }
    started.running.catch((err: unknown) => {
      log.error({ err }, "delivery to the upstream hub has stopped, and will be started again");
      return this.close();
    });
    return started;
  }
}
