import fs from "node:fs/promises";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import {
  encodeParcel,
  type OpenedParcel,
  parcelRecipeBytes,
  parcelWriter,
  rebuildParcel,
} from "../../protocol/compact/parcel.js";
import { readPack } from "../../protocol/pack.js";
import { badRecipe } from "../../protocol/values/coder.js";
import type { Recipe } from "../../protocol/values/recipe.js";
import { workFolder } from "../platform/folders.js";
import type { BaseNode } from "../platform/module.js";
import { type Made, Recipes, type StoredFile } from "../table/writers/recipes.js";

type Candidate = StoredFile & { isParcel: boolean };

/** As deep as relays go. */
const deepest = 8;
/** A parcel that is mostly other bytes gains little, and streams better as it is. */
const fewBytes = 64 << 10;
const looksLikeParcel = (bytes: Buffer): boolean => bytes.toString("latin1", 0, 12) === '{"version":1';

async function opened(parcel: Buffer): Promise<OpenedParcel> {
  const end = parcel.indexOf("\n");
  const contents: OpenedParcel = { label: parcel.toString("utf8", 0, end), segments: [], files: [] };
  async function* pack(): AsyncGenerator<Buffer> {
    yield parcel.subarray(end + 1);
  }
  for await (const member of readPack(pack())) {
    const bytes = await buffer(member.body);
    if (member.kind === "slice") contents.files.push({ seq: member.seq, bytes });
    else {
      const [header = "", ...texts] = bytes.toString().split("\n").slice(0, -1);
      contents.segments.push({ ...JSON.parse(header), texts });
    }
  }
  return contents;
}

/** Recipes for all that can travel as values: Parquet files, and parcels with the files inside them. */
export class ArtifactRecipes {
  static readonly writers: readonly number[] = [...Recipes.writers, parcelWriter];
  readonly #parquet = new Recipes();

  constructor(private readonly node: BaseNode) {}

  /** Recipes that are seen to rebuild their files. It never throws. */
  async make<File extends Candidate>(files: File[], writers: number[]): Promise<Made<File>> {
    const made = await this.#parquet.make(
      files.filter(({ isParcel }) => !isParcel),
      writers,
    );
    for (const file of files.filter(({ isParcel }) => isParcel)) {
      const mayGo = writers.includes(parcelWriter) && file.size <= parcelRecipeBytes;
      const recipe = mayGo && (await this.#ofParcel(file, writers).catch(() => undefined));
      if (recipe) made.recipes.push({ recipe, files: [file] });
      else made.plain.push({ file, reason: "unsupported" });
    }
    return made;
  }

  /** A recipe's files, which have exactly the declared `sizes`. Their hashes are for the caller to check. */
  async rebuild(recipe: Recipe, sizes: number[], depth = 0): Promise<Uint8Array[]> {
    if (recipe.writer !== parcelWriter) return this.#parquet.rebuild(recipe, sizes);
    const [size = 0, ...others] = sizes;
    if (others.length > 0 || depth > deepest)
      throw badRecipe("it is of several parcels, or of too many within each other");
    return [await rebuildParcel(recipe, size, (inner, innerSizes) => this.rebuild(inner, innerSizes, depth + 1))];
  }

  close(): Promise<void> {
    return this.#parquet.close();
  }

  async #ofParcel({ file, size }: StoredFile, writers: number[]): Promise<Recipe | undefined> {
    const { disk, random } = this.node.system;
    const bytes = await fs.readFile(file);
    const parcel = await opened(bytes);
    const prefix = path.join(workFolder(this.node.dir), `recipe-${random(6).toString("hex")}`);
    const inner: (Candidate & { place: number })[] = [];
    try {
      for (const [place, { bytes }] of parcel.files.entries()) {
        const isParcel = looksLikeParcel(bytes);
        if (!isParcel && bytes.toString("latin1", 0, 4) !== "PAR1") continue;
        inner.push({ file: `${prefix}-${place}`, size: bytes.length, isParcel, place });
        const handle = await disk.open(`${prefix}-${place}`, "w");
        await handle.write(bytes).finally(() => handle.close());
      }
      const { recipes } = await this.make(inner, writers);
      const codedBytes = recipes.flatMap(({ files }) => files).reduce((sum, one) => sum + one.size, 0);
      const otherBytes = parcel.files.reduce((sum, one) => sum + one.bytes.length, -codedBytes);
      if (otherBytes > Math.max(fewBytes, codedBytes)) return undefined;
      const recipe = await encodeParcel(
        parcel,
        recipes.map(({ recipe, files }) => ({ recipe, files: files.map(({ place }) => place) })),
      );
      const [again] = await this.rebuild(recipe, [size]);
      return again && bytes.equals(again) ? recipe : undefined;
    } finally {
      for (const { file } of inner) await disk.remove(file);
    }
  }
}
