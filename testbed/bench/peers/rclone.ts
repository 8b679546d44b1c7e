import fs from "node:fs";
import { freePort } from "../../harness/processes.js";
import { startServer, type Tool, untilItSucceeds } from "./peer.js";

/** rclone to its own WebDAV server, with many transfers and no listing first. It does not fsync. */
export const rclone: Tool = {
  name: "rclone",
  program: "rclone",
  async prepare({ site, source, kind, through }) {
    const [target, port] = [site.path("in"), await freePort()];
    fs.mkdirSync(target);
    await startServer(site, "rclone", ["serve", "webdav", target, "--addr", `127.0.0.1:${port}`, "--config", ""], port);
    const transfers = kind === "slow link" ? "128" : "16";
    const tuning = ["--transfers", transfers, "--checkers", transfers, "--no-check-dest", "--low-level-retries", "100"];
    const remote = [
      ":webdav:",
      "--webdav-url",
      `http://127.0.0.1:${await through(port)}`,
      "--webdav-pacer-min-sleep",
      "0",
    ];
    const args = ["copy", source, ...remote, "--config", "", ...tuning];
    return { target, send: (signal) => untilItSucceeds("rclone", args, signal) };
  },
};
