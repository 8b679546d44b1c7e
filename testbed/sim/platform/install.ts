import { EventEmitter } from "node:events";
import http from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { PassThrough } from "node:stream";
import timers from "node:timers/promises";
import zlib from "node:zlib";
import { hubRole } from "../../../hub/role.js";
import { spokeRole } from "../../../spoke/role.js";
import { useRoles } from "../../../src/node/roles.js";
import { realSystem } from "../../../src/platform/system/system.js";
import { simulateChildren } from "./children.js";
import { simulateFiles } from "./files.js";
import { real } from "./real-files.js";
import { nextTurn, stage } from "./stage.js";
import { simulateState } from "./state.js";

class Timer {
  cancel = (): void => {};

  constructor(
    private readonly run: () => void,
    private readonly ms: number,
  ) {
    this.refresh();
  }

  refresh(): this {
    this.cancel();
    this.cancel = stage().timeline.after(this.ms, () => void this.run());
    return this;
  }

  unref(): this {
    return this;
  }
}

/** For a relay's built-in spoke, which listens although nothing calls it. */
class UnreachableServer extends EventEmitter {
  listen = (): this => this.#soon("listening");
  close = (): this => this.#soon("close");
  closeAllConnections = (): void => {};
  address = (): object => ({ address: "127.0.0.1", port: 1 });

  #soon(event: string): this {
    queueMicrotask(() => this.emit(event));
    return this;
  }
}

/** A module's first import takes longer than its next, so a seed would run otherwise alone than after others. */
async function loadEverything(): Promise<void> {
  const unused =
    /(^|\/)(main\b|recipe-main|child\.|start-small|mqtt|read-opcua\/client|database\/|browser|migrate|commands\/)|commands?\.js$/;
  for (const folder of ["protocol", "src", "spoke", "hub"]) {
    const base = new URL(`../../../${folder}/`, import.meta.url);
    for (const name of real.readdirSync(base, { recursive: true, encoding: "utf8" })) {
      if (name.endsWith(".js") && !unused.test(name)) await import(new URL(name, base).href);
    }
  }
}

/**
 * Replaces, for good, each part of Node whose timing would differ from run to run. The nodes' own `System` covers the
 * clock, randomness and the network; this covers what they reach without it. `root` holds every simulated disk.
 */
export async function installPlatform(root: string): Promise<void> {
  await loadEverything();
  simulateFiles();
  simulateState();
  simulateChildren(root);
  useRoles({ hub: async () => hubRole, spoke: async () => spokeRole });
  Reflect.set(http, "createServer", () => new UnreachableServer());
  Reflect.set(globalThis, "setTimeout", (run: () => void, ms: number) => new Timer(run, ms));
  Reflect.set(globalThis, "clearTimeout", (timer?: Timer) => timer?.cancel());
  Reflect.set(timers, "setImmediate", nextTurn);
  // Compression runs in the thread pool, so packs cross the simulated link as they are.
  for (const name of ["createBrotliCompress", "createBrotliDecompress"]) {
    Object.defineProperty(zlib, name, { value: () => new PassThrough() });
  }
  for (const name of ["brotliCompress", "brotliDecompress"] as const) {
    const atOnce = (bytes: Buffer, options: object, done: (error: null, result: Buffer) => void): void =>
      done(null, zlib[`${name}Sync`](bytes, options));
    Object.defineProperty(zlib, name, { value: atOnce });
  }
  realSystem.random = (count) => stage().delays.bytes(count);
  Reflect.set(process.stderr, "write", (line: unknown) => stage().log(String(line).trimEnd()));
  syncBuiltinESMExports();
}
