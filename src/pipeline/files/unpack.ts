// A listed file as the plain files that it holds: itself, the members of an archive, or the sheets of a workbook.
import fs from "node:fs";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import picomatch from "picomatch";
import { codeOf, Fault } from "../../../protocol/fault.js";
import { badFile, type FormatOptions, type Member } from "../../table/formats/format.js";
import { extensionFormat, formatOf, isArchive } from "./list.js";

type Options = FormatOptions & { format?: string; encoding?: string };

export interface PlainFile {
  /** Where its bytes are. */
  local: string;
  /** The names that lead to it inside the listed file. */
  inside: string[];
  options: Options;
}

export const holdsFiles = (file: string, format?: string): boolean =>
  isArchive(file) || formatOf(file, format).unpack !== undefined;

function isWanted(name: string, { members, format }: Options): boolean {
  // macOS and editors add hidden files.
  if (/(^|\/)(\.|__MACOSX\/|~\$)/.test(name)) return false;
  if (members !== undefined)
    return name === members || picomatch.isMatch(name, members, { nocase: true, basename: !members.includes("/") });
  return format !== undefined || extensionFormat(name) !== undefined;
}

/** Only unzipping tells the size of a zipped member. Any damage is left for its reader to report. */
async function spendUnzipped(local: string, member: Member): Promise<void> {
  const unzipped = createGunzip({ chunkSize: 512 * 1024 });
  pipeline(fs.createReadStream(local), unzipped).catch(() => {});
  try {
    for await (const { length } of unzipped) member.spend?.(length);
  } catch (error) {
    if (!codeOf(error)?.startsWith("Z_")) throw error;
  }
}

/** Copies a member to a folder of its own, under a name that keeps only its extension. */
async function copyOut(member: Member, folder: string, parent: string): Promise<string> {
  const ending = /(\.\w{1,10}([.-]\d[\d_-]{0,20})?)?(\.gz)?$/.exec(member.as ? "" : member.name)?.[0];
  const local = path.join(folder, `member${ending}`);
  await pipeline(await member.chunks(), fs.createWriteStream(local));
  if (/\.gz$/i.test(local)) await spendUnzipped(local, member);
  const writtenAt = new Date(member.writtenAt ?? fs.statSync(parent).mtimeMs);
  await fs.promises.utimes(local, writtenAt, writtenAt);
  return local;
}

/** Each is in `scratch` until the next is asked for. A member that cannot be unpacked is given as its fault. */
export async function* plainFilesOf(
  file: PlainFile,
  scratch: string,
  passed: string[] = [],
): AsyncGenerator<PlainFile | Fault> {
  const { local, inside, options } = file;
  const format = isArchive(local)
    ? undefined
    : options.format
      ? formatOf(local, options.format)
      : extensionFormat(local);
  if (!isArchive(local) && !format?.unpack) return yield file;
  if (!format && inside.length > 0)
    throw badFile("bad_archive", "It is an archive inside an archive.", "Leave it out with `members`.");
  const unpack = (await format?.unpack?.()) ?? (await import("../../table/formats/archive.js")).membersOf;
  let count = 0;
  for await (const member of unpack(local, options)) {
    if (!format && !isWanted(member.name, options)) {
      passed.push(member.name);
      continue;
    }
    count++;
    const folder = await fs.promises.mkdtemp(path.join(scratch, "unpacked-"));
    try {
      const own = member.as ? { ...options, ...member.as, encoding: undefined } : options;
      yield* plainFilesOf(
        { local: await copyOut(member, folder, local), inside: [...inside, member.name], options: own },
        scratch,
      );
    } catch (error) {
      yield inMember(error, [member.name]);
    } finally {
      await fs.promises.rm(folder, { recursive: true, force: true });
    }
  }
  if (count > 0 || passed.length === 0) return;
  const message = `None of its files is one to read: it has ${passed.slice(0, 10).join(", ")}.`;
  throw new Fault(
    "bad_data",
    "no_members",
    message,
    "Set `members` to those with rows, and `format` if their extension names none.",
    { details: { members: passed.slice(0, 100) } },
  );
}

export function inMember(error: unknown, inside: string[]): Fault {
  const { kind, code, message, remedy, details } = Fault.from(error);
  return new Fault(kind, code, inside.length > 0 ? `${inside.join("/")}: ${message}` : message, remedy, { details });
}
