import fs from "node:fs";
import path from "node:path";
import type { Segment } from "./segment.js";

export const bufferFolder = (dir: string): string => path.join(dir, "buffer");

/** The log's segments, oldest first, or with `damaged` those that were set aside. */
export function segmentsIn(dir: string, ending: "wal" | "damaged" = "wal"): Segment[] {
  const folder = bufferFolder(dir);
  const pattern = new RegExp(`^\\d{12}-[0-9a-f]{16}\\.${ending}$`);
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.sort().flatMap((name) => {
    const stat = fs.statSync(path.join(folder, name), { throwIfNoEntry: false });
    return stat ? [{ name, size: stat.size }] : [];
  });
}
