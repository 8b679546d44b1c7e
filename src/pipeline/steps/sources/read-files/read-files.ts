import { Fault } from "../../../../../protocol/fault.js";
import { isAbsent } from "../../../../platform/system/disk.js";
import { plural } from "../../../../platform/text/format.js";
import { type Batch, take } from "../../../../table/batch.js";
import type { FileParser, FormatOptions } from "../../../../table/formats/format.js";
import { readText } from "../../../../table/formats/read.js";
import { TrackedState } from "../../../engine/step-state.js";
import { Content } from "../../../files/content.js";
import { type Cursor, Cursors } from "../../../files/cursors.js";
import {
  digestOfListing,
  formatOf,
  hasSettled,
  type Listed,
  linkFault,
  listFiles,
  liveName,
  matcher,
  stampOf,
} from "../../../files/list.js";
import { holdsFiles, inMember, type PlainFile, plainFilesOf } from "../../../files/unpack.js";
import type { Step, StepContext } from "../../../step.js";
import { inInterval, RecordFeed } from "../record-feed.js";
import type { ReadFilesOptions } from "./definition.js";
import { type FileMark, labelled } from "./mark.js";

/** A run commits this often, so that a kill loses little work and a ledger entry can name every file. */
const checkpointBytes = 256 * 2 ** 20;
const checkpointFiles = 500;

/** Files that could not be read, by path. They are left alone until they or the pipeline change. */
type BadFiles = Record<string, { stamp: string; message: string }>;

class FileReader implements Step {
  readonly #feed: RecordFeed;
  readonly #sinceCommit = { bytes: 0, files: 0 };
  /** Files that a later run must look at again even if they do not change. */
  readonly #waiting = new Set<string>();

  constructor(
    private readonly options: ReadFilesOptions,
    private readonly context: StepContext,
  ) {
    this.#feed = new RecordFeed(options, context);
  }

  push(batch: Batch): Promise<void> {
    return this.#feed.replay(batch);
  }

  save(): Promise<void> {
    return this.#feed.save();
  }

