import fs from "node:fs";
import { freePort } from "../../harness/processes.js";
import { type Job, startServer, type Tool, untilItSucceeds } from "./peer.js";

const flags: Record<Job["kind"], string[]> = {
  "many files": [],
  "slow link": ["-z"],
  "cut link": ["--partial", "--append-verify"],
  "large file": [],
};

/** rsync to its own daemon, so that no SSH handshake or cipher counts against it. */
const rsyncWith = (...more: string[]): Tool => ({
  name: ["rsync", ...more].join(" "),
  program: "rsync",
  async prepare({ site, source, kind, through }) {
    const [target, config, port] = [site.path("in"), site.path("rsyncd.conf"), await freePort()];
    fs.mkdirSync(target);
    const asRoot = process.getuid?.() === 0 ? "uid = 0\ngid = 0\n" : "";
    fs.writeFileSync(config, `use chroot = no\nreverse lookup = no\n${asRoot}[in]\npath = ${target}\nread only = no\n`);
    const daemon = ["--daemon", "--no-detach", "--address=127.0.0.1", `--port=${port}`, `--config=${config}`];
    await startServer(site, "rsync", daemon, port);
    const args = ["-a", ...more, ...flags[kind], `${source}/`, `rsync://127.0.0.1:${await through(port)}/in/`];
    return { target, send: (signal) => untilItSucceeds("rsync", args, signal) };
  },
});

export const rsync = rsyncWith();
export const rsyncWithFsync = rsyncWith("--fsync");
