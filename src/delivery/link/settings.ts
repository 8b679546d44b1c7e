import { z } from "zod";
import { priority } from "../../../protocol/names.js";
import { httpUrl } from "../../platform/settings/node.js";
import { duration, rate, size } from "../../platform/settings/units.js";
import { priorityRules } from "../priorities.js";

/** `22:00-06:00`, as minutes of the day. The end is not part of it. */
const timeWindow = z.string().transform((text, context) => {
  const times = text.split(/\s*[-–]\s*/).map((time) => /^([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)$/.exec(time.trim()));
  const [from, to] = times.map((match) => (match ? Number(match[1]) * 60 + Number(match[2]) : undefined));
  if (times.length === 2 && from !== undefined && to !== undefined && from !== to) return { from, to };
  context.addIssue({ code: "custom", message: "must be two different times of day, such as 22:00-06:00" });
  return z.NEVER;
});

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

const positive = (schema: typeof duration): typeof duration =>
  schema.refine((value) => value > 0, "must be above zero");

/** `10%` of each budget, or a size. */
const reserve = z.union([z.string(), z.number()]).transform((value, context) => {
  const percent = /^(\d+(?:\.\d+)?) ?%$/.exec(String(value).trim())?.[1];
  const share = percent ? Number(percent) / 100 : /^0\.\d+$/.test(String(value)) ? Number(value) : undefined;
  const bytes = size.safeParse(value).data;
  if (share !== undefined && share < 1) return { share };
  if (share === undefined && bytes !== undefined) return { bytes };
  context.addIssue({ code: "custom", message: "must be a share below 100%, such as 10%, or a size, such as 50kB" });
  return z.NEVER;
});

export const usualHeartbeatMs = 60_000;

const linkKeys = z.strictObject({
  name: z.string().regex(/^[\w.-]{1,64}$/, "must be letters, digits and _ . -"),
  url: httpUrl.optional(),
  interface: z.string().min(1).optional(),
  rate: positive(rate).optional(),
  windows: z.array(timeWindow).min(1).optional(),
  timezone: z.string().refine(isTimeZone, "must be a zone such as Europe/Oslo").optional(),
  daily_budget: size.optional(),
  monthly_budget: size.optional(),
  reserve: reserve.optional(),
  batch: duration.optional(),
  heartbeat: positive(duration).optional(),
  lowest_priority: priority.default("low"),
});
const link = linkKeys.refine(
  ({ reserve, daily_budget = Infinity, monthly_budget = Infinity }) =>
    !reserve?.bytes || reserve.bytes < Math.min(daily_budget, monthly_budget),
  { path: ["reserve"], error: "must be smaller than the link's budgets" },
);
export type LinkSettings = z.infer<typeof link>;

export const deliverySettings = {
  sync: z
    .strictObject({
      enabled: z.boolean().default(true),
      compact: z.boolean().default(true),
      heartbeat: positive(duration).prefault("1m"),
      stall_timeout: positive(duration).prefault("30s"),
      max_backoff: positive(duration).prefault("30s"),
    })
    .prefault({}),
  links: z
    .array(link)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "must not use a name twice")
    .default([]),
  priorities: priorityRules,
};
export type DeliverySettings = z.output<z.ZodObject<typeof deliverySettings>>;
/** All that decides how the hub is reached. */
export type LinksSettings = Pick<DeliverySettings, "links" | "sync">;
