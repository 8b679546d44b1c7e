import { z } from "zod";
import type { AllowedPaths } from "../../src/delivery/drives/allowed.js";
import { driveSettings } from "../../src/delivery/drives/settings.js";
import { duration, size } from "../../src/platform/settings/units.js";
import type { SpokeNode } from "../node.js";
import type { Bundles } from "./bundles.js";

export const courierSettings = {
  bundles: driveSettings
    .extend({
      seal: z.boolean().default(false),
      // Long enough for a monthly drive to come back, and shorter than the hub keeps the parts of a spanning file.
      reoffer_after: duration.prefault("45d"),
      max_size: size.optional(),
      // A pack is also the most that an interruption can waste.
      pack_size: size
        .refine((bytes) => bytes >= 64 << 10 && bytes <= 3 * 2 ** 30, "must be 64KiB to 3GiB, to fit FAT32")
        .prefault("256MiB"),
    })
    .prefault({}),
};

/** What the spoke's work with drives shares. */
export interface Courier {
  node: SpokeNode;
  settings: z.infer<typeof courierSettings.bundles>;
  bundles: Bundles;
  allowed: AllowedPaths;
}
