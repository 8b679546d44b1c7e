import { columnsOf } from "../../table/batch.js";
import { textReader } from "../../table/convert.js";
import type { Piece } from "../../table/formats/format.js";
import { readText } from "../../table/formats/read.js";
import { Content } from "../files/content.js";
import { formatOf } from "../files/list.js";
import type { Options } from "./choices.js";

type Part = Omit<Piece, "length">;

/** Enough to show a column's habits, and little enough to study in a moment. */
const sampleCells = 400_000;

/** A file's records as a run would find them. */
export async function* piecesOf(file: string, options: Options): AsyncGenerator<Part> {
  const format = formatOf(file, options.format);
  if (format.file) return yield* (await format.file())(file, options);
  const content = await Content.open(file, options.encoding);
  try {
    yield* readText(
      content.from(0),
      format.name,
      options,
      { offset: 0, line: 0, writtenAt: content.stat.mtimeMs },
      () => true,
    );
  } finally {
    await content.close();
  }
}

export interface Sample {
  pieces: Part[];
  rows: number;
  broken: Piece["broken"];
  /** Each column's values as text, row by row. */
  texts: Map<string, (string | null)[]>;
}

export async function readSample(file: string, options: Options, cells = sampleCells): Promise<Sample> {
  const sample: Sample = { pieces: [], rows: 0, broken: [], texts: new Map() };
  for await (const piece of piecesOf(file, options)) {
    sample.pieces.push(piece);
    sample.broken = sample.broken.concat(piece.broken);
    const count = piece.rows?.batch.numRows ?? 0;
    for (const [name, column] of piece.rows ? columnsOf(piece.rows.batch) : []) {
      const [texts, read] = [sample.texts.get(name) ?? [], textReader(column)];
      while (texts.length < sample.rows) texts.push(null);
      for (let row = 0; row < count; row++) texts.push(read(row)?.trim() ?? null);
      sample.texts.set(name, texts);
    }
    sample.rows += count;
    if (sample.rows * sample.texts.size + sample.broken.length * 10 >= cells) break;
  }
  return sample;
}

export interface Head {
  bytes: Buffer;
  isWhole: boolean;
}

/** A file's first bytes, without the byte-order mark and the NULs that the readers pass over. */
export async function readHead(file: string, encoding?: string): Promise<Head> {
  const content = await Content.open(file, encoding);
  try {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of content.from(0)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size >= 500_000) break;
    }
    const text = Buffer.concat(chunks)
      .toString()
      .replace(/^\ufeff/, "")
      .replaceAll("\0", "");
    return { bytes: Buffer.from(text), isWhole: size < 500_000 };
  } finally {
    await content.close();
  }
}

export const present = (texts: (string | null)[] = []): string[] =>
  texts.filter((text): text is string => Boolean(text));

/** The share of some values that pass a test. */
export const share = <T>(values: T[], test: (value: T, at: number) => unknown): number =>
  values.filter(test).length / Math.max(1, values.length);
