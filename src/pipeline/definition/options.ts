// Parts that several steps' schemas share.

import { z } from "zod";
import { destinationFields, destinationUrl, formatOf, mistakeIn } from "../../platform/calls/destination.js";
import { type Carrier, formatsFor } from "../../table/formats/registry.js";
import { timeFormatProblem } from "../../table/time-format.js";
import { parseType, typeNames } from "../../table/types.js";
import { isZone } from "../../table/zone-names.js";

export const name = z
  .string()
  .regex(/^[\p{L}\p{N}_][\p{L}\p{N}_-]{0,63}$/u, "must be up to 64 letters, digits, _ and -");

/** YAML reads `2024` and `true` as other things than text. */
export const scalarText = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.union([item.transform((one) => [one]), z.array(item).min(1)]);

export const columnNames = listOf(scalarText);

export const someOf = <T>(value: z.ZodType<T>): z.ZodType<Record<string, T>> =>
  z.record(z.string().min(1), value).refine((record) => Object.keys(record).length > 0, "must not be empty");

export const tableName = z
  .string()
  .regex(
    /^[\p{L}\p{N}_][\p{L}\p{N}_-]{0,63}\.[\p{L}\p{N}_][\p{L}\p{N}_-]{0,63}$/u,
    "must be database.table, such as plant.pumps",
  );

export const columnType = z.string().transform((text, context) => {
  const type = parseType(text);
  if (!type) context.addIssue({ code: "custom", message: `${text} is not a type; use ${typeNames}` });
  return type ?? z.NEVER;
});

/** The list is asked for at each check, since plugins add to it. */
export function formatName(carrier: Carrier, ...others: string[]): z.ZodType<string, string> {
  const names = (): string[] =>
    formatsFor(carrier)
      .flatMap(({ name, isolated }) => (isolated ? [] : name))
      .concat(others);
  return z
    .string()
    .check(({ value, issues }) => {
      if (!names().includes(value)) issues.push({ code: "invalid_value", values: names(), input: value });
    })
    .meta({ enum: names() });
}

function succeeds(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

export const timezone = z
  .string()
  .refine(
    (timeZone) => timeZone === "UTC" || succeeds(() => new Intl.DateTimeFormat("en", { timeZone })),
    "must be a time zone such as Europe/Berlin",
  );

/** A source's clock may also be at a fixed offset. */
export const sourceTimezone = z
  .string('must be text, such as Europe/Berlin or "-05:00"')
  .refine(isZone, 'must be a time zone such as Europe/Berlin, or an offset such as "-05:00"');

export const timeFormat = z.string().superRefine((format, context) => {
  const message = timeFormatProblem(format);
  if (message) context.addIssue({ code: "custom", message });
});

export const regularExpression = z
  .string()
  .refine((text) => succeeds(() => new RegExp(text)), "must be a regular expression");

/** Where a `notify` step or a hook sends its calls. */
export const destination = z
  .strictObject({
    url: destinationUrl,
    secret: z.string().min(1).optional().describe("Signs the calls. JSON needs it, and chat and mail do not"),
    ...destinationFields,
    password: z.string().min(1).optional(),
  })
  .superRefine((value, context) => {
    if (!URL.canParse(value.url)) return;
    const isUnsigned = formatOf(value) === "json" && !value.secret;
    const unsigned = "is needed to sign JSON. For a chat service, set format to slack, teams or mattermost";
    const [key, message] = mistakeIn(value) ?? (isUnsigned ? ["secret", unsigned] : []);
    // A key that is missing has no place in the file to point at.
    if (key)
      context.addIssue({
        code: "custom",
        ...(key in value ? { path: [key], message } : { message: `lacks ${key}, which ${message}` }),
      });
  });
