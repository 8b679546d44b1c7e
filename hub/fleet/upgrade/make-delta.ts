import { promisify } from "node:util";
import zlib from "node:zlib";
import { sized, varint, zigzag } from "../../../protocol/compact/bytes.js";
import { listingPath } from "../../../protocol/release/contents.js";
import { type DeltaPlan, sourcesIn } from "../../../protocol/release/delta.js";
import type { Package } from "../../../protocol/release/read-package.js";
import { Matcher } from "./matcher.js";

/** Brotli's best takes some seconds for each megabyte. */
const mostBytesForBest = 8 << 20;

function usableSources(base: Package | undefined, differs: string[]): Map<string, [source: number, bytes: Buffer]> {
  const files = new Map(base?.members.map(({ path, bytes }) => [path, bytes]));
  const listing = files.get(listingPath);
  return new Map(
    (listing ? sourcesIn(listing) : []).flatMap((path, source) => {
      const bytes = files.get(path);
      return bytes && !differs.some((start) => path.startsWith(start)) ? [[path, [source, bytes]]] : [];
    }),
  );
}

/** `target` for a device that has `base`, but for the paths in `differs`. With no base, it is the whole package. */
export function makeDelta(target: Package, base?: Package, differs: string[] = []): Promise<Buffer> {
  const unkept = usableSources(base, differs);
  const plan: DeltaPlan = { base: base?.id.listing, mtime: target.mtime, members: [] };
  const changed: Buffer[] = [];
  for (const { path, mode, size, bytes } of target.members) {
    const [source, old] = unkept.get(path) ?? [];
    const last = plan.members.at(-1);
    if (source === undefined || !old?.equals(bytes)) {
      plan.members.push({ path, mode, size });
      changed.push(bytes);
      continue;
    }
    unkept.delete(path);
    if (last && "keep" in last && last.mode === mode && last.keep + last.count === source) last.count++;
    else plan.members.push({ keep: source, count: 1, mode });
  }

  // All that was changed or removed is searched, since the build names many files after their content.
  const matcher = new Matcher(new Map(unkept.values()));
  const pieces = [sized(Buffer.from(JSON.stringify(plan)))];
  const addBytes = (bytes: Buffer): unknown => bytes.length > 0 && pieces.push(varint(2 * bytes.length), bytes);
  let copiedTo = 0;
  for (const bytes of changed) {
    let done = 0;
    for (const { at, length, source, start } of matcher.matchesIn(bytes)) {
      addBytes(bytes.subarray(done, at));
      pieces.push(varint(2 * length + 1), varint(source), varint(zigzag(start - copiedTo)));
      [done, copiedTo] = [at + length, start + length];
    }
    addBytes(bytes.subarray(done));
  }

  const all = Buffer.concat(pieces);
  const { BROTLI_PARAM_QUALITY: quality, BROTLI_PARAM_LGWIN: window, BROTLI_PARAM_SIZE_HINT: hint } = zlib.constants;
  const params = { [quality]: all.length > mostBytesForBest ? 6 : 11, [window]: 24, [hint]: all.length };
  return promisify(zlib.brotliCompress)(all, { params, chunkSize: 1 << 20 });
}
