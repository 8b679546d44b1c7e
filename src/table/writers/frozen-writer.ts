import type { WriterId } from "../../../protocol/values/recipe.js";
import type { Sheet } from "../../../protocol/values/sheet.js";

/**
 * A Parquet writer that gives the same bytes for the same rows, everywhere and for ever: hubs write files again with
 * it. Any change to its output needs a new writer with a new ID, and the old one stays.
 */
export interface FrozenWriter {
  readonly id: WriterId;
  /** `undefined` if it does not take such rows. */
  write(sheet: Sheet): Uint8Array | undefined;
  /** The rows of a file that it wrote. For any other file it may throw, or give rows that do not write that file. */
  read(bytes: Uint8Array): Sheet | undefined;
}
