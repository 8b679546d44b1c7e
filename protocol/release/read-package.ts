import path from "node:path";
import { Readable } from "node:stream";
import zlib from "node:zlib";
import { extract } from "tar-stream";
import { ZSTDDecoder } from "zstddec/stream";
import { Fault, messageOf } from "../fault.js";
import { tagOf } from "../notices.js";
import {
  badPackage,
  byPlace,
  type Contents,
  controlFolder,
  type HeldMember,
  held,
  identify,
  listingPath,
  parseFields,
} from "./contents.js";
import { type InstalledPackage, releaseLimits } from "./release.js";

export interface Package extends Contents<HeldMember> {
  /** What a spoke that has it installed says. */
  id: InstalledPackage;
}

const arHeaderBytes = 60;

function* partsOf(deb: Buffer): Generator<[name: string, bytes: Buffer]> {
  if (deb.toString("hex", 0, 4) === "edabeedb") throw badPackage("it is an rpm, and upgrades take only a .deb");
  if (deb.toString("latin1", 0, 21) !== "!<arch>\ndebian-binary") throw badPackage("it is not a .deb");
  for (let at = 8; at < deb.length; ) {
    const [, name = "", size] = /^([^ /]+).*? (\d+) *`\n$/.exec(deb.toString("latin1", at, at + arHeaderBytes)) ?? [];
    const end = at + arHeaderBytes + Number(size);
    if (!(end <= deb.length)) throw badPackage("it is cut short or damaged");
    yield [name, deb.subarray(at + arHeaderBytes, end)];
    at = end + (end % 2);
  }
}

async function* expanded(name: string, bytes: Buffer): AsyncGenerator<Uint8Array> {
  if (name.endsWith(".tar")) yield bytes;
  else if (name.endsWith(".gz")) yield* zlib.createGunzip({ chunkSize: 1 << 20 }).end(bytes);
  else if (name.endsWith(".zst")) {
    const decoder = new ZSTDDecoder();
    await decoder.init();
    yield* decoder.decodeStreaming([bytes]);
  } else throw badPackage(`${name} is not compressed with zstd or gzip`);
}

async function unpack(parts: Map<string, Buffer>, archive: string, folder: string): Promise<Contents<HeldMember>> {
  const [name, bytes] = [...parts].find(([one]) => one.startsWith(archive)) ?? [];
  if (!name || !bytes) throw badPackage(`it has no ${archive}`);
  const entries = extract();
  Readable.from(expanded(name, bytes))
    .on("error", (error) => entries.destroy(error))
    .pipe(entries);
  const contents: Contents<HeldMember> = { members: [], mtime: 0 };
  let total = 0;
  for await (const entry of entries) {
    const { name: given, type, mode = 0, size = 0, uid, gid, mtime } = entry.header;
    const place = path.posix.normalize(type === "directory" ? `${given}/` : given);
    if (type !== "file" && type !== "directory") throw badPackage(`${given} is a ${type}, and not a plain file`);
    if (uid || gid) throw badPackage(`${given} is not root's`);
    if (/^(\.\.)?\//.test(place) || place.startsWith(controlFolder)) throw badPackage(`${given} is out of place`);
    total += size;
    if (total > releaseLimits.packageBytes) throw badPackage("it unpacks to over 1 GiB");
    const blocks: Buffer[] = [];
    for await (const block of entry) blocks.push(block as Buffer);
    contents.mtime = Math.max(contents.mtime, Math.floor(Number(mtime) / 1000));
    if (place !== "./") contents.members.push(held(folder + place, mode & 0o7777, Buffer.concat(blocks)));
  }
  return contents;
}

/** Takes a .deb apart, in memory. */
export async function readPackage(deb: Buffer): Promise<Package> {
  const parts = new Map(partsOf(deb));
  const [control, data] = await Promise.all([
    unpack(parts, "control.tar", controlFolder),
    unpack(parts, "data.tar", ""),
  ]).catch((error: unknown) => {
    throw error instanceof Fault ? error : badPackage(`it is damaged (${messageOf(error)})`);
  });
  const all = [...control.members, ...data.members].sort(byPlace);
  const isImplied = ({ path: place, mode }: HeldMember, at: number): boolean =>
    place.endsWith("/") && mode === 0o755 && Boolean(all[at + 1]?.path.startsWith(place));
  const textOf = (wanted: string): string => {
    const found = control.members.find((member) => member.path === wanted);
    if (!found) throw badPackage(`it has no ${path.posix.basename(wanted)} file`);
    return found.bytes.toString();
  };
  return {
    id: { ...identify(parseFields(textOf(`${controlFolder}control`))), listing: tagOf(textOf(listingPath)) },
    mtime: control.mtime,
    members: all.filter((member, at) => !isImplied(member, at)),
  };
}
