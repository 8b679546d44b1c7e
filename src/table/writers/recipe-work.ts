// Making and following one recipe, in whichever process has its writer.
import fs from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { brotliCompress, constants } from "node:zlib";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { badRecipe } from "../../../protocol/values/coder.js";
import { type Recipe, recipeLimits, weightPerByte } from "../../../protocol/values/recipe.js";
import { decodeSchema, encodeSchema, type Sheet } from "../../../protocol/values/sheet.js";
import { decodeValues, encodeValues } from "../../../protocol/values/values.js";
import type { FrozenWriter } from "./frozen-writer.js";

/**
 * Why a file has to travel as bytes:
 * - `foreign`: none of the writers made it, or it cannot be read
 * - `unsupported`: it has a type that cannot be coded, or is past the limits of a recipe
 * - `different`: its values do not give the same bytes again
 * - `no_smaller`: brotli does as well
 */
export type PlainReason = "foreign" | "unsupported" | "different" | "no_smaller";

export interface Outcome {
  recipe?: Recipe;
  /** For each file, why it is not in the recipe. */
  reasons: (PlainReason | undefined)[];
}

const totalOf = (sizes: number[]): number => sizes.reduce((sum, size) => sum + size, 0);

async function* written(writer: FrozenWriter, recipe: Recipe, sizes: number[]): AsyncGenerator<Uint8Array | undefined> {
  const [limits, total] = [recipeLimits[writer.id], totalOf(sizes)];
  if (sizes.length === 0 || sizes.length > limits.files || !(total <= limits.fileBytes)) {
    throw badRecipe("its files are too many or too large");
  }
  const mostWeight = Math.min(limits.weight, total * weightPerByte);
  for (const sheet of decodeValues(recipe.values, decodeSchema(recipe.schema), sizes.length, mostWeight)) {
    await setImmediate();
    yield writer.write(sheet);
  }
}

export async function followRecipe(writer: FrozenWriter, recipe: Recipe, sizes: number[]): Promise<Uint8Array[]> {
  const files: Uint8Array[] = [];
  try {
    for await (const bytes of written(writer, recipe, sizes)) {
      if (!bytes || bytes.length !== sizes[files.length])
        throw badRecipe("a file does not come out at its declared size");
      files.push(bytes);
    }
  } catch (error) {
    throw error instanceof Fault ? error : badRecipe(`its writer refuses it (${messageOf(error)})`);
  }
  return files;
}

/** The slow setting, which slow links use, is tried only where it might win. */
async function beatsBrotli(length: number, files: Buffer[]): Promise<boolean> {
  const all = Buffer.concat(files);
  const packedLength = async (quality: number): Promise<number> => {
    const window = Math.max(10, Math.min(22, 33 - Math.clz32(all.length)));
    const params = { [constants.BROTLI_PARAM_QUALITY]: quality, [constants.BROTLI_PARAM_LGWIN]: window };
    return (await promisify(brotliCompress)(all, { params })).length;
  };
  const quick = await packedLength(5);
  if (length >= quick || length < quick * 0.8) return length < quick;
  return length < (all.length <= 1 << 20 ? await packedLength(10) : quick * 0.97);
}

interface Read {
  index: number;
  bytes: Buffer;
  sheet: Sheet;
}

async function recipeOf(writer: FrozenWriter, files: Read[], reasons: Outcome["reasons"]): Promise<Recipe | undefined> {
  const [first] = files;
  if (!first) return undefined;
  const values = encodeValues(files.map(({ sheet }) => sheet));
  const recipe = { writer: writer.id, schema: encodeSchema(first.sheet.fields), values };
  const originals = files.map(({ bytes }) => bytes);
  let at = 0;
  for await (const again of written(
    writer,
    recipe,
    originals.map(({ length }) => length),
  )) {
    const { index, bytes } = files[at++] as Read;
    if (!again || !bytes.equals(again)) reasons[index] = "different";
  }
  const same = files.filter(({ index }) => !reasons[index]);
  if (same.length < files.length) return recipeOf(writer, same, reasons);
  if (await beatsBrotli(values.length, originals)) return recipe;
  for (const { index } of files) reasons[index] = "no_smaller";
  return undefined;
}

/** One recipe for those of the files that it is seen to rebuild. They should share a schema. */
export async function makeRecipe(writer: FrozenWriter, files: string[]): Promise<Outcome> {
  const reasons: Outcome["reasons"] = files.map(() => undefined);
  const read: Read[] = [];
  for (const [index, file] of files.entries()) {
    try {
      const bytes = await fs.readFile(file);
      const sheet = writer.read(bytes);
      if (sheet?.length && encodeSchema(sheet.fields).equals(encodeSchema((read[0]?.sheet ?? sheet).fields))) {
        read.push({ index, bytes, sheet });
      } else reasons[index] = "unsupported";
    } catch {
      reasons[index] = "foreign";
    }
  }
  try {
    return { recipe: await recipeOf(writer, read, reasons), reasons };
  } catch {
    // The decoder has refused it, as the hub's would.
    return { reasons: reasons.map((reason) => reason ?? "unsupported") };
  }
}
