import { z } from "zod";
import { duration, size } from "../platform/settings/units.js";

const within = (least: number, most: number, example: string): typeof size =>
  size.refine((bytes) => bytes >= least && bytes <= most, `must be from ${example}`);

export const ingestSettings = z
  .strictObject({
    /** Its default depends on the role. */
    flush_age: duration.optional(),
    flush_size: within(1e3, 256e6, "1kB to 256MB").prefault("8MB"),
    max_buffer: within(1e3, Infinity, "1kB up").prefault("256MB"),
    max_body: within(1e3, 256e6, "1kB to 256MB").prefault("32MB"),
    max_tables: z.int().positive().default(1000),
    max_columns: z.int().min(2).max(10_000).default(1000),
  })
  .prefault({});

export type IngestSettings = z.output<typeof ingestSettings>;
