import type { BundleFormat } from "../../../protocol/bundle/layout.js";
import { Fault, type FaultBody, messageOf } from "../../../protocol/fault.js";
import type { AllowedPaths } from "../../../src/delivery/drives/allowed.js";
import {
  type Found,
  findBundles,
  inFolder,
  readSmall,
  unfinished,
  writeAck,
  writeEnclosures,
} from "../../../src/delivery/drives/drive.js";
import type { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { forkCode } from "../commit.js";
import type { Imported, Importer } from "./importer.js";
import { emptyTally, type Tally } from "./landing.js";

type Counts = Omit<Tally, "refused"> & { warnings: string[] };

export interface BundleResult extends Counts {
  dir: string;
  outcome: Imported["outcome"] | "refused";
  format?: BundleFormat;
  bundle_id?: string;
  spoke_id?: string;
  created_at?: string;
  imported_at?: string;
  /** Where its ack was written, unless that failed. */
  ack?: string;
  fault?: FaultBody;
}

/** The totals. The IDs and the time are set when there was one bundle, as Arc's clients expect. */
export interface ImportResult extends Counts, Pick<BundleResult, "bundle_id" | "spoke_id" | "created_at"> {
  imported: boolean;
  duration_ms: number;
  bundles: BundleResult[];
}

export const repeatCode = "already_imported";

async function importOne(
  importer: Importer,
  found: Found,
  counter: ProgressCounter,
  ackTo?: string,
): Promise<BundleResult> {
  const { disk } = importer.node.system;
  const { folder, format } = found;
  if (!format) throw unfinished();
  const bundle = await importer.open(format, (name, limit) => readSmall(folder, name, limit));
  const { ack, refused, imported_at, ...counts } = await importer.take(bundle, folder, folder, counter);
  const warnings = refused.map(({ message }) => message);
  const written = await writeAck(disk, { ...bundle, folder }, ack, ackTo).catch((error) => {
    warnings.push(`Its ack could not be written (${messageOf(error)}). Import it again with --ack-to DIR.`);
    return undefined;
  });
  if (written) warnings.push(...(await writeEnclosures(disk, written, (await bundle.enclosures?.()) ?? [])));
  return {
    ...{ dir: folder, format, bundle_id: bundle.id, spoke_id: bundle.spoke, ...counts, warnings, ack: written },
    ...{ created_at: isoTime(bundle.createdAt), imported_at: isoTime(imported_at) },
  };
}

/** Imports a bundle, or every bundle on a drive. One that is refused stops no other. */
export async function importDrive(
  importer: Importer,
  allowed: AllowedPaths,
  request: { path: string; ack_to?: string },
  counter: ProgressCounter,
): Promise<ImportResult> {
  const { clock } = importer.node.system;
  const startedAt = clock.elapsed();
  const root = await allowed.existing(request.path);
  const ackTo = request.ack_to && (await allowed.folder(request.ack_to));
  const bundles: BundleResult[] = [];
  for (const found of await findBundles(root, allowed.isOwn)) {
    if (found.ack && !found.format) continue;
    const { refused: _, ...nothing } = emptyTally();
    const result = await importOne(importer, found, counter, ackTo).catch((error: unknown): BundleResult => {
      if (counter.signal.aborted) throw error;
      const { folder: dir, format, id: bundle_id } = found;
      const fault = inFolder(dir, error);
      importer.node.log.warn({ dir, code: fault.code, err: fault.cause }, fault.message);
      return { dir, format, bundle_id, outcome: "refused", ...nothing, warnings: [], fault: fault.toJSON() };
    });
    bundles.push(result);
  }
  const total = (key: keyof Omit<Counts, "conflicts" | "warnings">): number =>
    bundles.reduce((sum, one) => sum + one[key], 0);
  const only = bundles.length === 1 ? bundles[0] : undefined;
  return {
    imported: bundles.some(({ outcome }) => outcome === "imported"),
    ...{ bundle_id: only?.bundle_id, spoke_id: only?.spoke_id, created_at: only?.created_at },
    ...{ committed: total("committed"), already_present: total("already_present"), partial: total("partial") },
    bytes_written: total("bytes_written"),
    conflicts: bundles.flatMap(({ conflicts }) => conflicts),
    warnings: bundles.flatMap(({ warnings }) => warnings),
    duration_ms: Math.round(clock.elapsed() - startedAt),
    bundles,
  };
}

/** What the route answers instead of 200, if anything. It carries the whole result. */
export function faultOf(result: ImportResult, path: string): Fault | undefined {
  const { bundles } = result;
  const faults = bundles.flatMap(({ fault }) => fault ?? []);
  const worst = faults.find(({ kind }) => kind === "integrity") ?? faults[0];
  if (worst) return Fault.fromJSON({ ...result, ...worst });
  const details = { ...result };
  if (bundles.length === 0) {
    return new Fault(
      "usage",
      "no_bundle",
      `No bundle is in ${path}.`,
      "Check the path, and that the drive is mounted.",
    );
  }
  const forked = bundles.find(({ outcome }) => outcome === "forked");
  if (forked) {
    const message = `The ledger in bundle ${forked.bundle_id} contradicts the one that the hub has of ${forked.spoke_id}.`;
    const remedy = "Take the drive back: its ack makes the spoke go on in a new epoch, and export everything again.";
    return new Fault("conflict", forkCode, message, remedy, { details });
  }
  if (result.imported) return undefined;
  const message = `${bundles.length === 1 ? `Bundle ${result.bundle_id}` : "Every bundle"} was imported before.`;
  return new Fault("conflict", repeatCode, message, "Nothing is needed. Take the drive back for its ack.", {
    details: { ...details, reason: "already imported", detail: message },
  });
}
