// A package, told as what differs from the installed one. It is one brotli stream: a plan's length, the plan, and then
// the pieces of each member that is not kept. A piece is a varint of its length, doubled, and its bytes; or that plus
// one, a source's number, and the place in that source as a step from where the last copy ended.
import { z } from "zod";
import { unzigzag } from "../compact/bytes.js";
import { decompressed } from "../decompress.js";
import { Fault, parseJsonOr } from "../fault.js";
import { Reader } from "../pack.js";
import { type Contents, listingPath, type Member, parseListing } from "./contents.js";
import { releaseLimits } from "./release.js";

const count = z.int().min(0);
const mode = count.max(0o7777);

export const deltaPlan = z.object({
  /** The tag of the listing that it was made against. Unset when it needs nothing that is installed. */
  base: z.string().optional(),
  mtime: count.max(8 ** 11 - 1),
  members: z.array(
    z.union([
      /** A run of sources that stay as they are. */
      z.object({ keep: count, count, mode }),
      z.object({ path: z.string().max(4096), mode, size: count.max(releaseLimits.packageBytes) }),
    ]),
  ),
});
export type DeltaPlan = z.infer<typeof deltaPlan>;

/** The files that a delta may draw on, by number. Settings files are not in a listing, since people change them. */
export const sourcesIn = (listing: Buffer): string[] => [...parseListing(listing).map(([path]) => path), listingPath];

/** The installed package's files. */
export interface Base {
  listing: string;
  sources: string[];
  sizeOf(path: string): number;
  read(path: string, start: number, end: number): AsyncIterable<Buffer> | Iterable<Buffer>;
}

const longestPlan = 16 << 20;

export const badDelta = (problem: string): Fault =>
  new Fault("integrity", "bad_delta", `The package cannot be rebuilt: ${problem}.`, "Give the upgrade again.");

class Pieces extends Reader {
  #copiedTo = 0;

  async varint(): Promise<number> {
    for (let value = 0, scale = 1; scale < 2 ** 49; scale *= 128) {
      const [byte] = await this.some(1);
      if (byte === undefined) break;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw badDelta("its delta is cut short or damaged");
  }

  async *member(size: number, base: Base): AsyncGenerator<Buffer> {
    for (let left = size; left > 0; ) {
      const word = await this.varint();
      let length = Math.floor(word / 2);
      if (length === 0 || length > left) throw badDelta("a piece of its delta does not fit");
      left -= length;
      if (word % 2) {
        const source = base.sources[await this.varint()];
        const start = this.#copiedTo + unzigzag(await this.varint());
        if (source === undefined || start < 0) throw badDelta("its delta copies from nowhere");
        this.#copiedTo = start + length;
        yield* base.read(source, start, this.#copiedTo);
        continue;
      }
      while (length > 0) {
        const bytes = await this.some(length);
        if (bytes.length === 0) throw badDelta("its delta is cut short");
        length -= bytes.length;
        yield bytes;
      }
    }
  }
}

/** Gives `use` the package that a delta describes. Only the signed hash can say whether it came out right. */
export async function withDelta<T>(
  delta: AsyncIterable<Buffer>,
  base: Base,
  use: (contents: Contents) => Promise<T>,
): Promise<T> {
  const pieces = new Pieces(decompressed(delta));
  try {
    const length = await pieces.varint();
    if (length > longestPlan) throw badDelta("its delta's plan is too long");
    const plan = parseJsonOr(deltaPlan, (await pieces.exactly(length)).toString(), badDelta);
    if (plan.base !== undefined && plan.base !== base.listing) {
      throw badDelta("its delta was made for another package than the device has");
    }
    let keepable = base.sources.length;
    const members = plan.members.flatMap((one): Member[] => {
      if ("path" in one) return [{ ...one, read: () => pieces.member(one.size, base) }];
      keepable -= one.count;
      if (keepable < 0) throw badDelta("its delta keeps more files than there are");
      return base.sources.slice(one.keep, one.keep + one.count).map((path) => {
        const size = base.sizeOf(path);
        return { path, size, mode: one.mode, read: () => base.read(path, 0, size) };
      });
    });
    return await use({ mtime: plan.mtime, members });
  } finally {
    await pieces.close();
  }
}
