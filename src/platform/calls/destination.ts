// Where calls go, as `alerts` and `notify` both set it.
import { z } from "zod";

export const chats = ["slack", "teams", "mattermost"] as const;
export type Chat = (typeof chats)[number];

export const destinationUrl = z.url({
  protocol: /^(http|smtp)s?$/,
  error: "must be a URL that starts with http:// or https://, or with smtp:// or smtps:// for mail",
});

const address = z
  .string()
  .regex(/^[^\s\p{Cc}@<>()",;:]+@[^\s\p{Cc}@<>()",;:]+$/u, "must be one address, such as ops@example.com");

export const destinationFields = {
  format: z
    .enum(["json", ...chats])
    .optional()
    .describe("What the webhook takes, if its URL does not show it"),
  from: address.optional(),
  to: z.union([address, z.array(address).min(1).max(100)]).optional(),
};

export interface Destination {
  url: string;
  format?: "json" | Chat;
  /** Signs JSON. */
  secret?: string;
  from?: string;
  to?: string | string[];
  /** For the user in a mail server's URL. */
  password?: string;
}

/** Paths count as well as hosts, since Mattermost is on its owner's host and the others may be behind a gateway. */
const chatUrls: Record<Chat, RegExp> = {
  slack: /^hooks\.slack(-gov)?\.com\/services\/|\/services\/T[A-Z\d]+\/B[A-Z\d]+\/\w+$/,
  teams: /^[^/]*\.(webhook\.office\.com|logic\.azure\.(com|us)|api\.powerplatform\.(com|us))(:\d+)?\/|\/webhookb2\//,
  mattermost: /\/hooks\/[a-z\d]{26}$/,
};

export function chatAt(url: string): Chat | undefined {
  const { host, pathname } = new URL(url);
  return chats.find((chat) => chatUrls[chat].test(host + pathname));
}

export function formatOf({ url, format, secret }: Destination): "json" | "mail" | Chat {
  if (new URL(url).protocol.startsWith("smtp")) return "mail";
  const chat = chatAt(url);
  // Any program's webhook may have a path like Mattermost's, so one that has a secret is offered JSON first.
  return format ?? (chat === "mattermost" && secret ? undefined : chat) ?? "json";
}

/** The first key that is missing or out of place, and why. */
export function mistakeIn(destination: Destination): [key: keyof Destination, problem: string] | undefined {
  const isSet = (key: keyof Destination): boolean => destination[key] !== undefined;
  if (formatOf(destination) !== "mail") {
    const stray = (["to", "from", "password"] as const).find(isSet);
    return stray && [stray, "is for mail, which needs a url that starts with smtp:// or smtps://"];
  }
  const { hostname, pathname, search, username } = new URL(destination.url);
  if (!hostname || pathname.length > 1 || search) return ["url", "must be like smtp://USER@HOST:PORT, with no more"];
  if (isSet("format")) return ["format", "is for a webhook, and not for mail"];
  if (isSet("password") && !username) return ["url", "must name the password's user, as in smtp://USER@HOST:587"];
  const missing = (["to", "from"] as const).find((key) => !isSet(key));
  return missing && [missing, "is needed for mail"];
}
