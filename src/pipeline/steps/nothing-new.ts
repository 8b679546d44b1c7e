import { digestOfListing, listFiles } from "../files/list.js";
import type { StepScope } from "../step.js";

/** Whether no file has come, gone or changed since a run dealt with them all. */
export async function nothingNew(glob: string, rotated: boolean, { node, digest, state }: StepScope): Promise<boolean> {
  const [files, dealtWith] = [await listFiles(glob, node.dir, rotated), await state("listing")];
  return (files.length === 0 && dealtWith === undefined) || digestOfListing(files, digest) === dealtWith;
}
