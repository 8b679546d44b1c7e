import { z } from "zod";
import { keyText } from "./crypto.js";
import { declaration } from "./declaration.js";
import { epochId, wallTime } from "./ledger.js";
import { hubId, plainText, spokeId } from "./names.js";
import { vitals } from "./notices.js";
import { rerunVerdict } from "./reruns.js";

export const maxParcelLabelBytes = 256 << 10;

/**
 * A parcel is this label as a line of JSON, then a pack of one spoke's ledger and artifacts as they came. It travels
 * as an artifact of the relay, whose signed ledger has its hash: that is how the relay vouches for the spoke's key.
 */
export const parcelLabel = z.object({
  version: z.literal(1, "must be 1; a later version needs a later Hubward"),
  /** The relay, and every hub below it. */
  through: z.array(hubId).max(1000),
  /** The chain that the pack's segments belong to, and its key. */
  spoke: spokeId,
  hub: hubId,
  epoch: epochId,
  key: keyText,
  head: z.int().min(0),
  /** Its device has been replaced. */
  abandoned: z.boolean(),
  /** The spoke is itself a relay, so its artifacts are parcels. */
  relay: z.boolean(),
  name: plainText(128),
  labels: z.record(z.string(), z.string()),
  heard_through: wallTime.optional(),
  /** The spoke's latest, by the relay's clock. Unset for a spoke that makes none. */
  declared: declaration.optional(),
  clock_skew_ms: z.number().optional(),
  vitals: vitals.optional(),
  /** What the relay has decided about the spoke's latest reruns. */
  reruns: z.array(rerunVerdict).optional(),
});
export type ParcelLabel = z.infer<typeof parcelLabel>;

export const parcelPath = (spoke: string, name: string): string => `relay/${spoke}/${name}.parcel`;
/** Ends the name of a parcel whose ledger entries also go up in another, so that its own absence hides nothing. */
export const bytesOnlyMark = ".bytes";
export const isParcelPath = (path: string): boolean => /^relay\/.*\.parcel$/.test(path);