  async read(): Promise<void> {
    const { options, context } = this;
    const { state, run, rereading } = context;
    if (rereading) return (await import("./reread.js")).rereadFiles(options, context, this.#feed);
    const files = await listFiles(options.glob, run.dir, true);
    if (files.length === 0) context.log("warn", `No file matches ${options.glob}.`);
    const cursors = new Cursors(state, files, options.encoding);
    const again =
      run.reprocess === undefined
        ? undefined
        : [run.dir, matcher(options.glob, run.dir).base].map((dir) => matcher(run.reprocess ?? "", dir));
    const known = state.get<BadFiles>("bad files") ?? {};
    const bad: BadFiles = {};
    const paths = new Set(files.map((file) => file.path));
    // A zipped file beside its original is the same rows again.
    for (const file of files.filter(({ path }) => !(path.endsWith(".gz") && paths.has(path.slice(0, -3))))) {
      const restart = again?.some(({ test }) => test(file.path)) ?? false;
      const stamp = `${file.stamp}:${run.digest}`;
      const before = known[file.path];
      if (cursors.finished(file) && !restart) continue;
      if (before?.stamp === stamp && run.trigger !== "manual") bad[file.path] = before;
      else {
        const fault = linkFault(file, run) ?? (await this.#pump(this.#batches(file, cursors, restart)));
        if (fault && run.trigger !== "manual" && !this.#settled(file)) this.#waiting.add(file.path);
        else if (fault) {
          const message = `${file.path}: ${fault.message}`;
          // An error of the disk or the mount can pass while the file stays as it is.
          if (fault.retryable) this.#waiting.add(file.path);
          bad[file.path] = { stamp: fault.retryable ? "" : stamp, message: context.redact(message) };
          context.problem(new Fault(fault.retryable ? fault.kind : "bad_data", fault.code, message, fault.remedy));
        }
      }
    }
    for (const { path, unread } of cursors.sweep(new Set([...this.#waiting, ...Object.keys(bad)]))) {
      const message = `${path} was removed or replaced with ${plural(unread ?? 0, "byte")} unread.`;
      context.problem(
        new Fault("bad_data", "source_gap", message, "Keep rotated files beside it for longer, or run more often."),
      );
    }
    this.#remember(files, bad);
  }

  #remember(files: Listed[], bad: BadFiles): void {
    const { state } = this.context;
    const messages = Object.values(bad).map(({ message }) => message);
    const set = (key: string, value: unknown): void => (value ? state.set(key, value) : state.delete(key));
    set("bad files", messages.length > 0 && bad);
    set("notice", messages.length > 0 && `${plural(messages.length, "file")} cannot be read. ${messages[0]}`);
    const [unsettled] = [...this.#waiting].filter((path) => !bad[path]);
    const holds = [
      ...(unsettled ? [{ reason: "settling", name: this.context.redact(unsettled) }] : []),
      ...(messages[0] ? [{ reason: "unreadable", detail: state.get("notice") }] : []),
    ];
    set("holds", holds.length > 0 && holds);
    set("listing", this.#waiting.size === 0 && digestOfListing(files, this.context.run.digest));
  }

  #settled(file: { mtimeMs: number }): boolean {
    return hasSettled(file, this.context.system.clock.now(), this.options.settle);
  }

  /** Emits a file's batches. The file's own errors are returned; those of later steps end the run. */
  async #pump(batches: AsyncGenerator<Batch | "checkpoint">): Promise<Fault | undefined> {
    try {
      for (;;) {
        const next = await batches.next().catch((error: unknown) => Fault.from(error));
        // Rows of the piece may be half way into quarantine, so nothing of this run may commit.
        if (next instanceof Fault && next.code === "disk_full") throw next;
        if (next instanceof Fault) return isAbsent(next.cause) ? undefined : next;
        if (next.done) return undefined;
        if (next.value === "checkpoint") await this.context.checkpoint();
        else await this.context.emit(inInterval(next.value, this.context));
      }
    } finally {
      await batches.return(undefined);
    }
  }

  async *#batches(file: Listed, cursors: Cursors, restart: boolean): AsyncGenerator<Batch | "checkpoint"> {
    const whole = { local: file.path, inside: [], options: this.options };
    if (!holdsFiles(file.path, this.options.format)) return yield* this.#plainBatches(file, whole, cursors, restart);
    const passed: string[] = [];
    let fault: Fault | undefined;
    for await (const plain of plainFilesOf(whole, this.context.folder, passed)) {
      try {
        if (plain instanceof Fault) throw plain;
        const [path, relative] = [file.path, file.relative].map((name) => [name, ...plain.inside].join("/")) as [
          string,
          string,
        ];
        yield* this.#plainBatches({ ...file, path, relative }, plain, cursors, restart);
      } catch (error) {
        // A bad member does not keep the others from being read.
        fault ??= inMember(error, plain instanceof Fault ? [] : plain.inside);
        if (Fault.from(error).code === "disk_full") throw error;
      }
    }
    if (passed.length > 0 && this.options.members === undefined)
      this.context.log("info", `${file.path}: passed over ${plural(passed.length, "member")}, such as ${passed[0]}.`);
    if (fault) throw fault;
    cursors.finish(file);
  }

  async *#plainBatches(
    file: Listed,
    plain: PlainFile,
    cursors: Cursors,
    restart: boolean,
  ): AsyncGenerator<Batch | "checkpoint"> {
    const format = formatOf(plain.local, plain.options.format);
    const content = await Content.open(plain.local, format.file ? undefined : plain.options.encoding);
    const isFinal = content.zipped || plain.inside.length > 0;
    let cursor: Cursor | undefined;
    let covered = 0;
    const reached = (): number => (format.file ? cursor?.rows : cursor?.offset) ?? 0;
    const cover = (): void => {
      if (cursor && reached() > covered) {
        const { key, offset, head, tail } = cursor;
        const { inside, options } = plain;
        const place = { relative: file.relative, inside, encoding: options.encoding, isRows: !!format.file };
        const mark: FileMark = { ...place, from: covered, to: reached(), offset, head, tail };
        const relation = restart && covered === 0 ? "restarts" : undefined;
        this.context.covered(file.path, String(covered), String(reached()));
        this.context.noteRead({ source: file.path, key, relation, mark });
      }
      covered = reached();
    };
    try {
      const found = cursors.finished(file) ?? (await cursors.find(file, content));
      // While a log is being copied, the copy and the original both hold rows that were read.
      if (!found && !isFinal && file.path !== liveName(file.path) && !this.#settled(content.stat)) {
        this.#waiting.add(file.path);
        return;
      }
      if (found && restart) cursors.forget(found);
      const fresh = { key: found?.key ?? cursors.newKey(), offset: 0, line: 0, head: "", tail: "" };
      cursor = { ...(found && !restart ? found : fresh), path: file.path, done: undefined, unread: undefined };
      covered = reached();
      const steps = format.file
        ? this.#whole(content, cursor, plain, await format.file())
        : this.#text(content, cursor, format.name, plain.options, isFinal);
      for await (const step of steps) {
        this.#sinceCommit.bytes += step.batch?.data.byteLength ?? 0;
        cursor = step.cursor;
        if (cursor.offset > 0) cursors.save(cursor);
        if (step.batch) yield labelled(step.batch, this.options, file.relative);
        if (cursor.done) this.#sinceCommit.files++;
        if (this.#sinceCommit.bytes < checkpointBytes && this.#sinceCommit.files < checkpointFiles) continue;
        Object.assign(this.#sinceCommit, { bytes: 0, files: 0 });
        cover();
        yield "checkpoint";
      }
    } finally {
      cover();
      await content.close();
    }
  }

  async *#text(
    content: Content,
    start: Cursor,
    format: string,
    options: FormatOptions,
    isFinal: boolean,
  ): AsyncGenerator<{ batch?: Batch; cursor: Cursor }> {
    let cursor = start;
    const writtenAt = Math.floor(content.stat.mtimeMs);
    const complete = isFinal || !this.context.keepsState || this.#settled(content.stat);
    const pieces = readText(content.from(start.offset), format, options, { ...start, writtenAt }, () => complete);
    const spelling = { mark: start.mark, order: start.order, counts: start.counts, reached: start.reached, writtenAt };
    for (let next = await pieces.next(); ; next = await pieces.next()) {
      if (next.done) {
        if (next.value) {
          this.#waiting.add(start.path);
          this.context.log("info", `The end of ${start.path} is unfinished, and waits until the file has settled.`);
        }
        const unread = next.value ? Math.max(0, content.stat.size - cursor.offset) : undefined;
        return yield { cursor: { ...cursor, unread, done: next.value ? undefined : stampOf(content.stat) } };
      }
      const batch = this.#feed.admit(next.value, start.path, spelling);
      const { position } = next.value;
      cursor = { ...start, ...position, ...spelling, ...(await content.fingerprint(position.offset)) };
      yield { batch, cursor };
    }
  }

  async *#whole(
    content: Content,
    start: Cursor,
    plain: PlainFile,
    parse: FileParser,
  ): AsyncGenerator<{ batch?: Batch; cursor: Cursor }> {
    let cursor = { ...start, ...(await content.fingerprint(content.stat.size)), rows: start.rows ?? 0 };
    let seen = 0;
    for await (const { rows, broken } of parse(plain.local, plain.options)) {
      if (!rows) continue;
      const whole = rows.batch;
      const skip = Math.max(0, cursor.rows - seen);
      seen += whole.numRows;
      if (skip >= whole.numRows) continue;
      const fresh =
        skip === 0
          ? whole
          : take(
              whole,
              Array.from({ length: whole.numRows - skip }, (_, row) => row + skip),
            );
      const batch = this.#feed.admit({ rows: { ...rows, batch: fresh }, broken }, start.path);
      cursor = { ...cursor, rows: seen };
      yield { batch, cursor };
    }
    yield { cursor: { ...cursor, done: stampOf(content.stat) } };
  }
}

export const open = (options: ReadFilesOptions, context: StepContext): Step =>
  new FileReader(
    options,
    options.reread
      ? { ...context, state: new TrackedState(), keepsState: false, checkpoint: async () => false }
      : context,
  );
