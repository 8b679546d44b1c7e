import type { Upload } from "../store/store.js";
import type { HubNode } from "./node.js";

/**
 * Finds room for `length` more bytes of an upload, or throws. Other unfinished uploads do not hold back one that has
 * begun, or two that fill the quota between them would wait for each other.
 */
export async function admitUpload(
  { storage, store: { staging } }: Pick<HubNode, "storage" | "store">,
  upload: Upload,
  offset: number,
  length: number,
): Promise<void> {
  const own = await staging.length(upload);
  await storage.admit(length, "coming", own > 0 ? (await staging.bytes()) - Math.min(own, offset) : 0);
}
