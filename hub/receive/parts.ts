import { z } from "zod";
import { defineModule, Part, type SettingsOf } from "../../src/platform/module.js";
import { duration, size } from "../../src/platform/settings/units.js";

const settings = {
  receive: z
    .strictObject({
      network: z.boolean().default(true),
      compact: z.boolean().default(true),
      max_uploads: z.int().min(1).default(64),
      max_artifact: size.prefault("1TiB"),
      // Long enough for a file that spans monthly drives.
      keep_partial: duration.prefault("60d"),
    })
    .prefault({}),
};

export const limitsPart = new Part<SettingsOf<typeof settings>["receive"]>("the limits on receiving");

/** The settings that links, drives and parcels all keep to. */
export const receiveLimits = defineModule({
  name: "receive_limits",
  settings,
  provides: { limits: limitsPart },
  open: (_node, { receive }) => ({ provided: { limits: receive } }),
});

/** Takes in what the parcels of a spoke hold, if it is a relay. `onWork` is told of each step. */
export type OpenParcels = (spoke: string, onWork?: () => void) => Promise<unknown>;
export const parcelsPart = new Part<OpenParcels>("the opening of parcels");
