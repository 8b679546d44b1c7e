import { z } from "zod";
import { destinationFields, destinationUrl } from "../../../src/platform/calls/destination.js";
import type { SettingsOf } from "../../../src/platform/module.js";
import { secretIn } from "../../../src/platform/settings/secret-variable.js";
import { duration } from "../../../src/platform/settings/units.js";

/** Each way in which a spoke can be unwell, worst first, with how bad it is. */
export const severities = {
  fork: "failing",
  gap: "failing",
  silent: "failing",
  failed_run: "failing",
  conflict: "warning",
  held_back: "warning",
  backlog: "warning",
  problem: "warning",
  disk: "warning",
  budget: "warning",
  clock: "warning",
} as const;
export type Kind = keyof typeof severities;
export const kinds = Object.keys(severities) as Kind[];

const period = duration.refine((ms) => ms > 0, "must be above zero");
const labelPair = z.string().regex(/^[^=]+=.+$/);

/** Whoever has a chat's URL can post there, so it may be kept as a secret. */
const url = z
  .string()
  .trim()
  .refine(
    (text) => secretIn(text) !== undefined || destinationUrl.safeParse(text).success,
    `must be a URL that starts with http://, https://, smtp:// or smtps://, or \${secret.NAME}`,
  );

export const alertSettings = {
  alerts: z
    .strictObject({
      url: url.optional(),
      ...destinationFields,
      kinds: z.array(z.enum(kinds)).default(["silent", "backlog", "gap", "fork", "conflict", "failed_run"]),
      every: period.prefault("1m"),
      silent_after: period.prefault("1d"),
      silent_after_by_label: z
        .record(labelPair, period, { error: "must map labels to times, such as link=drive: 14d" })
        .default({}),
      backlog_window: period.prefault("1h"),
      gap_after: period.prefault("1d"),
    })
    .prefault({}),
};
export type AlertSettings = SettingsOf<typeof alertSettings>["alerts"];
