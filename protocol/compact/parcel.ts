// A relay's parcel as a recipe: its label and segments as coded text, and its files as recipes of their own.
import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import { z } from "zod";
import { parseJsonOr } from "../fault.js";
import type { LedgerSegment } from "../ledger.js";
import { type OutgoingMember, packLimits, writePack } from "../pack.js";
import { maxParcelLabelBytes, parcelLabel } from "../parcel.js";
import { badRecipe } from "../values/coder.js";
import type { Recipe } from "../values/recipe.js";
import { Cursor, sized, unzigzag, varint, zigzag } from "./bytes.js";
import { TextCoder } from "./text.js";

export const parcelWriter = 3;
export const parcelRecipeBytes = 16 << 20;

export interface OpenedParcel {
  label: string;
  segments: LedgerSegment[];
  files: { seq: number; bytes: Buffer }[];
}

/** `files` are places in the parcel's list of files, in the recipe's order. */
export type InnerRecipe = { recipe: Recipe; files: number[] };

const list = (items: Buffer[][]): Buffer[] => [varint(items.length), ...items.flat()];

/** The schema holds what stays the same from one parcel to the next, so that it is sent once. */
export async function encodeParcel({ label, segments, files }: OpenedParcel, recipes: InnerRecipe[]): Promise<Recipe> {
  const schemas = [...new Set(recipes.map(({ recipe }) => Buffer.from(recipe.schema).toString()))].sort();
  const outline = label.replace(/(?<=":)-?\d+/g, "");
  const coder = new TextCoder(outline);
  const coded = new Set(recipes.flatMap((inner) => inner.files));
  const rest = Buffer.concat(files.flatMap(({ bytes }, at) => (coded.has(at) ? [] : [bytes])));
  const values = Buffer.concat([
    sized(coder.encode(label)),
    ...list(
      segments.map(({ first, previous, signature, texts }) => [
        varint(first),
        Buffer.from(signature, "base64url"),
        sized(coder.encode([previous, ...texts].join("\n"))),
      ]),
    ),
    ...list(files.map(({ seq, bytes }, at) => [varint(zigzag(seq - (files[at - 1]?.seq ?? 0))), varint(bytes.length)])),
    ...list(
      recipes.map(({ recipe, files: places }) => [
        varint(recipe.writer),
        varint(schemas.indexOf(Buffer.from(recipe.schema).toString())),
        ...list(places.map((place) => [varint(place)])),
        sized(recipe.values),
      ]),
    ),
    rest.length > 0 ? await promisify(brotliCompress)(rest, { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } }) : rest,
  ]);
  return { writer: parcelWriter, schema: Buffer.from(JSON.stringify([outline, ...schemas])), values };
}

/** Writes the parcel again, which has `size` bytes. `rebuild` follows the recipes inside it. */
export async function rebuildParcel(
  { schema, values }: Recipe,
  size: number,
  rebuild: (recipe: Recipe, sizes: number[]) => Promise<Uint8Array[]>,
): Promise<Buffer> {
  const [outline = "", ...schemas] = parseJsonOr(z.array(z.string()), Buffer.from(schema).toString(), badRecipe);
  const [cursor, coder] = [new Cursor(Buffer.from(values)), new TextCoder(outline)];
  let room = Math.min(size, parcelRecipeBytes);
  const use = (length: number): number => {
    room -= length;
    if (room < 0) throw badRecipe("it expands past its declared size");
    return length;
  };
  const text = (mostBytes: number): string => {
    const bytes = coder.decode(cursor.sized(), Math.max(1, Math.min(mostBytes, room)));
    return bytes.toString("utf8", 0, use(bytes.length));
  };
  const listOf = <T>(item: () => T): T[] => {
    const length = cursor.varint();
    if (length > Math.min(packLimits.members, size / 512)) throw badRecipe("it has too many members");
    return Array.from({ length }, item);
  };

  const label = text(maxParcelLabelBytes);
  const { spoke, hub, epoch } = parseJsonOr(parcelLabel, label, badRecipe);
  const segments = listOf((): LedgerSegment => {
    const [first, signature] = [cursor.varint(), cursor.bytes(64).toString("base64url")];
    const [previous = "", ...texts] = text(packLimits.segmentBytes).split("\n");
    return { spoke, hub, epoch, first, previous, signature, texts };
  });
  let seq = 0;
  const files = listOf((): { seq: number; length: number; bytes?: Uint8Array } => {
    seq += unzigzag(cursor.varint());
    return { seq, length: use(cursor.varint()) };
  });
  const left = new Set(files);
  for (let count = cursor.varint(); count > 0; count--) {
    const [writer, inner] = [cursor.varint(), schemas[cursor.varint()]];
    const made = listOf(() => {
      const file = files[cursor.varint()];
      if (!file || !left.delete(file)) throw badRecipe("it names a file twice, or one that it does not list");
      return file;
    });
    if (inner === undefined || made.length === 0) throw badRecipe("a recipe in it has no schema or no files");
    const recipe = { writer, schema: Buffer.from(inner), values: cursor.sized() };
    const contents = await rebuild(
      recipe,
      made.map(({ length }) => length),
    );
    for (const [at, file] of made.entries()) file.bytes = contents[at];
  }
  const restBytes = [...left].reduce((sum, { length }) => sum + length, 0);
  const inflating =
    restBytes > 0 ? promisify(brotliDecompress)(cursor.rest(), { maxOutputLength: restBytes }) : undefined;
  const rest = new Cursor((await inflating?.catch(() => undefined)) ?? Buffer.alloc(0));

  async function* members(): AsyncGenerator<OutgoingMember> {
    for (const segment of segments) yield { segment };
    for (const { seq, length, bytes } of files) {
      yield { seq, offset: 0, length, body: [bytes ? Buffer.from(bytes) : rest.bytes(length)] };
    }
  }
  const parcel = Buffer.alloc(Math.min(size, parcelRecipeBytes));
  let length = Buffer.from(`${label}\n`).copy(parcel);
  for await (const chunk of writePack(members())) {
    if (length + chunk.length > parcel.length) throw badRecipe("it expands past its declared size");
    length += chunk.copy(parcel, length);
  }
  if (length !== size) throw badRecipe("a file does not come out at its declared size");
  return parcel;
}
