import fs from "node:fs";
import path from "node:path";
import type { Kysely } from "kysely";
import { type Range, type Ranges, union } from "../../../protocol/ranges.js";
import { uploadId } from "../../../protocol/receipt.js";
import type { BaseNode } from "../../../src/platform/module.js";
import { inChunks } from "../../../src/platform/state/state.js";
import { bytesOf } from "../../../src/platform/storage/storage.js";
import { readBlocks } from "../../../src/platform/system/hash-file.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import { GrowingFile } from "../growing-file.js";
import type { StoreTables } from "../schema.js";
import type { Content, Digest, Staging, Upload } from "../store.js";
import { type Bucket, isDenied } from "./bucket.js";
import type { Cache } from "./cache.js";

type Piece = StoreTables["staged_pieces"];
type Name = Pick<Piece, "spoke_id" | "upload">;
type Unsent = Piece & { file: string };
type Finished = Digest & { file: string };
type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

// What a killed replica can lose of a stream is bounded by size and by time.
const pieceBytes = 8 << 20;
const pieceMs = 60_000;
/** A hub is often not told that a link was cut, and the spoke may be back at another replica soon. */
const silenceMs = 5000;

const folder = "staging/";
const nameOf = (upload: Upload): Name => ({ spoke_id: upload.spoke, upload: uploadId(upload) });
const locationOf = ({ spoke_id, upload, start, sha256 }: Piece): string =>
  `${folder}${spoke_id}/${upload}/${start}-${sha256}`;
const isAllOf = (upload: Upload, { start, sha256 }: Piece): boolean => start === 0 && sha256 === upload.sha256;
const spansOf = (pieces: Piece[]): Ranges => union(pieces.map(({ start, size }): Range => [start, start + size - 1]));
const lengthOf = (pieces: Piece[]): number => (spansOf(pieces).find(([first]) => first === 0)?.[1] ?? -1) + 1;

/**
 * Staging that any replica can go on with. An object cannot grow, and multipart uploads take nothing under 5 MiB,
 * so each stretch of bytes is an object of its own, listed in the state.
 */
export class BucketStaging implements Staging {
  readonly #db: Kysely<StoreTables>;
  /**
   * Pieces that only this replica has: those that the bucket would not take, and small uploads that came whole, which
   * go to the bucket once, when they are published.
   */
  readonly #unsent = new Set<Unsent>();

  constructor(
    private readonly node: Pick<BaseNode, "db" | "system">,
    private readonly bucket: Bucket,
    private readonly cache: Cache,
    private readonly scratch: string,
  ) {
    this.#db = node.db.withTables<StoreTables>();
  }

