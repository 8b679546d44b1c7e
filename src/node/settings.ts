import { z } from "zod";
import { hubId } from "../../protocol/names.js";

const address = z.string().transform((text, context) => {
  const [, host, port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(text) ?? [];
  if (host !== undefined && Number(port) < 65536) return { host: host || "0.0.0.0", port: Number(port) };
  context.addIssue({ code: "custom", message: "must be HOST:PORT, such as 127.0.0.1:8470" });
  return z.NEVER;
});

export const httpUrl = z.url({ protocol: /^https?$/, error: "must be a URL that starts with http:// or https://" });

const defaultPorts = { hub: 8470, spoke: 8471 };

/** The settings that both roles have. The schema is its own type annotation. */
export function nodeSettings(role: keyof typeof defaultPorts) {
  return {
    role: z.literal(role),
    id: hubId,
    listen: address.prefault(`127.0.0.1:${defaultPorts[role]}`),
    tls: z
      .strictObject({ cert: z.string().optional(), key: z.string().optional(), ca: z.string().optional() })
      .prefault({}),
    log: z.strictObject({ level: z.enum(["debug", "info", "warn", "error", "silent"]).default("info") }).prefault({}),
  };
}

export type NodeSettings = z.output<z.ZodObject<ReturnType<typeof nodeSettings>>>;
