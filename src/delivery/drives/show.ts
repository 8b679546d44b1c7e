import fs from "node:fs";
import { arcLimits, peekArcManifest } from "../../../protocol/bundle/arc.js";
import { type BundleFormat, bundleLimits, layouts } from "../../../protocol/bundle/layout.js";
import { signedManifest } from "../../../protocol/bundle/manifest.js";
import { messageOf } from "../../../protocol/fault.js";
import { formatBytes, isoTime, printable, table } from "../../platform/text/format.js";
import { type Found, findBundles, listFiles, readSmall } from "./drive.js";
import { readMarker } from "./marker.js";

/** What a bundle says of itself. A laptop has no keys, so none of it is verified. */
interface BundleView {
  bundle_id?: string;
  dir: string;
  format?: BundleFormat;
  state: "waiting" | "answered" | "unfinished" | "damaged";
  answered: boolean;
  spoke_id?: string;
  hub_id?: string;
  created_at?: string;
  artifacts?: number;
  bytes?: number;
  problem?: string;
}

export interface DriveView {
  path: string;
  /** Whether daemons with `bundles.auto` will attend to it. */
  prepared: boolean;
  label?: string;
  free_bytes: number;
  bundles: BundleView[];
}

async function claimsOf({ folder, format }: Found): Promise<Partial<BundleView>> {
  if (format === "arc") {
    const { bundle_id, spoke_id, hub_id, ...rest } = peekArcManifest(
      await readSmall(folder, layouts.arc.manifest, arcLimits.manifestBytes),
    );
    return {
      bundle_id,
      spoke_id,
      hub_id,
      created_at: isoTime(rest.created_at * 1000),
      artifacts: rest.entry_count,
      bytes: rest.total_bytes,
    };
  }
  if (format === "plain") {
    const { manifest } = layouts.plain;
    const { bundle_id, spoke_id, hub_id, created_at, artifacts, bytes } = signedManifest.peek(
      await readSmall(folder, manifest, bundleLimits.manifestBytes),
      manifest,
    );
    return { bundle_id, spoke_id, hub_id, created_at: isoTime(created_at), artifacts, bytes };
  }
  return { bytes: [...(await listFiles(folder, "data")).values()].reduce((sum, size) => sum + size, 0) };
}

export async function viewDrive(path: string): Promise<DriveView> {
  const bundles: BundleView[] = [];
  for (const found of await findBundles(path)) {
    const { id: bundle_id, folder: dir, format, ack } = found;
    const claims = await claimsOf(found).catch((error) => ({ state: "damaged" as const, problem: messageOf(error) }));
    const state = ack ? "answered" : format ? "waiting" : "unfinished";
    bundles.push({ bundle_id, dir, format: format ?? ack, state, answered: ack !== undefined, ...claims });
  }
  const marker = await readMarker(path).catch(() => undefined);
  const { bavail, bsize } = await fs.promises.statfs(path);
  return { path, prepared: marker !== undefined, label: marker?.label, free_bytes: bavail * bsize, bundles };
}

const nextSteps: Record<BundleView["state"], string> = {
  waiting: "waiting: take it to the hub",
  answered: "answered: take it back to the spoke",
  unfinished: "unfinished: export to it again",
  damaged: "damaged",
};

export function driveText({ path, prepared, label, free_bytes, bundles }: DriveView): string {
  const rows = bundles.map((one) => [
    ...[one.bundle_id ?? one.dir, one.format === "sealed" ? "(sealed)" : one.spoke_id, one.created_at?.slice(0, 19)],
    ...[one.artifacts, one.bytes === undefined ? undefined : formatBytes(one.bytes)],
    nextSteps[one.state] + (one.problem ? `: ${one.problem}` : ""),
  ]);
  const title = `${label ? `${label} at ` : ""}${path}: ${formatBytes(free_bytes)} free${prepared ? "" : ", not prepared by `drive init`"}`;
  const header = ["bundle", "spoke", "exported (UTC)", "artifacts", "size", "state"];
  return `${printable(title)}\n${table(header, rows, "It carries no bundle.")}`;
}
