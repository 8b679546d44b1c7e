import { z } from "zod";
import type { SettingsOf } from "../platform/module.js";
import { duration, size } from "../platform/settings/units.js";

export const querySettings = {
  query: z
    .strictObject({
      timeout: duration.refine((ms) => ms > 0, "must be more than zero").prefault("5m"),
      memory: size.refine((bytes) => bytes >= 32e6, "must be at least 32MB").prefault("1GB"),
      spill: size.prefault("20GB"),
      concurrency: z.int().min(1).default(4),
    })
    .prefault({}),
};

export type QuerySettings = SettingsOf<typeof querySettings>["query"];
