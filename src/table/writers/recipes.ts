import { Fault } from "../../../protocol/fault.js";
import { sendBytes } from "../../../protocol/values/coder.js";
import { type Recipe, recipeLimits, type WriterId, writerIds } from "../../../protocol/values/recipe.js";
import type { ChildProgram } from "../../platform/children/child.js";
import { SerialChild } from "../../platform/children/serial.js";
import { footerOf } from "./footer.js";
import type { RecipeJobs } from "./recipe-main.js";
import { followRecipe, makeRecipe, type Outcome, type PlainReason } from "./recipe-work.js";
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

const writerByCreator = new Map<string, WriterId>([
  [smallCreatedBy, writerIds.small],
  ["parquet-rs version 59.3.0", writerIds.large],
]);
/** Beyond this, more files in a recipe save nothing, and take more memory. */
const enoughWeight = 4 << 20;

/** Gathers files of one writer and schema, by their footers, up to the limits of a recipe. */
async function groupsOf<File extends StoredFile>(
  files: File[],
  writers: readonly number[],
  plain: Made<File>["plain"],
): Promise<Group<File>[]> {
  const [groups, open] = [[] as Group<File>[], new Map<string, Group<File>>()];
  for (const file of files) {
    const footer = footerOf(file);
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

const program: ChildProgram = {
  path: "src/table/writers/recipe-main.js",
  nodeFlags: ["--max-semi-space-size=4", "--max-old-space-size=512"],
  niceness: 5,
  died: (how) => new Fault("unavailable", "recipe_failed", `The process that codes values ended (${how}).`, sendBytes),
};

/** Turns Parquet files into recipes and back. The small writer's are done here, and the others in a child process. */
export class Recipes {
  /** The IDs of the writers that this node has. */
  static readonly writers: readonly number[] = Object.values(writerIds);

  // wasm that has failed once may be in any state, and the next recipe may be another spoke's.
  readonly #child = new SerialChild<RecipeJobs>(program, { idleMs: 2000, timeoutMs: 300_000, endsOnFailure: true });

  /** Recipes that are seen to rebuild their files, for the `writers` that the other side has. It never throws. */
  async make<File extends StoredFile>(files: File[], writers = Recipes.writers): Promise<Made<File>> {
    const made: Made<File> = { recipes: [], plain: [] };
    for (const group of await groupsOf(files, writers, made.plain)) {
      const paths = group.files.map(({ file }) => file);
      const { recipe, reasons } = await (group.writer === writerIds.small
        ? makeRecipe(smallWriter, paths)
        : this.#child.call("make", paths)
      ).catch((): Outcome => ({ reasons: paths.map(() => "unsupported") }));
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
    if (recipe.writer === writerIds.large) return this.#child.call("follow", recipe, sizes);
    throw new Fault("usage", "unknown_writer", `This node does not have writer ${recipe.writer}.`, sendBytes);
  }

  close(): Promise<void> {
    return this.#child.close();
  }
}
