import { z } from "zod";
import { isSignedBy, lengthPrefixed, type SigningKey, sha256, signatureText } from "./crypto.js";
import { Fault, parseJsonOr } from "./fault.js";
import { artifactPath, hubId, priority, sha256Hex, spokeId } from "./names.js";
import { ranges } from "./ranges.js";
import { rerunPart } from "./reruns.js";

export const sequenceNumber = z.int().min(1);
export const epochId = z.string().regex(/^[0-9a-f]{16}$/, "must be 16 lowercase hex digits");
/** Unix milliseconds by the writer's clock. It informs people, and never decides order or identity. */
export const wallTime = z.int().min(-8.64e15).max(8.64e15);
const count = z.int().min(0);

/** The least and greatest `time` of some rows, in Unix milliseconds, rounded outwards. */
export const timeRange = z.object({ min: wallTime, max: wallTime }).refine(({ min, max }) => min <= max);
export type TimeRange = z.infer<typeof timeRange>;

export const maxEntryBytes = 256 * 1024;

/** One finished run of a pipeline. Fields that a reader does not know are kept, since they are signed. */
export const runRecord = z.looseObject({
  id: z.string(),
  pipeline: z.string(),
  /** The canonical digest of the pipeline's definition. */
  digest: z.string(),
  status: z.enum(["succeeded", "failed", "cancelled"]),
  started_at: wallTime,
  error: z.string().optional(),
  steps: z.array(z.looseObject({ id: z.string(), rows_in: count, rows_out: count, rejected: count })),
  /** What it read: a file or cursor, with the half-open range that it covered. */
  sources: z.array(z.looseObject({ source: z.string(), from: z.string().optional(), to: z.string().optional() })),
  checks: z.array(z.looseObject({ step: z.string(), check: z.string(), action: z.string(), failed: count })).optional(),
});
export type RunRecord = z.infer<typeof runRecord>;

const identity = { path: artifactPath, sha256: sha256Hex, size: count };

export const entry = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("artifact"),
    at: wallTime,
    ...identity,
    rows: count.optional(),
    run: z.string().optional(),
    /** One that makes no sense counts as unknown, so that it cannot block the ledger. */
    time: timeRange.optional().catch(undefined),
    /** As it was when it was declared, for a relay to go by. Unset means `normal`. */
    priority: priority.optional().catch(undefined),
  }),
  z.object({ kind: z.literal("run"), at: wallTime, run: runRecord }),
  /** The artifact that entry number `of` declared will not be delivered. */
  z.object({ kind: z.literal("loss"), at: wallTime, of: sequenceNumber, ...identity, reason: z.string() }),
  /** A source lost rows before the spoke could take them in, at some time between `from` and `until`. */
  z.object({
    kind: z.literal("source_gap"),
    at: wallTime,
    source: z.string(),
    /** Unset means that it may be any table. */
    tables: z.array(z.string()).optional(),
    /** Unset if it is not known when the loss began. */
    from: wallTime.optional(),
    until: wallTime,
    rows: count.optional(),
    reason: z.string(),
  }),
  /** The spoke left the epoch `parent` for `epoch`. Every later epoch repeats this entry. */
  z.object({
    kind: z.literal("fork"),
    at: wallTime,
    parent: epochId,
    epoch: epochId.optional(),
    /** `diverged`, the default: the hub has other entries. `rebuilt`: its state was lost. `joined`: it has a new identity. */
    cause: z.enum(["diverged", "rebuilt", "joined"]).optional(),
    /** Both epochs are known to agree up to this entry. */
    shared: count.optional(),
  }),
  /** The spoke no longer has these entries or their artifacts, and cannot send them again. */
  z.object({ kind: z.literal("checkpoint"), at: wallTime, pruned: ranges }),
  rerunPart.extend({ kind: z.literal("rerun"), at: wallTime }),
  /** A pipeline whose last run failed is no longer on the spoke, so no good run will follow. */
  z.object({ kind: z.literal("retired"), at: wallTime, pipeline: z.string() }),
  /** What the spoke did with the hub's order number `serial` under one name. */
  z.object({
    kind: z.literal("deploy"),
    at: wallTime,
    name: z.string(),
    serial: count,
    version: count,
    /** `outdated`: it had taken a later order already, and changed nothing. */
    outcome: z.enum(["applied", "removed", "refused", "outdated"]),
    error: z.string().optional(),
    /** The version that is in force afterwards, if one is, with the digest that its runs have. */
    running: z.object({ version: count, digest: z.string() }).optional(),
    /** With `refused`: it was tried, and undone. A 0.1.0 hub above a relay would take no further outcome. */
    reverted: z.boolean().optional(),
    /** What was done, for people and for programs. */
    detail: z.string().optional(),
    result: z.record(z.string(), z.unknown()).optional(),
  }),
]);
export type Entry = z.infer<typeof entry>;
export type ArtifactEntry = Extract<Entry, { kind: "artifact" }>;
export type SourceGap = Omit<Extract<Entry, { kind: "source_gap" }>, "kind" | "at">;
export type OrderReport = Extract<Entry, { kind: "deploy" }>;
export type LossEntry = Extract<Entry, { kind: "loss" }>;

