import fs from "node:fs";
import path from "node:path";
import type { FrameLogs } from "../../pipeline/listening/frame-log.js";
import type { Node } from "../../platform/module.js";
import type { IngestSettings } from "../settings.js";
import { frameLogsFolder } from "./folder.js";
import { FlushTiming } from "./timing.js";

/** A run costs more than a flush, so live pipelines keep the write buffer's pace only down to this. */
const leastAgeMs = 2000;

export function frameLogs(node: Node, { flush_age, flush_size, max_buffer }: IngestSettings): FrameLogs {
  const folder = frameLogsFolder(node.dir);
  const timing = new FlushTiming(node, flush_age);
  return {
    open: async (name) => new (await import("./frame-log.js")).FramesOnDisk(path.join(folder, name), node, max_buffer),
    list: () => (fs.existsSync(folder) ? fs.readdirSync(folder) : []),
    due: () => ({ ageMs: Math.max(leastAgeMs, timing.ageMs), bytes: Math.min(flush_size, max_buffer / 2) }),
  };
}
