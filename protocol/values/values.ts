// The values of one or more files of one schema, as one message that decodes by itself.
import { badRecipe, Decoder, Encoder } from "./coder.js";
import { cellsOf, codeColumn, keysOf, partsOf } from "./columns.js";
import { joinSheets, splitColumn } from "./join.js";
import { codeLane, oneSeries, splitSeries } from "./lanes.js";
import { Model } from "./model.js";
import { checkIndexes } from "./numbers.js";
import { type Cells, type Field, type Sheet, type Storage, storageOf, widths } from "./sheet.js";
import { findTags, maxTags } from "./tags.js";

const storagesOf = (fields: Field[]): Storage[] => fields.map(({ type }) => storageOf(type) as Storage);
/** Tags come first, since each splits the series by which later columns are coded. */
const inOrder = (fields: Field[], tags: number[]): number[] => [...new Set([...tags, ...fields.keys()])];

/** The sheets must have the same fields, and at least one row each. */
export function encodeValues(sheets: Sheet[]): Buffer {
  const { fields, length, columns: cells } = joinSheets(sheets);
  const [encoder, storages] = [new Encoder(), storagesOf(fields)];
  const model = new Model(encoder);
  codeLane(
    model,
    Float64Array.from(sheets, (sheet) => sheet.length),
  );
  const columns = storages.map((storage, index) => partsOf(cells[index] as Cells, storage, length));
  const tags = findTags(
    columns,
    storages,
    fields.findIndex(({ name }) => name === "time"),
  );
  encoder.uniform(maxTags + 1, tags.length);
  for (const tag of tags) encoder.uniform(fields.length, tag);
  let series = oneSeries(length);
  for (const index of inOrder(fields, tags)) {
    const coded = codeColumn(model, storages[index] as Storage, series, Number.POSITIVE_INFINITY, columns[index]);
    if (tags.includes(index)) series = splitSeries(series, keysOf(coded));
  }
  return encoder.finish();
}

/** Decodes `count` sheets. It throws as soon as they would weigh more than `mostWeight` together. */
export function decodeValues(bytes: Uint8Array, fields: Field[], count: number, mostWeight: number): Sheet[] {
  const [decoder, storages] = [new Decoder(bytes), storagesOf(fields)];
  const model = new Model(decoder);
  const tooLarge = "it expands past its declared size";
  if (count * fields.length * 8 > mostWeight) throw badRecipe(tooLarge);
  const lengths = new Float64Array(count);
  codeLane(model, lengths);
  checkIndexes(lengths, Number.POSITIVE_INFINITY);
  if (lengths.includes(0)) throw badRecipe("a file has no rows");
  const length = lengths.reduce((sum, one) => sum + one, 0);
  let bytesLeft = mostWeight - length * fields.length * 8;
  if (bytesLeft < 0) throw badRecipe(tooLarge);
  model.runsLeft = fields.length * (2 * length + 32);
  const tags = Array.from({ length: decoder.uniform(maxTags + 1, 0) }, () => decoder.uniform(fields.length, 0));
  const pieces: Cells[][] = [];
  let series = oneSeries(length);
  for (const index of inOrder(fields, tags)) {
    const storage = storages[index] as Storage;
    const coded = codeColumn(model, storage, series, bytesLeft);
    if (tags.includes(index)) series = splitSeries(series, keysOf(coded));
    const cells = cellsOf(coded, storage, bytesLeft);
    if (cells.ends) bytesLeft -= Math.max(cells.values.length, coded.words.bytes.length);
    pieces[index] = splitColumn(cells, widths[storage], [...lengths]);
  }
  return [...lengths].map((length, sheet) => ({ fields, length, columns: pieces.map((some) => some[sheet] as Cells) }));
}
