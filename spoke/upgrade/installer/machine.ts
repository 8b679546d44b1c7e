import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { messageOf } from "../../../protocol/fault.js";
import { realClock } from "../../../src/platform/system/clock.js";

/** What only root can do. */
export interface Machine {
  /** Installs a package, higher or lower, and starts nothing. It resolves once that is on the disk. */
  install(file: string): Promise<void>;
  stopSpoke(): Promise<void>;
  /** It does not wait for the daemon. */
  startSpoke(): Promise<void>;
  /** How often systemd has started the daemon again by itself. */
  restarts(): Promise<number>;
}

const unit = "hubward-spoke.service";
const lockPatience = { tries: 60, everyMs: 10_000 };

async function run(command: string, ...args: string[]): Promise<string> {
  // The variable keeps the package's own script from starting the daemon, and waiting for it.
  const env = { PATH: process.env.PATH, LC_ALL: "C", DEBIAN_FRONTEND: "noninteractive", HUBWARD_UPGRADING: "1" };
  try {
    // Unlike Node's own limit, this ends a package's scripts too.
    const limited = ["--kill-after=30s", "30m", command, ...args];
    return (await promisify(execFile)("timeout", limited, { env, maxBuffer: 16 << 20 })).stdout;
  } catch (error) {
    const { stderr = "", code } = error as { stderr?: string; code?: number };
    const said = stderr.replace(/\s+/g, " ").trim().slice(-500) || messageOf(error);
    throw new Error(`${command} failed: ${code === 124 ? "it took over 30 minutes" : said}`);
  }
}

export const realMachine: Machine = {
  async install(file) {
    for (let tries = 1; ; tries++) {
      try {
        await run("dpkg", "--force-confold", "--install", file);
        break;
      } catch (error) {
        // The system's own updates may be running.
        if (tries === lockPatience.tries || !/locked by another process/.test(messageOf(error))) throw error;
        await realClock.sleep(lockPatience.everyMs);
      }
    }
    await run("sync", "--file-system", "/usr/lib/hubward", "/var/lib/dpkg", "/etc/hubward");
  },
  stopSpoke: async () => void (await run("systemctl", "stop", unit)),
  startSpoke: async () => void (await run("systemctl", "start", "--no-block", unit)),
  restarts: async () => Number(await run("systemctl", "show", "--value", "--property=NRestarts", unit)),
};
