import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import type { ImportResult } from "../../hub/receive/drives/import-drive.js";
import type { AckResult } from "../../spoke/courier/acks.js";
import type { ExportResult } from "../../spoke/courier/export.js";
import { testSite } from "../harness/fixture.js";
import { type NodeOptions, startHub, startSpoke, type TestHub, type TestSpoke } from "../harness/nodes.js";
import type { Site } from "../harness/site.js";

export interface Fleet {
  site: Site;
  hub: TestHub;
  spoke: TestSpoke;
  /** A folder under the allowed directory. */
  drive(name?: string): string;
  addSpoke(id: string, options?: NodeOptions): Promise<TestSpoke>;
}

/** A hub and the spoke `ship`, both of which may use drives under `media/`. */
export async function fleet(
  options: { hub?: NodeOptions & { id?: string }; spoke?: NodeOptions } = {},
): Promise<Fleet> {
  const site = testSite();
  const allowing = (more?: NodeOptions): NodeOptions => ({
    ...more,
    settings: { "bundles.allowed_dirs": [site.path("media")], ...more?.settings },
  });
  const hub = await startHub(site, allowing(options.hub));
  const addSpoke = (id: string, more?: NodeOptions): Promise<TestSpoke> => startSpoke(site, hub, id, allowing(more));
  function drive(name = "usb"): string {
    fs.mkdirSync(site.path("media", name), { recursive: true });
    return site.path("media", name);
  }
  return { site, hub, drive, addSpoke, spoke: await addSpoke("ship", options.spoke) };
}

export function exportTo(spoke: TestSpoke, path: string, more: object = {}): Promise<ExportResult & { dir: string }> {
  return spoke.call("POST", "/api/v1/spoke-sync/export", { path, ...more });
}

export function importFrom(hub: TestHub, path: string, more: object = {}): Promise<ImportResult> {
  return hub.call("POST", "/api/v1/bundle-import", { path, ...more });
}

export function ackFrom(spoke: TestSpoke, path: string): Promise<AckResult> {
  return spoke.call("POST", "/api/v1/spoke-sync/ack", { path });
}

export function revert(spoke: TestSpoke, bundle: string | undefined): Promise<{ reverted: number }> {
  return spoke.call("POST", `/api/v1/spoke-sync/export/${bundle}/revert`);
}

export function filesUnder(folder: string): string[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  return names.filter((name) => fs.lstatSync(path.join(folder, name)).isFile()).sort();
}

/** What is in the hub's `work/`, apart from the reserve. */
export function leftovers(hub: TestHub): string[] {
  return filesUnder(path.join(hub.dir, "work")).filter((name) => name !== "reserve");
}

/** The paths whose content on the hub is not the given one. */
export function differing(hub: TestHub, spoke: string, files: Record<string, string | Buffer>): string[] {
  return Object.entries(files)
    .filter(([name, content]) => {
      const file = hub.data(spoke, name);
      return !fs.existsSync(file) || !fs.readFileSync(file).equals(Buffer.from(content));
    })
    .map(([name]) => name);
}

export function putAll(spoke: TestSpoke, files: Record<string, string | Buffer>): void {
  for (const [name, content] of Object.entries(files)) spoke.put(name, content);
}

/** Doing it again undoes it. */
export function flip(file: string, at: number, mask = 1): void {
  const bytes = fs.readFileSync(file);
  bytes.writeUInt8(bytes.readUInt8(at) ^ mask, at);
  fs.writeFileSync(file, bytes);
}

/** The paths in a plain bundle's readable list. */
export function listed(bundle: string): string[] {
  const lines = fs.readFileSync(path.join(bundle, "entries.jsonl"), "utf8").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line).path);
}

/** Changes one byte of a file at a time: the first, the last and seeded others. COURIER_FLIPS=all takes every byte. */
export async function forEachFlip(file: string, count: number, check: (where: string) => Promise<void>): Promise<void> {
  const { size } = fs.statSync(file);
  const seeded = (most: number, numRuns: number): number[] =>
    fc.sample(fc.noBias(fc.nat(most)), { seed: most, numRuns });
  const places =
    process.env.COURIER_FLIPS === "all" ? [...Array(size).keys()] : [0, size - 1, ...seeded(size - 1, count)];
  const masks = seeded(254, places.length);
  for (const [index, at] of places.entries()) {
    const mask = 1 + (masks[index] ?? 0);
    flip(file, at, mask);
    await check(`${path.basename(file)}, byte ${at} ^ ${mask}`);
    flip(file, at, mask);
  }
}
