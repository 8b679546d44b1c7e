import { randomBytes } from "node:crypto";
import { type Clock, realClock } from "./clock.js";
import { type Disk, realDisk } from "./disk.js";
import { type Network, realNetwork } from "./network.js";

/** The outside world, passed in so that tests can drive the real code with another one. */
export interface System {
  clock: Clock;
  disk: Disk;
  network: Network;
  env: NodeJS.ProcessEnv;
  random(bytes: number): Buffer;
}

export const realSystem: System = {
  clock: realClock,
  disk: realDisk,
  network: realNetwork,
  env: process.env,
  random: randomBytes,
};

/** The wait after so many failures in a row. It doubles each time, up to `longestMs`. */
export function backoff(system: System, failures: number, firstMs: number, longestMs: number): number {
  return jitter(system, Math.min(longestMs, firstMs * 2 ** (failures - 1)));
}

/** A wait between half of `ms` and all of it, so that a fleet does not retry in step. */
export function jitter(system: System, ms: number): number {
  return ms * (0.5 + system.random(2).readUInt16BE() / 0x20000);
}
