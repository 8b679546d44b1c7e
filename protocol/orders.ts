import { z } from "zod";
import { epochId } from "./ledger.js";
import { artifactPath, plainText, sha256Hex } from "./names.js";

/** `deploy` is how 0.1.0 gives and takes orders: all of them each time, and only pipelines and rules with no files. */
export const orderTopics = { orders: "orders", deploy: "deploy", fetch: "fetch", stretches: "stretches" };

export const deployName = z.string().regex(/^[\w-]{1,64}$/, "must be up to 64 letters, digits, _ and -");
/** What was deployed has its own name. Any other order's starts with its kind, as in `file:tags.csv`. */
export const orderName = plainText(300);

/** These stay in force until another order under their name takes their place. */
type StandingKind = "pipeline" | "rules" | "settings" | "file";
/** These are done once. */
export const errandKinds = ["ask", "rerun", "upgrade"] as const;
export type ErrandKind = (typeof errandKinds)[number];
export type OrderKind = StandingKind | ErrandKind;
export const isErrand = (kind: string): boolean => errandKinds.some((one) => one === kind);

export const orderLimits = { textBytes: 256 << 10, files: 64, fileBytes: 1 << 30 };

/** A path that stays below the folder that it is put in. */
export const orderFileName = plainText(255).refine(
  (name) => !name.includes("\\") && name.split("/").every((part) => part !== "" && !part.startsWith(".")),
  "must be a relative path with no backslash, and no part that starts with a dot",
);

/** A file that goes with an order. Its bytes travel apart, and the signed hash vouches for them. */
export const orderFile = z.object({
  name: orderFileName,
  sha256: sha256Hex,
  size: z.int().min(0).max(orderLimits.fileBytes),
});
export type OrderFile = z.infer<typeof orderFile>;

/** What a spoke is to do under one name. */
export const order = z.object({
  name: orderName,
  /** Rises with each order under this name for this spoke, a rollback included. */
  serial: z.int().min(1),
  version: z.int().min(1),
  /** Any text, so that a kind from a later release is refused by itself. */
  kind: z.string().max(32),
  /** YAML for what is deployed, a file's name, or an errand's JSON. Unset to remove what is there, or call it off. */
  text: z.string().optional(),
  files: z.array(orderFile).max(orderLimits.files).optional(),
});
export type Order = z.infer<typeof order>;

/** The orders that this epoch's ledger has not answered. Naming the epoch keeps an old drive from replaying them. */
export const ordersNotice = z.object({ epoch: epochId, orders: z.array(order) });

export const askSubject = z.enum(["logs", "doctor", "status"]);
export type AskSubject = z.infer<typeof askSubject>;
/** The text of an `ask`. */
export const askOrder = z.object({ for: askSubject });

/** Artifacts that the hub wants now, whatever their priority. */
export const fetchNotice = z.object({ asked_at: z.number(), paths: z.array(artifactPath) });

/**
 * The same by time: a table's artifacts that may have a row from `from` until before `until`. Only the ledger entries
 * from `first` to `last` count, so that no more is sent than the hub has put a size on.
 */
export const stretch = z.object({
  table: z.string(),
  from: z.int(),
  until: z.int(),
  first: z.int(),
  last: z.int(),
  asked_at: z.number(),
});
export type Stretch = z.infer<typeof stretch>;