  async list(spoke: string): Promise<Record<string, Ranges>> {
    const pieces = await this.#db.selectFrom("staged_pieces").selectAll().where("spoke_id", "=", spoke).execute();
    pieces.push(...[...this.#unsent].filter(({ spoke_id }) => spoke_id === spoke));
    const ids = new Set(pieces.map(({ upload }) => upload));
    return Object.fromEntries([...ids].map((id) => [id, spansOf(pieces.filter(({ upload }) => upload === id))]));
  }

  async bytes(): Promise<number> {
    const all = this.#db.selectFrom("staged_pieces").select(({ fn }) => fn.sum<number | null>("size").as("size"));
    return Number((await all.executeTakeFirstOrThrow()).size) + bytesOf([...this.#unsent]);
  }

  async length(upload: Upload): Promise<number> {
    return lengthOf([...(await this.#piecesOf(nameOf(upload))), ...this.#unsentOf(nameOf(upload))]);
  }

  async write(upload: Upload, offset: number, chunks: Chunks): Promise<void> {
    const name = nameOf(upload);
    // While the bucket takes nothing, this fails, and no more piles up here.
    for (const piece of this.#unsentOf(name))
      if (!isAllOf(upload, piece) && this.#unsent.delete(piece)) await this.#send(piece);
    const { clock, disk } = this.node.system;
    const mutex = new Mutex();
    let [start, openedAt, heardAt] = [offset, 0, 0];
    let open: GrowingFile | undefined;
    let failure: unknown;

    const cut = async (): Promise<void> => {
      const piece = open;
      if (!piece) return;
      open = undefined;
      const { file, length: size } = piece;
      const place = { ...name, start, size, added_at: clock.now() };
      start += size;
      await piece.end();
      const closed = { ...place, sha256: await piece.digest(), file };
      if (!isAllOf(upload, closed)) return this.#send(closed);
      await this.#dropUnsent(this.#unsentOf(name));
      this.#unsent.add(closed);
    };
    const timer = setInterval(() => {
      if (!open || (clock.elapsed() - heardAt < silenceMs && clock.elapsed() - openedAt < pieceMs)) return;
      mutex.run(cut).catch((error: unknown) => {
        failure = error;
      });
    }, 1000);
    try {
      for await (const chunk of chunks) {
        if (failure) throw failure;
        if (chunk.length === 0) continue;
        await mutex.run(async () => {
          heardAt = clock.elapsed();
          if (!open) [open, openedAt] = [new GrowingFile(disk, this.#newFile()), heardAt];
          await open.offer(open.length, [chunk]);
          if (open.length >= pieceBytes) await cut();
        });
      }
    } finally {
      clearInterval(timer);
      await mutex.run(cut);
    }
    if (failure) throw failure;
  }

  async finish(
    upload: Upload,
    size: number,
    onBytes?: (count: number) => void,
  ): Promise<Content | "mismatch" | undefined> {
    const name = nameOf(upload);
    const pieces = await this.#piecesOf(name);
    const own = this.#unsentOf(name).find((piece) => isAllOf(upload, piece));
    if (own) this.#unsent.delete(own);
    const whole = own ?? (lengthOf(pieces) >= size ? await this.#join(pieces, onBytes) : undefined);
    if (!whole) return undefined;
    const { disk } = this.node.system;
    if (whole.sha256 !== upload.sha256 || whole.size !== size) {
      await disk.remove(whole.file);
      await this.#drop(pieces);
      return "mismatch";
    }
    const settle = async (isDone: boolean): Promise<void> => {
      if (isDone) return this.#drop(pieces);
      if (!own) return;
      const file = this.#newFile();
      await disk.rename(own.file, file);
      this.#unsent.add({ ...own, file });
    };
    return { file: whole.file, settle };
  }

  async discard(upload: Upload): Promise<void> {
    const name = nameOf(upload);
    await this.#dropUnsent(this.#unsentOf(name));
    await this.#drop(await this.#piecesOf(name));
  }

  async sweep(untouchedSince: number): Promise<number> {
    await this.#dropUnsent([...this.#unsent].filter(({ added_at }) => added_at < untouchedSince));
    const stale = await this.#db
      .selectFrom("staged_pieces")
      .select(["spoke_id", "upload"])
      .groupBy(["spoke_id", "upload"])
      .having(({ fn }) => fn.max("added_at"), "<", untouchedSince)
      .execute();
    for (const name of stale) await this.#drop(await this.#piecesOf(name));
    await this.#removeStrays(untouchedSince).catch((fault: unknown) => isDenied(fault) || Promise.reject(fault));
    return stale.length;
  }

  /** A replica that died between storing a piece and listing it left an object that no row names. */
  async #removeStrays(untouchedSince: number): Promise<void> {
    for await (const page of this.bucket.list(folder)) {
      const strays: string[] = [];
      for (const { location } of page.filter(({ modifiedAt }) => modifiedAt < untouchedSince)) {
        const [, spoke_id = "", upload = ""] = location.split("/");
        if (!(await this.#piecesOf({ spoke_id, upload })).map(locationOf).includes(location)) strays.push(location);
      }
      await this.bucket.remove(strays);
    }
  }

  #newFile(): string {
    return path.join(this.scratch, this.node.system.random(12).toString("hex"));
  }

  #unsentOf({ spoke_id, upload }: Name): Unsent[] {
    return [...this.#unsent].filter((piece) => piece.spoke_id === spoke_id && piece.upload === upload);
  }

  async #dropUnsent(pieces: Unsent[]): Promise<void> {
    for (const piece of pieces) if (this.#unsent.delete(piece)) await this.node.system.disk.remove(piece.file);
  }

  #piecesOf(name: Name): Promise<Piece[]> {
    const rows = this.#db.selectFrom("staged_pieces").selectAll().orderBy("start");
    return rows.where((row) => row.and(name)).execute();
  }

  async #send({ file, ...piece }: Unsent): Promise<void> {
    try {
      await this.bucket.create(locationOf(piece), { file });
      await this.#db
        .insertInto("staged_pieces")
        .values(piece)
        .onConflict((conflict) => conflict.doNothing())
        .execute();
    } catch (error) {
      this.#unsent.add({ ...piece, file });
      throw error;
    }
    this.cache.adopt(locationOf(piece), { file }, piece);
    await this.node.system.disk.remove(file);
  }

  /** `undefined` if a piece has gone, as when another replica has just finished the upload. */
  async #join(pieces: Piece[], onBytes?: (count: number) => void): Promise<Finished | undefined> {
    const { disk } = this.node.system;
    const whole = new GrowingFile(disk, this.#newFile());
    let isJoined = false;
    try {
      for (const piece of pieces) {
        if (piece.start > whole.length || piece.start + piece.size <= whole.length) continue;
        const giveBack = await this.cache.lend([{ ...piece, location: locationOf(piece) }]);
        try {
          const file = this.cache.pathOf(locationOf(piece));
          if (!fs.existsSync(file)) return void (await this.#drop([piece]));
          for await (const block of readBlocks(file, whole.length - piece.start)) {
            await whole.offer(whole.length, [block]);
            onBytes?.(block.length);
          }
        } finally {
          giveBack();
        }
      }
      isJoined = true;
      return { file: whole.file, size: whole.length, sha256: await whole.digest() };
    } finally {
      await whole.end();
      if (!isJoined) await disk.remove(whole.file);
    }
  }

  async #drop(pieces: Piece[]): Promise<void> {
    const [first] = pieces;
    if (!first) return;
    const own = this.#db.deleteFrom("staged_pieces").where("spoke_id", "=", first.spoke_id);
    for (const some of inChunks(pieces.map(({ start }) => start))) {
      await own.where("upload", "=", first.upload).where("start", "in", some).execute();
    }
    for (const piece of pieces) this.cache.forget(locationOf(piece));
    await this.bucket.remove(pieces.map(locationOf));
  }
}
