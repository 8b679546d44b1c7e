import { type BundleFormat, badBundle, layouts } from "../../../protocol/bundle/layout.js";
import { Fault } from "../../../protocol/fault.js";
import type { Greeting } from "../../../protocol/notices.js";
import { isOrderFileName } from "../../../protocol/order-files.js";
import type { Receipt } from "../../../protocol/receipt.js";
import { type DriveFile, undeclared } from "../../../src/delivery/drives/drive.js";
import type { HashingReader } from "../../../src/delivery/drives/hashing-reader.js";
import type { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import type { IdentityNode } from "../../identity/node.js";
import type { Credentials } from "../../identity/registry.js";
import type { LedgerNews } from "../../records/ledger/record.js";
import type { Spool } from "./spool.js";

/** Reads a manifest or another small file of a bundle, from a drive or from a courier's request. */
export type ReadHead = (name: string, limit: number) => Promise<Buffer>;

export interface Unpacking {
  folder: string;
  spool: Spool;
  reader: HashingReader;
  counter: ProgressCounter;
}

/** A bundle in any format, whose manifest has been found to be from a spoke of this hub. */
export interface Bundle {
  id: string;
  spoke: string;
  format: BundleFormat;
  /** By the spoke's clock. */
  createdAt: number;
  artifacts: number;
  bytes: number;
  /** The size of each file that it declares, beside the manifest. */
  files: Map<string, number>;
  /** Unset in Arc's form, which has no ledger. */
  ledger?: Omit<LedgerNews, "segments">;
  greeting?: Greeting;
  /** Checks every byte, and copies the artifacts into the spool as it does. */
  unpack(unpacking: Unpacking): Promise<void>;
  /** What the hub holds now, in the form that the spoke reads. */
  ack(answer: Pick<Receipt, "refused" | "fork">): Promise<Buffer>;
  /** The files that go back with that ack. Arc's form carries no orders. */
  enclosures?(): Promise<DriveFile[]>;
}

/** Refuses a bundle that is for another hub, or from a spoke that is unknown or disabled. A drive outlives a rotation. */
export async function signerOf(
  node: IdentityNode,
  format: BundleFormat,
  { spoke_id, hub_id }: { spoke_id: string; hub_id: string },
): Promise<Credentials & { secrets: string[] }> {
  const { manifest } = layouts[format];
  if (hub_id !== node.id) {
    throw badBundle(
      manifest,
      `it is for hub ${hub_id}, and this is hub ${node.id}.`,
      "Take it to that hub.",
      "wrong_hub",
    );
  }
  const credentials = await node.registry.credentials(spoke_id).catch((error: unknown) => {
    const { kind, message, remedy, code } = Fault.from(error);
    throw kind === "unauthenticated" ? badBundle(manifest, message, remedy, code) : error;
  });
  return {
    ...credentials,
    secrets: [credentials.secret, ...credentials.outgoingSecrets, ...credentials.formerSecrets],
  };
}

/** Refuses a folder with any file more, less, longer or shorter than the manifest says. */
export function checkListing({ files, format }: Bundle, found: Map<string, number>): void {
  const { manifest, ack } = layouts[format];
  for (const name of found.keys()) {
    if (!files.has(name) && name !== manifest && name !== ack && !isOrderFileName(name)) throw undeclared(name);
  }
  for (const [name, size] of files) {
    if (!found.has(name)) throw badBundle(name, "it is missing.");
    if (found.get(name) !== size) throw badBundle(name, `it has ${found.get(name)} bytes, and should have ${size}.`);
  }
}
