import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import picomatch from "picomatch";
import { Fault } from "../../../protocol/fault.js";
import { isWithin, unlessAbsent } from "../../platform/system/disk.js";
import { badFile, type FormatDefinition } from "../../table/formats/format.js";
import { formatNamed, formatOfExtension, formatsFor } from "../../table/formats/registry.js";

export interface Listed {
  path: string;
  /** Below the glob's fixed folders. */
  relative: string;
  size: number;
  mtimeMs: number;
  /** Changes whenever the file does. */
  stamp: string;
  /** It is a link to a file that is not below the glob's fixed folders. */
  leadsOut?: boolean;
}

const rotation = /[.-]\d[\d_-]*(\.gz)?$/;
const unfinished = /\.(part|tmp)$/;

/** `app.log` for `app.log.1`, `app.log-20260304.gz` and `app.log.gz`. */
export const liveName = (file: string): string =>
  file.replace(/\.gz$/, "").replace(/(\.[a-z]\w*)[.-]\d[\d_-]*$/i, "$1");

export const isArchive = (file: string): boolean => /\.(zip|tar|tgz|tar\.gz)$/i.test(file);

export const extensionFormat = (file: string): FormatDefinition | undefined =>
  formatOfExtension(path.extname(liveName(file)).slice(1));

/** The format that was given, or else the one that the file's extension names. */
export function formatOf(file: string, given?: string): FormatDefinition {
  const format = given ? formatNamed(given) : extensionFormat(file);
  if (format) return format;
  const names = formatsFor("file").map(({ name }) => name);
  throw badFile(
    "unknown_format",
    "Its extension names no format.",
    `Set \`format\` to ${names.join(", ")}, or narrow the glob.`,
  );
}

/** Tests paths against a glob, which is relative to `dir` unless it is absolute. */
export function matcher(glob: string, dir: string): { base: string; depth: number; test(file: string): boolean } {
  const scan = picomatch.scan(glob, { unescape: true });
  const literal = path.resolve(dir, glob);
  // Brackets and parentheses are common in the names of real files.
  if (!scan.isGlob || fs.existsSync(literal)) {
    const file = scan.isGlob ? literal : path.resolve(dir, scan.base);
    return { base: path.dirname(file), depth: 1, test: (other) => other === file };
  }
  const base = path.resolve(dir, scan.base);
  const matches = picomatch(scan.glob, { nocase: true });
  const depth = scan.glob.includes("**") ? Infinity : scan.glob.split("/").length;
  return { base, depth, test: (file) => matches(path.relative(base, file)) };
}

/** The files that match, oldest first. With `rotated`, also the numbered or dated copies of a name that matches. */
export async function listFiles(glob: string, dir: string, rotated = false): Promise<Listed[]> {
  const { base, depth, test } = matcher(glob, dir);
  const found: Listed[] = [];
  const wanted = (file: string): boolean =>
    (test(file) && (!unfinished.test(file) || unfinished.test(glob))) ||
    (rotated && rotation.test(file) && test(file.replace(rotation, "")));
  async function walk(folder: string, level: number): Promise<void> {
    for (const entry of (await unlessAbsent(fs.promises.readdir(folder, { withFileTypes: true }))) ?? []) {
      const file = path.join(folder, entry.name);
      if (entry.isDirectory()) {
        if (level < depth && !entry.name.startsWith(".") && entry.name !== "lost+found") await walk(file, level + 1);
      } else if (wanted(file)) {
        const stat = await unlessAbsent(fs.promises.stat(file));
        if (!stat?.isFile()) continue;
        const { size, mtimeMs } = stat;
        const target = entry.isSymbolicLink() ? await unlessAbsent(fs.promises.realpath(file)) : undefined;
        const leadsOut = target !== undefined && !isWithin(await fs.promises.realpath(base), target);
        found.push({ path: file, relative: path.relative(base, file), size, mtimeMs, stamp: stampOf(stat), leadsOut });
      }
    }
  }
  await walk(base, 1);
  return found.sort((a, b) => a.mtimeMs - b.mtimeMs || (a.path < b.path ? -1 : 1));
}

/** The device allows a deployed pipeline a folder, and a link in it could lead anywhere. */
export function linkFault(file: Listed, run: { isDeployed?: boolean }): Fault | undefined {
  if (!run.isDeployed || !file.leadsOut) return undefined;
  const message = "It is a link out of its folder, which a deployed pipeline may not follow.";
  return new Fault("forbidden", "not_allowed", message, "Name the file by its real path.");
}

export const stampOf = ({ size, mtimeMs, ctimeMs }: fs.Stats): string => `${size}:${mtimeMs}:${ctimeMs}`;

/** Equal for two listings only if no file has come, gone or changed. */
export function digestOfListing(files: Listed[], salt: unknown): string {
  const hash = createHash("sha256").update(JSON.stringify(salt));
  for (const file of files) hash.update(`${file.path}\0${file.stamp}\0`);
  return hash.digest("hex");
}

/** A time in the future comes from another clock, so nothing on this machine is writing that file. */
export const hasSettled = (file: { mtimeMs: number }, now: number, settleMs: number): boolean =>
  Math.abs(now - file.mtimeMs) >= settleMs;
