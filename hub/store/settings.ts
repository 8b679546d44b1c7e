import { z } from "zod";
import type { SettingsOf } from "../../src/platform/module.js";
import { httpUrl, storageLimits } from "../../src/platform/settings/node.js";
import { size } from "../../src/platform/settings/units.js";
import { bucketUrl } from "./bucket/address.js";

/** Where the hub keeps its state and its files. With neither `url`, both are in its directory. */
export const placeSettings = {
  state: z
    .strictObject({
      url: z.url({ protocol: /^postgres(ql)?$/, error: "must be a URL that starts with postgres://" }).optional(),
      connections: z.int().min(4).default(20),
    })
    .prefault({}),
  storage: storageLimits
    .extend({
      when_full: z
        .literal("refuse", "must be refuse on a hub, which lets go of rows only by retention.tables")
        .default("refuse"),
      url: bucketUrl.optional(),
      endpoint: httpUrl.optional(),
      region: z
        .string()
        .regex(/^[a-z0-9-]+$/i, "must be a region's name, such as eu-west-1")
        .default("us-east-1"),
      cache: size.prefault("10GB"),
    })
    .prefault({}),
};

export type Places = SettingsOf<typeof placeSettings>;
