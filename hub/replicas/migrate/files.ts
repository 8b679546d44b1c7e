import path from "node:path";
import { Fault } from "../../../protocol/fault.js";
import type { Report } from "../../../src/platform/http/progress.js";
import { eachAtOnce } from "../../../src/platform/system/at-once.js";
import { fileProblem } from "../../../src/platform/system/hash-file.js";
import type { Bucket } from "../../store/bucket/bucket.js";
import type { CatalogDb } from "../../tables/catalog/schema.js";
import type { ListedFile } from "../../tables/repair/files.js";
import { listedAfter, listedBytes, listedKinds } from "../../tables/repair/files.js";

/** Puts one file in the bucket, and reads it back. True if it had to be sent. */
async function copy(bucket: Bucket, dir: string, { location, sha256 }: ListedFile): Promise<boolean> {
  const refuse = (problem: string, remedy: string): Fault =>
    new Fault("integrity", "migrate_failed", `${location}: ${problem}`, remedy);
  const found = await bucket.download(location);
  if (found?.sha256 === sha256) return false;
  if (found) throw refuse("The bucket has other content under this name.", "Give storage.url a prefix of its own.");
  const file = path.join(dir, location);
  const problem = await fileProblem(file, sha256);
  if (problem)
    throw refuse(problem, "Unset state.url and storage.url, run `hubward verify --repair`, and set them again.");
  await bucket.create(location, { file });
  if ((await bucket.download(location))?.sha256 === sha256) return true;
  throw refuse("The bucket gave back other bytes than it was sent.", "Check the storage service.");
}

/** Copies every file that the state lists. One that an earlier try copied is only checked. */
export async function copyFiles(
  db: CatalogDb,
  dir: string,
  bucket: Bucket,
  report: Report,
): Promise<{ files: number; sent: number }> {
  const totals = { files: 0, sent: 0 };
  const progress = { label: "Copying files", done: 0, total: await listedBytes(db) };
  for (const kind of listedKinds) {
    for (let after: number | undefined = 0; after !== undefined; ) {
      const page: ListedFile[] = await listedAfter(db, kind, after);
      await eachAtOnce(
        page,
        async (file) => {
          progress.done += file.size;
          // What is known to be damaged has been asked for again.
          if (file.damage !== null && (await fileProblem(path.join(dir, file.location), file.sha256))) return;
          const isSent = await copy(bucket, dir, file);
          totals.files++;
          totals.sent += Number(isSent);
          report(progress);
        },
        8,
      );
      after = page.at(-1)?.id;
    }
  }
  return totals;
}