const knownKinds = new Set<string>(entry.options.map((option) => option.shape.kind.value));
// A newer spoke's entries still chain and are stored; an older hub only does not act on them.
const futureEntry = z.object({ kind: z.string().refine((kind) => !knownKinds.has(kind)) }).transform(() => undefined);
const anyEntry = entry.or(futureEntry);

/** Whose chain it is. `hub` is the spoke's home hub, whoever carries the entries. */
export interface Chain {
  spoke: string;
  hub: string;
  epoch: string;
}

/** The hash before entry 1. */
export function chainStart({ spoke, hub, epoch }: Chain): string {
  return sha256(lengthPrefixed("hubward-epoch", spoke, hub, epoch));
}

/** `text` is the entry's JSON exactly as it was first written. */
export function chainHash(previous: string, seq: number, text: string): string {
  return sha256(lengthPrefixed("hubward-entry", previous, seq, text));
}

export function signHead(key: SigningKey, { spoke, hub, epoch }: Chain, seq: number, hash: string): string {
  return key.sign("hubward-head", spoke, hub, epoch, seq, hash);
}

export function isSignedHead(publicKey: string, signature: string, chain: Chain, seq: number, hash: string): boolean {
  return isSignedBy(publicKey, signature, "hubward-head", chain.spoke, chain.hub, chain.epoch, seq, hash);
}

const segmentHeader = z.object({
  spoke: spokeId,
  hub: hubId,
  epoch: epochId,
  first: sequenceNumber.max(2 ** 52),
  previous: sha256Hex,
  /** Over the hash of the last entry, which the reader recomputes. */
  signature: signatureText,
});

/** Consecutive entries that can be verified with nothing but the spoke's key. */
export interface LedgerSegment extends z.infer<typeof segmentHeader> {
  texts: string[];
}

export interface ChainedEntry {
  seq: number;
  text: string;
  hash: string;
  /** Unset for a kind that this version does not know. */
  entry: Entry | undefined;
}

export interface VerifiedSegment extends z.infer<typeof segmentHeader> {
  last: number;
  entries: ChainedEntry[];
}

/** A line for the header, then a line for each entry. */
export function encodeSegment({ texts, ...header }: LedgerSegment): Buffer {
  return Buffer.from(`${JSON.stringify(header)}\n${texts.join("\n")}\n`);
}

function badLedger(problem: string): Fault {
  const remedy = "Run `hubward verify` on the spoke, and send it again.";
  return new Fault("integrity", "bad_ledger", `A ledger segment is not valid: ${problem}.`, remedy);
}

/** Parses a segment and checks its chain and signature. The caller checks whose it is. */
export function readSegment(bytes: Buffer, publicKey: string): VerifiedSegment {
  const [headerText = "", ...texts] = bytes.toString().split("\n");
  if (texts.pop() !== "" || texts.length === 0) throw badLedger("it is empty or cut short");
  const header = parseJsonOr(segmentHeader, headerText, badLedger);
  if (header.first === 1 && header.previous !== chainStart(header)) throw badLedger("it starts from the wrong hash");
  let hash = header.previous;
  const chained = texts.map((text, index) => {
    hash = chainHash(hash, header.first + index, text);
    return { seq: header.first + index, text, hash };
  });
  const last = header.first + texts.length - 1;
  if (!isSignedHead(publicKey, header.signature, header, last, hash)) {
    throw badLedger(`entries ${header.first} to ${last} do not match the spoke's signature`);
  }
  const entries = chained.map(({ seq, text, hash }) => ({
    seq,
    text,
    hash,
    entry: parseJsonOr(anyEntry, text, (problem) => badLedger(`entry ${seq}: ${problem}`)),
  }));
  return { ...header, last, entries };
}
