import path from "node:path";
import { z } from "zod";
import { duration } from "../../platform/settings/units.js";

/** The keys under `bundles` that both roles have. */
export const driveSettings = z.strictObject({
  allowed_dirs: z.array(z.string().refine(path.isAbsolute, "must be an absolute path")).default([]),
  auto: z.boolean().default(false),
  poll: duration.prefault("2s"),
  on_done: z.string().min(1).optional(),
});
export type DriveSettings = z.infer<typeof driveSettings>;

/** A folder or file in a request. The daemon's working directory means nothing to its caller. */
export const absolutePath = z
  .string()
  .refine((text) => path.isAbsolute(text) && !text.includes("\0"), "must be an absolute path");
