import fs from "node:fs";
import path from "node:path";
import type { Segment } from "./segment.js";

export const bufferFolder = (dir: string): string => path.join(dir, "buffer");

/** The log's segments, oldest first, or with `damaged` those that were set aside. */
export function segmentsIn(dir: string, ending: "wal" | "damaged" = "wal"): Segment[] {
  return segmentsOf(bufferFolder(dir), ending);
}

/** Each live pipeline has a log of its own in here. */
export const frameLogsFolder = (dir: string): string => path.join(bufferFolder(dir), "pipelines");

export function segmentsOf(folder: string, ending: "wal" | "damaged" = "wal"): Segment[] {
  const pattern = new RegExp(`^\\d{12}-[0-9a-f]{16}(-[0-9a-f]{16})?\\.${ending}$`);
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.sort().flatMap((name) => {
    const stat = fs.statSync(path.join(folder, name), { throwIfNoEntry: false });
    return stat ? [{ name, size: stat.size }] : [];
  });
}

/** The end of a segment's name: the second in which it was begun, and a random part. */
export function newSegmentTag(now: number, random: Buffer): string {
  return (Math.floor(now / 1000) >>> 0).toString(16).padStart(8, "0") + random.toString("hex");
}

/** The segment that another was split from, or else itself. */
export const originOf = (name: string): string => `${name.slice(0, 29)}.wal`;

export const segmentTime = (name: string): number => Number.parseInt(name.slice(13, 21), 16) * 1000;
