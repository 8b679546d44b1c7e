import { z } from "zod";
import type { SettingsOf } from "../platform/module.js";
import { duration, size } from "../platform/settings/units.js";

// The return type is the schema itself, so it is left to inference.
export const querySettings = (usual: { memory: string; spill: string; concurrency: number }) => ({
  query: z
    .strictObject({
      timeout: duration.refine((ms) => ms > 0, "must be more than zero").prefault("5m"),
      memory: size.refine((bytes) => bytes >= 32e6, "must be at least 32MB").prefault(usual.memory),
      spill: size.prefault(usual.spill),
      concurrency: z.int().min(1).default(usual.concurrency),
    })
    .prefault({}),
});

export type QuerySettings = SettingsOf<ReturnType<typeof querySettings>>["query"];
