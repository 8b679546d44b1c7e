import { z } from "zod";
import { hubId } from "../../../protocol/names.js";
import { duration, size } from "./units.js";

export const address = z.string().transform((text, context) => {
  const [, host, port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(text) ?? [];
  if (host !== undefined && Number(port) < 65536) return { host: host || "0.0.0.0", port: Number(port) };
  context.addIssue({ code: "custom", message: "must be HOST:PORT, such as 127.0.0.1:8470" });
  return z.NEVER;
});

export const httpUrl = z.url({ protocol: /^https?$/, error: "must be a URL that starts with http:// or https://" });

/** Paths or package names. */
export const pluginNames = z.array(z.string().min(1)).default([]);

const defaultPorts = { hub: 8470, spoke: 8471 };

/** Each role declares its `storage` section from this, with more keys if it has them. */
export const storageLimits = z.strictObject({
  quota: size.refine((bytes) => bytes > 0, "must be more than 0; leave it out for no limit").optional(),
  min_free: size.optional(),
  when_full: z.enum(["refuse", "drop_oldest", "drop_lowest_priority"]).default("refuse"),
});

/** A spoke's `retention.keep_synced`. */
export const keepSynced = z.union([z.literal("forever").transform(() => Number.POSITIVE_INFINITY), duration], {
  error: "must be a period such as 30d, or forever",
});

/** The settings that both roles have. The schema is its own type annotation. */
export function nodeSettings(role: keyof typeof defaultPorts) {
  return {
    role: z.literal(role),
    id: hubId,
    plugins: pluginNames,
    listen: address.prefault(`127.0.0.1:${defaultPorts[role]}`),
    tls: z
      .strictObject({ cert: z.string().optional(), key: z.string().optional(), ca: z.string().optional() })
      .prefault({}),
    log: z.strictObject({ level: z.enum(["debug", "info", "warn", "error", "silent"]).default("info") }).prefault({}),
  };
}

export type NodeSettings = z.output<z.ZodObject<ReturnType<typeof nodeSettings>>> & {
  storage: z.output<typeof storageLimits>;
};
