import { z } from "zod";
import { keyText, sha256 } from "./crypto.js";
import { declaration } from "./declaration.js";

/** Enough of a hash to tell versions of a thing apart. It proves nothing. */
export const tagOf = (text: string): string => sha256(text).slice(0, 16);
const tag = z.string().max(16);
const topic = z.string().regex(/^[a-z_]{1,32}$/);
const bytes = z.number().min(0);

export const vitalsLimits = { problems: 5, problemLength: 200 };

/** How a spoke is doing, for people. Nothing is decided on it. */
export const vitals = z.object({
  version: z.string().max(64),
  disk: z.object({ free: bytes, total: bytes }).optional(),
  /** Of the metered link that is nearest to its limit. */
  budget: z
    .object({ link: z.string().max(64), period: z.enum(["daily", "monthly"]), used: bytes, limit: bytes })
    .optional(),
  /** Why its own status is not healthy. */
  problems: z.array(z.string().max(vitalsLimits.problemLength)).max(vitalsLimits.problems).optional(),
});
export type Vitals = z.infer<typeof vitals>;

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
  /** The hub does not have the holds that `declared.same` names, and took no declaration. */
  repeat_holds: z.boolean().optional(),
});
export type News = z.infer<typeof news>;
