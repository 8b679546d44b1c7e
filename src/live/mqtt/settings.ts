import { z } from "zod";
import {
  formatName,
  regularExpression,
  sourceTimezone,
  tableName,
  timeFormat,
} from "../../pipeline/definition/options.js";
import { formatNamed } from "../../table/formats/registry.js";
import { filtersOverlap, isFilter, wildcardCount } from "./topics.js";

/** Sequence numbers count all of an edge node's messages, so a filter must take each kind, from each of its devices. */
const wholeEdgeNodes = /^((spBv1\.0|\+)\/([^/]+\/(\+\/([^/]+\/)?)?)?)?#$/;

function optionsOf(name: string): string[] {
  if (name === "sparkplug") return ["table", "rebirth"];
  const { namesTables, options = [] } = formatNamed(name);
  if (namesTables) return ["database", ...options];
  return name === "value" ? ["table"] : ["table", "time", "time_format", "timezone", ...options];
}

// The return types of these schemas are the schemas themselves, so they are left to inference.
const subscription = () =>
  z
    .strictObject({
      topic: z.string().refine(isFilter, "must be a topic, in which + is one whole level and # is all the rest"),
      /** A name for each wildcard, or `_` to leave one out. */
      columns: z
        .array(z.string().regex(/^(?!(time|topic)$)\w{1,255}$/i, "must be a name other than time or topic"))
        .optional(),
      format: formatName("message", "sparkplug").default("json"),
      table: tableName.optional(),
      database: z
        .string()
        .regex(/^(?!hubward$)[\w-]{1,64}$/i, "must be letters, digits, _ and -")
        .optional(),
      precision: z.enum(["ns", "us", "ms", "s"]).optional(),
      time: z.string().min(1).optional(),
      time_format: timeFormat.optional(),
      timezone: sourceTimezone.optional(),
      pattern: regularExpression.optional(),
      rebirth: z.boolean().optional(),
    })
    .superRefine((options, context) => {
      const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
      const { format, topic, columns } = options;
      const takes = optionsOf(format);
      for (const key of ["table", "database", "precision", "time", "time_format", "timezone", "pattern", "rebirth"]) {
        if (key in options && !takes.includes(key)) refuse(key, `does nothing for the format ${format}`);
      }
      const target = takes.includes("database") ? "database" : "table";
      if (!options[target]) refuse(target, `is needed for the format ${format}`);
      if (format === "sparkplug" && columns) refuse("columns", "does nothing for the format sparkplug");
      if (format === "sparkplug" && !wholeEdgeNodes.test(topic))
        refuse(
          "topic",
          "must be spBv1.0/#, spBv1.0/GROUP/# or spBv1.0/GROUP/+/NODE/#, since no message may be left out",
        );
      const count = wildcardCount(topic);
      if (columns && columns.length !== count)
        refuse("columns", `must have a name for each of the topic's ${count} wildcards`);
    });

const broker = () =>
  z
    .strictObject({
      url: z
        .url({ protocol: /^(mqtts?|wss?)$/, error: "must start with mqtt://, mqtts://, ws:// or wss://", abort: true })
        .refine((url) => !new URL(url).password, "must not hold a password; use `password`"),
      username: z.string().optional(),
      password: z.string().optional(),
      client_id: z.string().min(1).optional(),
      /** PEM files. */
      ca: z.string().optional(),
      cert: z.string().optional(),
      key: z.string().optional(),
      subscribe: z.array(subscription()).min(1).max(100),
    })
    .superRefine(({ url, ca, cert, key, username, password, subscribe }, context) => {
      const refuse = (message: string): void => context.addIssue({ code: "custom", message });
      if ((ca ?? cert ?? key) && !/^(mqtts|wss)/.test(url)) refuse("ca, cert and key need an mqtts:// or wss:// URL");
      if (!cert !== !key) refuse("cert and key go together");
      if (password && !username) refuse("a password needs a username");
      for (const [at, { topic }] of subscribe.entries()) {
        const other = subscribe.slice(0, at).find((earlier) => filtersOverlap(earlier.topic, topic));
        if (other) refuse(`${other.topic} and ${topic} overlap, so the broker could send a message twice`);
      }
    });

/** Brokers by name. `z.lazy` spares a node that has none the schema's memory. */
export const mqttSettings = z.record(z.string().regex(/^[\w-]{1,64}$/), z.lazy(broker)).default({});

export type BrokerSettings = z.output<ReturnType<typeof broker>>;
export type Brokers = Record<string, BrokerSettings>;
export type Subscription = BrokerSettings["subscribe"][number];
