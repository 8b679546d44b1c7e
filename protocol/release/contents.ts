// A package as its files, and the one way to write those as a .deb. That form is what a release key signs, and devices
// of every version must come to the same bytes, so it is frozen.
import { createHash } from "node:crypto";
import { Fault, parseOr } from "../fault.js";
import { blockBytes, gnuHeaderOf } from "../tar.js";
import { type PackageId, packageId } from "./release.js";

/** As for dpkg-deb, the control files are in this folder. */
export const controlFolder = "DEBIAN/";
export const listingPath = `${controlFolder}md5sums`;

export interface Member {
  /** With no leading slash. A folder's ends in one, and is there only if no other member implies it. */
  path: string;
  mode: number;
  size: number;
  /** It is called once, in the members' order. Each block is valid only until the next is asked for. */
  read(): AsyncIterable<Buffer> | Iterable<Buffer>;
}

export interface Contents<M extends Member = Member> {
  /** Every file's time, in Unix seconds. */
  mtime: number;
  /** In the order of `byPlace`. */
  members: M[];
}

export type HeldMember = Member & { bytes: Buffer };
export const held = (path: string, mode: number, bytes: Buffer): HeldMember => ({
  ...{ path, mode, bytes, size: bytes.length },
  read: () => [bytes],
});

const isControl = ({ path }: Member): boolean => path.startsWith(controlFolder);
export const byPlace = (one: Member, other: Member): number =>
  Number(isControl(other)) - Number(isControl(one)) || (one.path < other.path ? -1 : 1);

export const badPackage = (problem: string): Fault =>
  new Fault(
    "bad_data",
    "bad_package",
    `The package cannot be used: ${problem}.`,
    "Give a .deb from `npm run package`.",
  );

/** Each path in a package's md5sums, with its hash. */
export const parseListing = (listing: Buffer): [path: string, md5: string][] =>
  [...listing.toString().matchAll(/^([\da-f]{32}) [ *](.+)$/gm)].map(([, md5 = "", path = ""]) => [path, md5]);

/** A control file's fields, each with the lines that continue it. */
export const parseFields = (text: string): Map<string, string> =>
  new Map([...text.matchAll(/^([^\s:]+):(.*(?:\n[ \t].*)*)/gm)].map(([, name = "", value = ""]) => [name, value]));

export function identify(fields: Map<string, string>): PackageId {
  const [name, version, arch] = ["Package", "Version", "Architecture"].map((field) => fields.get(field)?.trim());
  return parseOr(packageId, { name, version, arch }, badPackage);
}

const padding = (size: number): Buffer => Buffer.alloc(-size & (blockBytes - 1));

/** Headers and padding, with each member in the place of its bytes. */
function* tarOf(members: Member[], skip: number, mtime: number): Generator<Buffer | Member> {
  const named = new Set<string>();
  for (const member of members) {
    const name = `./${member.path.slice(skip)}`;
    for (const { index } of name.matchAll(/\/(?=.)/g)) {
      const folder = name.slice(0, index + 1);
      if (!named.has(folder)) yield gnuHeaderOf(folder, 0, 0o755, mtime);
      named.add(folder);
    }
    if (name.endsWith("/")) named.add(name);
    yield gnuHeaderOf(name, member.size, member.mode, mtime);
    yield member;
    yield padding(member.size);
  }
  yield Buffer.alloc(2 * blockBytes);
}

function arHeaderOf(name: string, size: number, mtime: number): Buffer {
  const fields = [name.padEnd(16), `${mtime}`.padEnd(12), "0".padEnd(6), "0".padEnd(6), "100644".padEnd(8)];
  return Buffer.from(`${fields.join("")}${`${size}`.padEnd(10)}\`\n`);
}

/** The package as a .deb with no compression. */
export async function* plainPackage({ members, mtime }: Contents): AsyncGenerator<Buffer> {
  yield Buffer.concat([Buffer.from("!<arch>\n"), arHeaderOf("debian-binary", 4, mtime), Buffer.from("2.0\n")]);
  const archives = [
    ["control.tar", members.filter(isControl), controlFolder.length],
    ["data.tar", members.filter((member) => !isControl(member)), 0],
  ] as const;
  for (const [name, some, skip] of archives) {
    let size = 0;
    for (const part of tarOf(some, skip, mtime)) size += "read" in part ? part.size : part.length;
    yield arHeaderOf(name, size, mtime);
    for (const part of tarOf(some, skip, mtime)) yield* "read" in part ? part.read() : [part];
  }
}

/** What a release key signs of a package's bytes. */
export async function measure(contents: Contents): Promise<{ sha256: string; size: number }> {
  const hash = createHash("sha256");
  let size = 0;
  for await (const block of plainPackage(contents)) {
    hash.update(block);
    size += block.length;
  }
  return { sha256: hash.digest("hex"), size };
}
