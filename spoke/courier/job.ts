import type { Seal } from "../../protocol/bundle/seal.js";
import type { Delivery } from "../../src/delivery/delivery.js";
import type { ProgressCounter } from "../../src/delivery/drives/progress-counter.js";
import type { BundleFolder } from "./bundle-folder.js";
import type { Bundle, Bundles } from "./bundles.js";

/** What a writer works with. */
export interface ExportJob {
  delivery: Delivery;
  bundles: Bundles;
  bundle: Bundle;
  folder: BundleFolder;
  seal?: Seal;
  counter: ProgressCounter;
  /** Bytes that it may add to the drive. */
  room: number;
  limit: number;
  packBytes: number;
  /** What a file costs the drive beside its content. */
  fileOverhead: number;
  /** The ledger's head before this export looked for new files. */
  freshAfter: number;
  warnings: string[];
}
