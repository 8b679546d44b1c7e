import fs from "node:fs";
import path from "node:path";
import { Fault } from "../../../../../protocol/fault.js";

/** Byte 18 of the header is 2 in WAL mode. */
async function isInWalMode(file: string): Promise<boolean> {
  const handle = await fs.promises.open(file);
  return handle
    .read(Buffer.alloc(1), 0, 1, 18)
    .then(({ buffer }) => buffer[0] === 2)
    .finally(() => handle.close());
}

function stampOf(file: string): string {
  const stats = ["", "-wal", "-shm"].map((end) => fs.statSync(file + end, { bigint: true, throwIfNoEntry: false }));
  return stats.map((stat) => `${stat?.size}:${stat?.ctimeNs}`).join();
}

/**
 * Where to open a database so that nothing is left beside it. Even a reader of a database in WAL mode creates its
 * -wal and -shm files, which its owner then may not write. So one that its application has closed is read from a copy.
 */
export async function fileToOpen(given: string, scratch: string): Promise<string> {
  const file = await fs.promises.realpath(given);
  const before = stampOf(file);
  const hasLog = fs.existsSync(`${file}-wal`);
  if ((hasLog && fs.existsSync(`${file}-shm`)) || !(await isInWalMode(file))) return file;
  await fs.promises.mkdir(scratch, { recursive: true });
  const copy = path.join(await fs.promises.mkdtemp(path.join(scratch, "sqlite-")), "source.db");
  for (const end of hasLog ? ["", "-wal"] : [""]) {
    await fs.promises.copyFile(file + end, copy + end, fs.constants.COPYFILE_FICLONE);
  }
  if (stampOf(file) === before) return copy;
  throw new Fault("busy", "database_busy", `${given} changed while it was being copied.`, "Try again.");
}
