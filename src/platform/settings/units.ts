import { z } from "zod";

function quantity(units: Record<string, number>, example: string): z.ZodType<number, string | number> {
  const error = `must be a number with a unit, such as ${example}`;
  return z.union([z.string(), z.number()], { error }).transform((value, context) => {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z/]*)$/.exec(String(value).trim().toLowerCase()) ?? [];
    const scale = Object.hasOwn(units, unit) ? units[unit] : undefined;
    if (amount !== undefined && Number(amount) === 0 && unit === "") return 0;
    if (amount !== undefined && scale !== undefined) return Math.round(Number(amount) * scale);
    context.addIssue({ code: "custom", message: error });
    return z.NEVER;
  });
}

const byteUnits = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 };
const bitUnits = { bit: 1 / 8, kbit: 1e3 / 8, mbit: 1e6 / 8, gbit: 1e9 / 8 };

/** Milliseconds, from `500ms`, `5s`, `10m`, `2h`, `30d` or `1w`. */
export const duration = quantity({ ms: 1, s: 1e3, m: 6e4, min: 6e4, h: 3.6e6, d: 8.64e7, w: 6.048e8 }, "30s, 5m or 7d");

/** Bytes, from a bare number, `5MB` or `2GiB`. */
export const size = quantity({ "": 1, ...byteUnits }, "500kB or 2GiB");

const perSecond = Object.entries({ ...byteUnits, ...bitUnits }).map(([unit, scale]) => [`${unit}/s`, scale]);

/** Bytes a second, from `64kbit/s` or `2MB/s`. */
export const rate: z.ZodType<number, string | number> = z
  .union([z.string(), z.number()])
  .refine((value) => !/b\/s/.test(String(value)), "could be bits or bytes: write Mbit/s or MB/s")
  .pipe(quantity(Object.fromEntries(perSecond), "64kbit/s or 2MB/s"));

/** A date, or a date and a time, as Unix milliseconds. A time with no offset is in UTC. */
export const instant: z.ZodType<number, string> = z.lazy(() =>
  z
    .string()
    .transform((text) => text.trim().replace(" ", "T"))
    .pipe(
      z.union([z.iso.date(), z.iso.datetime({ offset: true, local: true })], {
        error: "must be a time such as 2026-03-01T12:00:00Z",
      }),
    )
    .transform((text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text)),
);
