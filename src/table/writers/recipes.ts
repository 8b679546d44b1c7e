import fs from "node:fs/promises";
import { Fault } from "../../../protocol/fault.js";
import { badRecipe } from "../../../protocol/values/coder.js";
import { type Recipe, recipeLimits, type WriterId, writerIds } from "../../../protocol/values/recipe.js";
import { type Footer, footerLength, readFooter } from "./footer.js";
import { followRecipe, makeRecipe, type PlainReason } from "./recipe-work.js";
import { smallCreatedBy, smallWriter } from "./small.js";

export interface StoredFile {
  /** Where it is on disk. */
  file: string;
  size: number;
}

/** Each file that was given is in one of these, once. A recipe's files keep their order. */
export interface Made<File> {
  recipes: { recipe: Recipe; files: File[] }[];
  plain: { file: File; reason: PlainReason }[];
}

interface Group<File> {
  writer: WriterId;
  files: File[];
  weight: number;
  fileBytes: number;
}

const writerByCreator = new Map<string, WriterId>([[smallCreatedBy, writerIds.small]]);
/** Beyond this, more files in a recipe save nothing, and take more memory. */
const enoughWeight = 4 << 20;

async function footerOf({ file, size }: StoredFile): Promise<Footer> {
  const handle = await fs.open(file);
  try {
    const tail = async (length: number): Promise<Buffer> =>
      (await handle.read(Buffer.alloc(length), 0, length, Math.max(0, size - length))).buffer;
    return readFooter(await tail(8 + (footerLength(await tail(8)) ?? 0)));
  } finally {
    await handle.close();
  }
}

/** Gathers files of one writer and schema, by their footers, up to the limits of a recipe. */
async function groupsOf<File extends StoredFile>(
  files: File[],
  writers: readonly number[],
  plain: Made<File>["plain"],
): Promise<Group<File>[]> {
  const [groups, open] = [[] as Group<File>[], new Map<string, Group<File>>()];
  for (const file of files) {
    const footer = await footerOf(file).catch(() => undefined);
    const writer = footer && writerByCreator.get(footer.createdBy);
    if (!footer || !writer || !writers.includes(writer)) {
      plain.push({ file, reason: "foreign" });
      continue;
    }
    const { rows, chunks, elements, metadata } = footer;
    const weight = chunks.reduce((sum, { textBytes }) => sum + textBytes, rows * elements.length * 8);
    const unpacked = chunks.reduce((sum, { unpackedBytes }) => sum + unpackedBytes, 0);
    const limits = recipeLimits[writer];
    if (weight > limits.weight || Math.max(file.size, unpacked / 2) > limits.fileBytes) {
      plain.push({ file, reason: "unsupported" });
      continue;
    }
    const key = JSON.stringify([writer, elements, [...metadata]]);
    let group = open.get(key);
    if (
      !group ||
      group.files.length === limits.files ||
      group.weight + weight > Math.min(limits.weight, enoughWeight) ||
      group.fileBytes + file.size > limits.fileBytes
    ) {
      group = { writer, files: [], weight: 0, fileBytes: 0 };
      open.set(key, group);
      groups.push(group);
    }
    group.files.push(file);
    group.weight += weight;
    group.fileBytes += file.size;
  }
  return groups;
}

/** Turns Parquet files into recipes and back. */
export class Recipes {
  /** The IDs of the writers that this node has. */
  static readonly writers: readonly number[] = [writerIds.small];

  /** Recipes that are seen to rebuild their files, for the `writers` that the other side has. It never throws. */
  async make<File extends StoredFile>(files: File[], writers = Recipes.writers): Promise<Made<File>> {
    const made: Made<File> = { recipes: [], plain: [] };
    for (const group of await groupsOf(files, writers, made.plain)) {
      const paths = group.files.map(({ file }) => file);
      const { recipe, reasons } = await makeRecipe(smallWriter, paths);
      if (recipe) made.recipes.push({ recipe, files: group.files.filter((_, at) => !reasons[at]) });
      group.files.forEach((file, at) => {
        if (reasons[at]) made.plain.push({ file, reason: reasons[at] });
      });
    }
    return made;
  }

  /**
   * A recipe's files, which have exactly the declared `sizes`. Their hashes are for the caller to check. It throws
   * `unknown_writer`, `bad_recipe` or `recipe_failed`.
   */
  async rebuild(recipe: Recipe, sizes: number[]): Promise<Uint8Array[]> {
    if (recipe.writer === writerIds.small) return followRecipe(smallWriter, recipe, sizes);
    const { remedy } = badRecipe("");
    throw new Fault("usage", "unknown_writer", `This node does not have writer ${recipe.writer}.`, remedy);
  }

  async close(): Promise<void> {}
}
