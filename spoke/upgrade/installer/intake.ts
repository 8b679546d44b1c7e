// The installer's only look into the daemon's folder. It trusts nothing there, and writes nothing there.
import fs from "node:fs";
import path from "node:path";
import type { z } from "zod";
import { keysIn, verifyRelease } from "../../../protocol/release/keys.js";
import { misfit, type Release } from "../../../protocol/release/release.js";
import { realDisk } from "../../../src/platform/system/disk.js";
import { type Places, type Request, refusal } from "../handover.js";
import type { Installed } from "../installed.js";
import { needRoom, writePackage } from "../package-file.js";

const longestNote = 16 << 10;
/** Linux's O_PATH, which finds a file and does not open it. */
const pathOnly = 0o10000000;

/**
 * Only a plain file of the daemon's own will do, so that no link leads to anyone else's. It does not take on that user,
 * which Debian's Node refuses to do.
 */
function openDaemons({ dir }: Places, file: string): number | undefined {
  let found: number | undefined;
  try {
    found = fs.openSync(file, pathOnly | fs.constants.O_NOFOLLOW);
    const stat = fs.fstatSync(found);
    if (!stat.isFile() || stat.uid !== fs.statSync(dir).uid) return undefined;
    // A lease that its owner holds would make a blocking open wait.
    return fs.openSync(`/proc/self/fd/${found}`, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  } catch {
    return undefined;
  } finally {
    if (found !== undefined) fs.closeSync(found);
  }
}

/** What is not a sound note counts as none. */
export function readNote<T>(places: Places, name: "request" | "word", schema: z.ZodType<T>): T | undefined {
  const descriptor = openDaemons(places, places.daemons(name));
  if (descriptor === undefined) return undefined;
  try {
    const bytes = Buffer.alloc(longestNote);
    return schema.parse(JSON.parse(bytes.toString("utf8", 0, fs.readSync(descriptor, bytes))));
  } catch {
    return undefined;
  } finally {
    fs.closeSync(descriptor);
  }
}

function pinnedKeys({ pinnedKeys: file }: Places): string[] {
  if (!fs.existsSync(file)) return [];
  for (const place of [file, path.dirname(file)]) {
    const stat = fs.lstatSync(place);
    // A link's mode lets everyone write.
    if (stat.uid !== process.geteuid?.() || stat.mode & 0o022) {
      throw refusal(`${place} must be root's, and no link, and nobody else may write to it.`);
    }
  }
  return keysIn(fs.readFileSync(file, "utf8"));
}

/** Copies the package to where only root writes, and throws unless that copy is a signed step up from `installed`. */
export async function takeIn(places: Places, asked: Request, installed: Installed): Promise<Release> {
  const release = verifyRelease(pinnedKeys(places), asked.release);
  const problem = misfit(release, installed.id);
  if (problem) throw refusal(problem);
  // For this copy, and for the old version's package.
  needRoom(realDisk, places.installers(), 2 * release.size);
  const fd = openDaemons(places, places.daemons("package"));
  if (fd === undefined) throw refusal("The package that was handed to the installer is not a plain file.");
  const blocks = fs.createReadStream("", { fd, start: 0, end: release.size - 1, highWaterMark: 1 << 20 });
  const sha256 = await writePackage(realDisk, places.installers("new.deb"), blocks);
  if (sha256 !== release.sha256) throw refusal("The package is not the one that was signed.");
  return release;
}
