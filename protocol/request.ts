import { z } from "zod";
import { type Field, keyText } from "./crypto.js";
import { epochId, wallTime } from "./ledger.js";
import { greeting } from "./notices.js";

export const packRoute = "/api/v1/sync/pack";
/** How far a request's timestamp may be from the hub's clock. */
export const freshnessSeconds = 300;

/** What makes a sync request one of a kind. Every MAC covers it. */
export interface Stamp {
  spoke: string;
  hub: string;
  nonce: string;
  /** Unix seconds. */
  timestamp: number;
}

export const stampHeaders = {
  spoke: "x-arc-spoke-id",
  hub: "x-arc-sync-hubid",
  nonce: "x-arc-sync-nonce",
  timestamp: "x-arc-sync-timestamp",
  mac: "x-arc-sync-mac",
} as const;

export const packHeaders = { contact: "x-hubward-contact", signature: "x-hubward-signature" } as const;

/** What a spoke says of itself with each pack. */
export const contact = greeting.extend({
  key: keyText,
  epoch: epochId,
  /** The number of its last ledger entry. */
  head: z.int().min(0),
  /** Its own clock, uncorrected. */
  clock: wallTime,
  /** The digest of what it believes the hub holds. If the hub's differs, the receipt lists everything. */
  digest: z
    .string()
    .regex(/^[0-9a-f]{16}([0-9a-f]{48})?$/, "must be a SHA-256, or its first 16 digits")
    .optional(),
  /** It can use the compact wire. These are the writers that it believes the hub to have. */
  compact: z.array(z.int()).max(256).optional(),
  /** It is hashing a file of this size, and asks whether it may send early bytes. */
  early: z.int().min(0).optional(),
});
export type Contact = z.infer<typeof contact>;

/** What both the MAC and the spoke's signature cover. The body needs neither: each part of it is signed or hashed. */
export function packFields({ nonce, spoke, hub, timestamp }: Stamp, contactText: string): Field[] {
  return ["hubward-pack", nonce, spoke, hub, contactText, timestamp];
}

// Header values are raw UTF-8, and Node reads and writes them as Latin-1.
export const toHeader = (value: Field): string => Buffer.from(String(value)).toString("latin1");
export const fromHeader = (value: string): string => Buffer.from(value, "latin1").toString();

export function headersOf(stamp: Stamp, mac: string): Record<string, string> {
  const values = { ...stamp, mac };
  return Object.fromEntries(
    Object.entries(stampHeaders).map(([field, name]) => [name, toHeader(values[field as keyof typeof values])]),
  );
}
