// Reading stretches of files again, for a rerun.
import fs from "node:fs";
import { Fault } from "../../../../../protocol/fault.js";
import { type Batch, keep } from "../../../../table/batch.js";
import type { FileParser, Position } from "../../../../table/formats/format.js";
import { readText } from "../../../../table/formats/read.js";
import { TrackedState } from "../../../engine/step-state.js";
import { Content, digest } from "../../../files/content.js";
import { formatOf, type Listed } from "../../../files/list.js";
import { type PlainFile, plainFilesOf } from "../../../files/unpack.js";
import type { Read, Rereading, StepContext } from "../../../step.js";
import { inInterval, RecordFeed } from "../record-feed.js";
import type { ReadFilesOptions } from "./definition.js";
import { type FileMark, labelled } from "./mark.js";
import { Shelf } from "./shelf.js";

type FileRead = Read<FileMark>;
/** Where the last stretch ended, so that the next of the same file is not parsed from the file's start. */
type Reached = { local: string; position: Position };

/** Thrown for a file's own trouble, to tell it from that of later steps. */
class Unreadable extends Error {}

async function* guarded<T>(batches: AsyncGenerator<T>): AsyncGenerator<T> {
  try {
    yield* batches;
  } catch (error) {
    const fault = Fault.from(error);
    throw fault.code === "disk_full" ? fault : new Unreadable(fault.message);
  }
}

/** The listed file that a read was of, or was inside. */
const listedPath = ({ source, mark }: FileRead): string =>
  mark.inside.length > 0 ? source.slice(0, -mark.inside.join("/").length - 1) : source;

async function hasStretch(local: string, mark: FileMark): Promise<boolean> {
  const content = await Content.open(local, mark.isRows ? undefined : mark.encoding).catch(() => undefined);
  if (!content) return false;
  const isThere = await content.startsWith(mark).catch(() => false);
  await content.close();
  return isThere;
}

class FileRereader {
  /** Where each file that has moved was last found. */
  readonly #moved = new Map<string, Listed>();
  /** Takes the rows that are only passed over. */
  readonly #silent: RecordFeed;

  constructor(
    private readonly options: ReadFilesOptions,
    private readonly context: StepContext,
    private readonly rereading: Rereading<FileMark>,
    private readonly feed: RecordFeed,
    private readonly shelf: Shelf,
  ) {
    const state = new TrackedState();
    state.set("types", context.state.get("types") ?? []);
    this.#silent = new RecordFeed(options, { ...context, state, log() {}, reject: (batch, _, rest = batch) => rest });
  }

  async read(): Promise<void> {
    const { reads } = this.rereading;
    for (let at = 0; at < reads.length; ) {
      const first = reads[at++] as FileRead;
      const members = [first];
      const isSibling = (read?: FileRead): boolean =>
        read !== undefined && read.mark.inside.length > 0 && listedPath(read) === listedPath(first);
      while (isSibling(first) && isSibling(reads[at])) members.push(reads[at++] as FileRead);
      await (isSibling(first) ? this.#readMembers(members) : this.#readPlain(first));
    }
  }

  async #readPlain(read: FileRead): Promise<void> {
    const file = await this.#locate(read);
    if (file) await this.#take(read, { local: file.path, inside: [], options: this.options });
    else this.#miss(read);
  }

