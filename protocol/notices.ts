import { z } from "zod";
import { keyText, sha256 } from "./crypto.js";
import { declaration } from "./declaration.js";
import { installedPackage } from "./release/release.js";

/** Enough of a hash to tell versions of a thing apart. It proves nothing. */
export const tagOf = (text: string): string => sha256(text).slice(0, 16);
const tag = z.string().max(16);
const topic = z.string().regex(/^[a-z_]{1,32}$/);
const bytes = z.number().min(0);

export const vitalsLimits = { problems: 5, problemLength: 200, links: 3, tables: 6, nameLength: 64 };

/** What one link has carried in a UTC month, both ways, with packet headers. */
export const linkBill = z.object({
  link: z.string().max(64),
  /** The sum of its tables, `other_tables_bytes` and `overhead_bytes`. */
  bytes,
  /** The month's total, if it goes on at the same rate. */
  projected_bytes: bytes,
  /** Less than a day has been counted, so `projected_bytes` takes `bytes` for a whole day's, and is not shown. */
  is_early: z.boolean().optional(),
  /** What its budgets allow in the month. */
  budget_bytes: bytes.optional(),
  /** The dearest first. A file outside any table counts under its top folder, such as `video/`. */
  tables: z.array(z.object({ table: z.string(), bytes })),
  other_tables_bytes: bytes.optional(),
  /** Headers, receipts, heartbeats and connections. */
  overhead_bytes: bytes,
});
export type LinkBill = z.infer<typeof linkBill>;

/** `as_of` is by the spoke's clock, and names the month. */
export const bill = z.object({ as_of: z.iso.datetime(), links: z.array(linkBill).max(64) });
export type Bill = z.infer<typeof bill>;

/** How a spoke is doing, for people. Nothing is decided on it. */
export const vitals = z.object({
  version: z.string().max(64),
  /** What dpkg has installed. On a link it is sent only now and then, and the hub keeps the last one. */
  package: installedPackage.optional().catch(undefined),
  disk: z.object({ free: bytes, total: bytes }).optional(),
  /** Of the metered link that is nearest to its limit. */
  budget: z
    .object({
      ...{ link: z.string().max(64), period: z.enum(["daily", "monthly"]), used: bytes, limit: bytes },
      /** It holds back all that is not urgent, or everything. */
      spent: z.boolean().optional(),
    })
    .optional(),
  /** Sent only now and then. The hub keeps the last one. */
  bill: bill.optional().catch(undefined),
  /** How long a link's batch may keep it from calling. */
  quiet_ms: z.number().min(0).optional(),
  /** Why its own status is not healthy. */
  problems: z.array(z.string().max(vitalsLimits.problemLength)).max(vitalsLimits.problems).optional(),
});
export type Vitals = z.infer<typeof vitals>;

/** Differs between two vitals when the later must not wait. */
export const newsIn = ({ problems, budget, bill, quiet_ms, package: installed }: Partial<Vitals> = {}): string =>
  JSON.stringify([problems, budget?.spent && budget.link, bill?.as_of, quiet_ms, installed]);

/** What a spoke says of itself by either route: in a request's contact, or in a bundle's manifest. */
export const greeting = z.object({
  /** The tag of the hub's key that it trusts, which must sign the answer. */
  hub_key: tag.optional(),
  /** The X25519 key that a new secret is encrypted to. */
  box_key: keyText.optional(),
  /** The topics that it listens to, each with the tag of the last notice that it took. */
  heard: z.record(topic, tag).optional(),
  vitals: vitals.optional(),
  declared: declaration.optional(),
});
export type Greeting = z.infer<typeof greeting>;

/** What the hub says back, inside its signed receipt. */
export const news = z.object({
  /** The latest word on each topic that the spoke has not heard yet. */
  notices: z.record(topic, z.unknown()).optional(),
  /** Takes the place of the secret with the tag `replaces`. */
  new_secret: z.object({ replaces: tag, boxed: z.base64url() }).optional(),
  /** Take the place of the key that signed this. */
  new_keys: z.object({ public_key: keyText, seal_key: keyText }).optional(),
  /** The hub took no declaration: it lacks the holds that `declared.same` names, or the digests differ. */
  repeat_holds: z.boolean().optional(),
});
export type News = z.infer<typeof news>;
