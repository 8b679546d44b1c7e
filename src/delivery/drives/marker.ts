import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import { badBundle } from "../../../protocol/bundle/layout.js";
import { parseJsonOr } from "../../../protocol/fault.js";
import { writeDurably } from "../../platform/system/disk.js";
import type { System } from "../../platform/system/system.js";
import { readSmall } from "./drive.js";
import { onDrive, openToAll } from "./modes.js";

/** Daemons touch only a drive that has this file. */
export const markerName = "hubward-drive.json";

const marker = z.object({ drive_id: z.string(), label: z.string().optional() });
export type Marker = z.infer<typeof marker>;

const instructions = `This drive carries data for Hubward.

1. Plug it into a device, or into the hub.
2. Wait for its light or sound, or for its report-*.txt file here to say that it is done.
3. Pull it out, and take it to the next one.

One drive serves many devices. Bring it back to each: it carries their receipts.
Leave the bundle-* folders as they are. Each device clears its own.
`;

export async function readMarker(folder: string): Promise<Marker | undefined> {
  if (!fs.existsSync(path.join(folder, markerName))) return undefined;
  const text = (await readSmall(folder, markerName, 4096)).toString();
  return parseJsonOr(marker, text, (problem) =>
    badBundle(markerName, `${problem}.`, "Run `hubward drive init` again."),
  );
}

/** Preparing a drive again keeps its ID, and everything on it. */
export async function prepareDrive({ disk, random }: System, folder: string, label?: string): Promise<Marker> {
  const old = await readMarker(folder).catch(() => undefined);
  const written = { drive_id: old?.drive_id ?? random(8).toString("hex"), label: label ?? old?.label };
  openToAll(folder);
  await writeDurably(onDrive(disk), path.join(folder, "hubward-readme.txt"), instructions);
  await writeDurably(onDrive(disk), path.join(folder, markerName), `${JSON.stringify(written, null, 2)}\n`);
  return written;
}
