import fs from "node:fs";
import path from "node:path";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface Cable {
  /** The two ends' paths, which are there only while it is plugged in. */
  near: string;
  far: string;
  plug(): Promise<void>;
  unplug(): Promise<void>;
}

/** Two pseudo-terminals that socat joins. */
export async function startCable(site: Site): Promise<Cable> {
  const socat = findProgram({ name: "socat", debian: "socat", conda: "socat" });
  const server = new Server(site, "SIGTERM", true);
  const [near, far] = [path.join(server.folder, "near"), path.join(server.folder, "far")];
  const ends = [near, far].map((link) => `pty,raw,echo=0,link=${link}`);
  const plug = (): Promise<void> => server.start(socat, ends, async () => fs.existsSync(far));
  await plug();
  return { near, far, plug, unplug: () => server.stop() };
}
