import fs from "node:fs";
import path from "node:path";
import { type BundleFormat, badBundle, layouts } from "../../../protocol/bundle/layout.js";
import type { UploadAnswer, UploadOffer, UploadState } from "../../../protocol/bundle/upload.js";
import { lengthPrefixed, sha256 } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { type DriveFile, readSmall } from "../../../src/delivery/drives/drive.js";
import type { ProgressCounter } from "../../../src/delivery/drives/progress-counter.js";
import { workFolder } from "../../../src/platform/folders.js";
import { firstBytes, tooLarge } from "../../../src/platform/http/body.js";
import { writeDurably } from "../../../src/platform/system/disk.js";
import { GrowingFile } from "../../store/growing-file.js";
import { checkListing } from "./bundle.js";
import { importOf } from "./history.js";
import type { Importer } from "./importer.js";

interface Upload {
  format: BundleFormat;
  /** The size of each file that may be sent. */
  files: Map<string, number>;
  /** The file being sent. Streams share it, so one that has stalled blocks no other. */
  current?: GrowingFile;
}

const enclosureSliceBytes = 1 << 20;

/** Copies of bundles that couriers send from afar. Once whole, one is imported like any drive's. */
export class Uploads {
  readonly #open = new Map<string, Upload>();
  /** What the couriers of imported uploads may still fetch. */
  readonly #answered = new Map<string, { files: DriveFile[]; at: number }>();
  readonly #root: string;

  constructor(private readonly importer: Importer) {
    this.#root = path.join(workFolder(importer.node.dir), "uploads");
  }

  async offer({ format, files, heads }: UploadOffer): Promise<UploadState> {
    const { system, db } = this.importer.node;
    const read = new Map<string, Buffer>();
    const bundle = await this.importer.open(format, async (name, limit) => {
      const bytes = Buffer.from(heads[name] ?? "", "base64");
      if (bytes.length === 0 || bytes.length > limit)
        throw badBundle(name, `it is missing, empty or over ${limit} bytes.`);
      read.set(name, bytes);
      return bytes;
    });
    const isRepeat = (await importOf(db, bundle.spoke, bundle.id)) !== undefined;
    if (!isRepeat) checkListing(bundle, new Map(files.map(({ name, size }) => [name, size])));
    // Named by what is signed, so that one bundle cannot be made to take the hub's disk many times over.
    const upload = sha256(lengthPrefixed(bundle.spoke, bundle.id, format));
    system.disk.makeFolder(path.join(this.#root, upload));
    for (const [name, bytes] of read) await writeDurably(system.disk, path.join(this.#root, upload, name), bytes);
    const needed = new Map(isRepeat ? [] : [...bundle.files].filter(([name]) => !read.has(name)));
    this.#open.set(upload, { format, files: needed, current: this.#open.get(upload)?.current });
    const wanted = [...needed].flatMap(([name, size]) => {
      const have = fs.statSync(path.join(this.#root, upload, name), { throwIfNoEntry: false })?.size;
      return have !== undefined && have >= size ? [] : [{ name, have: have ?? 0 }];
    });
    return { upload, wanted };
  }

  /** Returns how many of the file's bytes the hub has, which is where the next slice starts. */
  async append(id: string, name: string, offset: number, chunks: AsyncIterable<Buffer>): Promise<number> {
    const { disk } = this.importer.node.system;
    const upload = this.#get(id);
    const size = upload.files.get(name);
    if (size === undefined) throw badBundle(name, "the manifest does not declare it.");
    const file = path.join(this.#root, id, name);
    disk.makeFolder(path.dirname(file));
    if (!fs.existsSync(file)) disk.create(file, Buffer.alloc(0));
    if (upload.current?.file !== file) {
      void upload.current?.end().catch(() => {});
      upload.current = new GrowingFile(disk, file);
    }
    const growing = upload.current;
    try {
      let at = offset;
      for await (const chunk of chunks) {
        if (at + chunk.length > size) throw tooLarge(size - offset);
        await growing.offer(at, [chunk]);
        at += chunk.length;
      }
    } finally {
      await growing.rest();
    }
    return growing.length;
  }

  async finish(id: string, courier: string, counter: ProgressCounter): Promise<UploadAnswer> {
    const { disk, clock } = this.importer.node.system;
    const upload = this.#get(id);
    const folder = path.join(this.#root, id);
    try {
      const bundle = await this.importer.open(upload.format, (name, limit) => readSmall(folder, name, limit));
      const { outcome, ack } = await this.importer.take(bundle, folder, `upload by ${courier}`, counter);
      this.#open.delete(id);
      await disk.remove(folder);
      const files = (await bundle.enclosures?.()) ?? [];
      if (files.length > 0) this.#answered.set(id, { files, at: clock.now() });
      const enclosures = files.length > 0 ? files.map(({ name, size }) => ({ name, size })) : undefined;
      return { bundle_id: bundle.id, outcome, ack: ack.toString("base64"), enclosures };
    } catch (error) {
      const { kind, details } = Fault.from(error);
      if (kind !== "integrity") throw error;
      // A corrected drive then sends only the file that was bad.
      const file = String(details.file);
      this.#open.delete(id);
      await disk.remove(
        upload.files.has(file) && file !== layouts[upload.format].entries ? path.join(folder, file) : folder,
      );
      throw error;
    }
  }

  async enclosure(id: string, name: string, offset: number): Promise<Buffer> {
    const file = this.#answered.get(id)?.files.find((one) => one.name === name);
    if (!file)
      throw new Fault("not_found", "unknown_file", "The hub has no such file open.", "Upload the bundle again.");
    return firstBytes(file.read(offset), enclosureSliceBytes);
  }

  /** Drops uploads that no courier has offered since the given wall time. */
  async sweep(untouchedSince: number): Promise<void> {
    for (const [id, { at }] of this.#answered) if (at < untouchedSince) this.#answered.delete(id);
    for (const id of fs.existsSync(this.#root) ? fs.readdirSync(this.#root) : []) {
      if (fs.statSync(path.join(this.#root, id)).mtimeMs >= untouchedSince) continue;
      this.#open.delete(id);
      await this.importer.node.system.disk.remove(path.join(this.#root, id));
    }
  }

  #get(id: string): Upload {
    const upload = this.#open.get(id);
    if (upload) return upload;
    throw new Fault("unavailable", "unknown_upload", "The hub has no such upload open.", "Offer the bundle again.");
  }
}
