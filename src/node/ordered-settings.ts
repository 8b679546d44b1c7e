// The settings that a hub can give a spoke. Any other decides who the spoke is, whom it trusts, or what it may lose.

import { z } from "zod";
import { Fault, parseOr } from "../../protocol/fault.js";
import { deliverySettings } from "../delivery/link/settings.js";
import { mqttSettings } from "../live/mqtt/settings.js";
import { keepSynced, storageLimits } from "../platform/settings/node.js";
import { secretIn } from "../platform/settings/secret-variable.js";
import { duration } from "../platform/settings/units.js";
import { parseYaml } from "../platform/text/yaml.js";

/** Below these a link could not bring the order that mends it. */
const least = { rate: 100, budget: 20_000 };
const longestWaitMs = 86_400_000;

/** A shorter one can pass its trial on a good day, and then burn the budget or break off every request. */
const isWait = (ms: number, leastSeconds: number): boolean => ms >= leastSeconds * 1000 && ms <= longestWaitMs;
const wait = (leastSeconds: number): typeof duration =>
  duration.refine((ms) => isWait(ms, leastSeconds), `must be from ${leastSeconds}s to a day`);

const links = deliverySettings.links.unwrap().superRefine((all, context) => {
  for (const [at, link] of all.entries()) {
    const refuse = (key: string, message: string): void =>
      context.addIssue({ code: "custom", path: [at, key], message });
    if ((link.rate ?? Infinity) < least.rate) refuse("rate", `must be ${least.rate} bytes a second or more`);
    if (link.heartbeat !== undefined && !isWait(link.heartbeat, 1)) refuse("heartbeat", "must be from 1s to a day");
    if (link.monthly_budget && (link.reserve?.bytes ?? link.reserve?.share) === 0) {
      refuse("reserve", "must be above zero, or a spent budget would cut the spoke off until the month ends");
    }
    for (const key of ["daily_budget", "monthly_budget"] as const) {
      if ((link[key] ?? Infinity) < least.budget) refuse(key, "must be 20kB or more, or the link could carry nothing");
    }
  }
});

const orderedSettings = z
  .strictObject({
    links,
    priorities: deliverySettings.priorities.unwrap(),
    sync: z.strictObject({ heartbeat: wait(1), stall_timeout: wait(5), max_backoff: wait(1) }).partial(),
    retention: z.strictObject({ keep_synced: keepSynced }).partial(),
    storage: storageLimits.pick({ quota: true }),
    /** By broker. Null takes away one of the device's own. */
    mqtt: z.record(mqttSettings.unwrap().keyType, mqttSettings.unwrap().valueType.nullable()),
  })
  .partial();
export type OrderedSettings = z.output<typeof orderedSettings>;

const settableKey =
  /^(links|priorities|mqtt|sync\.(heartbeat|stall_timeout|max_backoff)|retention\.keep_synced|storage\.quota)(\.|$)/;
const settable =
  "The hub can set links, priorities, mqtt, retention.keep_synced, storage.quota, and the heartbeat, stall_timeout and max_backoff of sync.";

/** Each setting of a file under its dotted key, as it was written. A section that is a list counts as one. */
export function writtenSettings(text: string): [key: string, value: unknown][] {
  const { settings = {} } = parseYaml(text).toJS() ?? {};
  return Object.entries(settings ?? {}).flatMap(([section, value]): [string, unknown][] => {
    const isSection = typeof value === "object" && value !== null && !Array.isArray(value);
    return isSection ? Object.entries(value).map(([key, inner]) => [`${section}.${key}`, inner]) : [[section, value]];
  });
}

/** Reads a file that has only `settings:`, as the hub deploys it. */
export function parseOrderedSettings(name: string, text: string): OrderedSettings {
  const refuse = (problem: string): Fault => new Fault("usage", "bad_settings", `${name}: ${problem}.`, settable);
  const document = parseYaml(text);
  if (document.errors[0]) throw refuse(document.errors[0].message.split("\n")[0] ?? "");
  const written = writtenSettings(text);
  const own = written.find(([key]) => !settableKey.test(key));
  if (own) throw refuse(`${own[0]} cannot be set from the hub`);
  if (written.length === 0) throw refuse("it has no setting under `settings`");
  const { settings } = parseOr(z.strictObject({ settings: orderedSettings }), document.toJS(), refuse);
  for (const [broker, one] of Object.entries(settings.mqtt ?? {})) {
    if (one?.password && !secretIn(one.password)) throw refuse(`mqtt.${broker}.password must be \${secret.NAME}`);
  }
  return settings;
}