  async #readMembers(reads: FileRead[]): Promise<void> {
    const left = new Set(reads);
    const archive = this.shelf.files.get(listedPath(reads[0] as FileRead));
    const whole = { local: archive?.path ?? "", inside: [], options: this.options };
    try {
      for await (const plain of archive ? guarded(plainFilesOf(whole, this.context.folder)) : []) {
        if (plain instanceof Fault) continue;
        for (const read of reads.filter(({ mark }) => mark.inside.join("/") === plain.inside.join("/"))) {
          if ((await hasStretch(plain.local, read.mark)) && left.delete(read)) await this.#take(read, plain);
        }
      }
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
    }
    for (const read of left) this.#miss(read);
  }

  #miss(read: FileRead): void {
    const path = listedPath(read);
    const otherwise = fs.existsSync(path) ? "the pipeline no longer reads it" : "it is gone";
    this.rereading.missing(read, this.shelf.files.has(path) ? "it has been cut short or changed" : otherwise);
  }

  /** The file that has the stretch: the same one, or what it has been rotated or renamed to. */
  async #locate({ source, mark }: FileRead): Promise<Listed | undefined> {
    for (const file of [this.#moved.get(source), this.shelf.files.get(source)]) {
      if (file && (await hasStretch(file.path, mark))) return file;
    }
    for (const file of this.shelf.files.values()) {
      const head = await this.shelf.headOf(file, mark.isRows ? undefined : mark.encoding);
      if (!head || digest(head.subarray(0, mark.offset)) !== mark.head || !(await hasStretch(file.path, mark)))
        continue;
      this.#moved.set(source, file);
      return file;
    }
    return undefined;
  }

  async #take(read: FileRead, plain: PlainFile): Promise<void> {
    const { context, rereading } = this;
    try {
      for await (const batch of guarded(this.#batches(read, plain, this.feed))) {
        if (batch) await context.emit(inInterval(labelled(batch, this.options, read.mark.relative), context));
      }
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      rereading.missing(
        read,
        error.message.replace(/\.$/, "").replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase()),
      );
    }
  }

  async *#batches(read: FileRead, plain: PlainFile, feed: RecordFeed): AsyncGenerator<Batch | undefined> {
    const { mark } = read;
    const format = formatOf(plain.local, plain.options.format);
    if (mark.isRows !== (format.file !== undefined))
      throw new Error("The pipeline now reads it as another kind of file");
    if (format.file) return yield* this.#rows(read, plain, await format.file(), feed);
    const content = await Content.open(plain.local, plain.options.encoding);
    try {
      const isRecoded = plain.options.encoding !== mark.encoding;
      const [from, to] = isRecoded ? await this.#recoded(plain.local, mark) : [mark.from, mark.to];
      if (!isRecoded && !(await content.startsWith(mark))) throw new Error("It changed while it was read");
      const before = this.context.state.get<Reached>(`reached ${read.key}`);
      const goesOn = before?.local === plain.local && before.position.offset <= from;
      const position = goesOn ? before.position : { offset: 0, line: 0 };
      position.writtenAt = Math.floor(content.stat.mtimeMs);
      const text = { content, position, plain, source: read.source };
      // The header and the way that numbers and dates are written come from the lines before.
      for await (const _ of this.#text(text, from, this.#silent));
      if (position.offset !== from) throw new Error("Its records no longer start where they did");
      yield* this.#text(text, to, feed);
      this.context.state.set(`reached ${read.key}`, { local: plain.local, position } satisfies Reached);
    } finally {
      await content.close();
    }
  }

  /** Offsets count decoded bytes, so under another encoding only a whole file is the same stretch. */
  async #recoded(local: string, { from, to, encoding }: FileMark): Promise<[number, number]> {
    const old = await Content.open(local, encoding);
    let isWhole = from === 0;
    try {
      for await (const _ of old.between(to, to + 1)) isWhole = false;
    } finally {
      await old.close();
    }
    if (!isWhole) throw new Error("It was read in parts, and with another encoding");
    return [0, Number.POSITIVE_INFINITY];
  }

  /** Reads from `position` to `end`, and moves `position` along. */
  async *#text(
    { content, position, plain, source }: { content: Content; position: Position; plain: PlainFile; source: string },
    end: number,
    feed: RecordFeed,
  ): AsyncGenerator<Batch | undefined> {
    const { name } = formatOf(plain.local, plain.options.format);
    const { mark, order, counts, reached, writtenAt } = position;
    const spelling = { mark, order, counts, reached, writtenAt };
    // A stretch of JSON may end inside a list, which would be broken if nothing more were to come.
    for (const isComplete of name === "json" ? [false, true] : [true]) {
      const chunks = content.between(position.offset, end);
      for await (const piece of readText(chunks, name, plain.options, position, () => isComplete)) {
        const batch = feed.admit(piece, source, spelling);
        Object.assign(position, piece.position, spelling);
        yield batch;
      }
      if (position.offset >= end) return;
    }
  }

  async *#rows(
    { source, mark }: FileRead,
    { local, options }: PlainFile,
    parse: FileParser,
    feed: RecordFeed,
  ): AsyncGenerator<Batch | undefined> {
    let seen = 0;
    for await (const { rows, broken } of parse(local, options)) {
      if (!rows) continue;
      const first = seen;
      seen += rows.batch.numRows;
      const batch = keep(rows.batch, (row) => first + row >= mark.from && first + row < mark.to);
      if (batch.numRows > 0) yield feed.admit({ rows: { ...rows, batch }, broken }, source);
    }
    if (seen < mark.to) throw new Error("It has fewer rows than it had");
  }
}

export async function rereadFiles(options: ReadFilesOptions, context: StepContext, feed: RecordFeed): Promise<void> {
  const shelf = await Shelf.of(options.glob, context);
  await new FileRereader(options, context, context.rereading as Rereading<FileMark>, feed, shelf).read();
}
