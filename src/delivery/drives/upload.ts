import path from "node:path";
import { arcDataFolder, arcLimits } from "../../../protocol/bundle/arc.js";
import { type BundleFormat, badBundle, layouts, refusalName } from "../../../protocol/bundle/layout.js";
import {
  enclosureSlice,
  type UploadAnswer,
  type UploadOffer,
  uploadAnswer,
  uploadProgress,
  uploadState,
} from "../../../protocol/bundle/upload.js";
import { codeOf, Fault, type FaultBody, messageOf } from "../../../protocol/fault.js";
import type { Report } from "../../platform/http/progress.js";
import { writeDurably } from "../../platform/system/disk.js";
import { readBlocks } from "../../platform/system/hash-file.js";
import type { System } from "../../platform/system/system.js";
import {
  type Found,
  findBundles,
  inFolder,
  listFiles,
  readSmall,
  unfinished,
  writeAck,
  writeEnclosures,
} from "./drive.js";
import { onDrive } from "./modes.js";
import { type Destination, tooLargeCode, UploadClient } from "./upload-client.js";

export interface Uploaded {
  dir: string;
  bundle_id?: string;
  outcome: UploadAnswer["outcome"] | "refused";
  bytes_sent: number;
  /** Where its ack was written. */
  ack?: string;
  warnings?: string[];
  fault?: FaultBody;
}

const slice = { most: 16 << 20, least: 32 << 10, piece: 64 << 10 };
/** The waits between tries that get nowhere. Any progress starts them again. */
const backoffMs = [200, 1000, 2000, 4000, 8000];

/** Sends a drive's bundles to a hub, and writes the acks back. The hub keeps what it has, so any run resumes. */
export class DriveUpload {
  readonly #client: UploadClient;
  #sliceBytes = slice.most;
  /** What a proxy has been seen to allow, at most. */
  #sliceCeiling = slice.most;
  #sent = 0;
  /** The least that the hub has been seen to lack of the current bundle. */
  #lacking = Number.POSITIVE_INFINITY;

  constructor(
    private readonly system: System,
    to: Destination,
    private readonly report: Report,
    private readonly ackTo?: string,
  ) {
    this.#client = new UploadClient(system, to);
  }

  /** A bad bundle stops no other. A failure of the link or the token stops them all. */
  async *run(root: string): AsyncGenerator<Uploaded> {
    for (const found of await findBundles(root)) {
      if (found.ack && !found.format) continue;
      [this.#sent, this.#lacking] = [0, Number.POSITIVE_INFINITY];
      yield await this.#upload(found).catch(async (error: unknown): Promise<Uploaded> => {
        const fault = inFolder(found.folder, error);
        if (fault.kind !== "integrity") throw fault;
        if (fault.code === "bad_bundle")
          await writeDurably(onDrive(this.system.disk), path.join(found.folder, refusalName), "").catch(() => {});
        return {
          dir: found.folder,
          bundle_id: found.id,
          outcome: "refused",
          bytes_sent: this.#sent,
          fault: fault.toJSON(),
        };
      });
    }
  }

  async #upload({ folder, format }: Found): Promise<Uploaded> {
    if (!format) throw unfinished();
    const sizes = await listFiles(folder, format === "arc" ? arcDataFolder : undefined);
    const offer = Buffer.from(JSON.stringify(await offerOf(folder, format, sizes)));
    const {
      bundle_id,
      outcome,
      ack,
      upload,
      enclosures = [],
    } = await this.#persist(() => this.#send(folder, offer, sizes));
    const bytes = Buffer.from(ack, "base64");
    const written = await writeAck(this.system.disk, { folder, format, id: bundle_id }, bytes, this.ackTo).catch(
      (cause) => {
        const message = `The hub has bundle ${bundle_id}, but its ack cannot be written: ${messageOf(cause)}.`;
        throw new Fault("usage", "ack_not_written", message, "Run it again with --ack-to DIR.", { cause });
      },
    );
    const files = enclosures.map((file) => ({ ...file, read: () => this.#fetch(upload, file.name, file.size) }));
    const problems = await writeEnclosures(this.system.disk, written, files);
    const warnings = problems.length > 0 ? problems : undefined;
    return { dir: folder, bundle_id, outcome, bytes_sent: this.#sent, ack: written, warnings };
  }

  async *#fetch(upload: string, name: string, size: number): AsyncGenerator<Buffer> {
    for (let offset = 0; offset < size; ) {
      this.report({ label: "Fetching files for the spoke", done: offset, total: size });
      const route = `/${upload}/enclosures?${new URLSearchParams({ name, offset: String(offset) })}`;
      const slice = await this.#persist(() => this.#client.post(route, enclosureSlice, Buffer.alloc(0)));
      const bytes = Buffer.from(slice.bytes, "base64");
      if (bytes.length === 0) throw new Error("the hub no longer has it");
      offset += bytes.length;
      yield bytes;
    }
  }

  async #persist<T>(attempt: () => Promise<T>): Promise<T> {
    for (let failures = 0; ; failures++) {
      const lacking = this.#lacking;
      try {
        return await attempt();
      } catch (error) {
        const code = codeOf(error);
        // A proxy that refuses a body may also just close the connection.
        const shrinks = (code === tooLargeCode || code === "link_down") && this.#sliceBytes > slice.least;
        if (shrinks) this.#sliceBytes = Math.max(slice.least, this.#sliceBytes >> 2);
        if (code === tooLargeCode) this.#sliceCeiling = this.#sliceBytes;
        if (this.#lacking < lacking || code === "import_in_progress") failures = 0;
        const waitMs = code === "import_in_progress" ? 2000 : backoffMs[failures];
        const passes =
          error instanceof Fault && (error.retryable || code === "import_in_progress") && code !== "not_the_hub";
        if (!passes || waitMs === undefined) throw error;
        await this.system.clock.sleep(shrinks && code === tooLargeCode ? 0 : waitMs);
      }
    }
  }

  async #send(folder: string, offer: Buffer, sizes: Map<string, number>): Promise<UploadAnswer & { upload: string }> {
    const { upload, wanted } = await this.#client.post("", uploadState, offer);
    const total = [...sizes.values()].reduce((sum, size) => sum + size, 0);
    let lacking = wanted.reduce((sum, { name, have }) => sum + (sizes.get(name) ?? 0) - have, 0);
    const show = (ahead: number): void => this.report({ label: "Uploading", done: total - lacking + ahead, total });
    for (let { name, have } of wanted) {
      // Only the bundle's own files are sent, whatever the other end asks for.
      const size = sizes.get(name);
      if (size === undefined) throw badBundle(name, "it is missing.");
      do {
        this.#lacking = Math.min(this.#lacking, lacking);
        const route = `/${upload}/files?${new URLSearchParams({ name, offset: String(have) })}`;
        const body = this.#slice(folder, name, have, Math.min(size, have + this.#sliceBytes), show);
        const now = (await this.#client.post(route, uploadProgress, body)).have;
        if (now <= have && size > 0) {
          throw new Fault("unavailable", "upload_stuck", `The hub took no more of ${name}.`, "Run it again.");
        }
        this.#sliceBytes = Math.min(this.#sliceCeiling, Math.ceil(this.#sliceBytes * 1.1));
        [lacking, have] = [lacking - (now - have), now];
      } while (have < size);
    }
    return { upload, ...(await this.#client.post(`/${upload}/import`, uploadAnswer, Buffer.alloc(0), this.report)) };
  }

  /** In small pieces, so that a slow link shows that it is alive. */
  async *#slice(
    folder: string,
    name: string,
    start: number,
    end: number,
    show: (sent: number) => void,
  ): AsyncGenerator<Buffer> {
    let sent = 0;
    try {
      for await (const block of readBlocks(path.join(folder, name), start, end)) {
        for (let at = 0; at < block.length; at += slice.piece) {
          const piece = block.subarray(at, at + slice.piece);
          yield piece;
          this.#sent += piece.length;
          sent += piece.length;
          show(sent);
        }
      }
    } catch (cause) {
      const message = `${path.join(folder, name)} cannot be read: ${messageOf(cause)}.`;
      throw new Fault("usage", "drive_gone", message, "Plug the drive in, and run it again.", { cause });
    }
  }
}

export async function offerOf(folder: string, format: BundleFormat, sizes: Map<string, number>): Promise<UploadOffer> {
  const { manifest, entries } = layouts[format];
  const heads: UploadOffer["heads"] = {};
  for (const name of format === "arc" ? [manifest, entries] : [manifest]) {
    heads[name] = (await readSmall(folder, name, arcLimits.entriesBytes)).toString("base64");
  }
  return { format, heads, files: [...sizes].map(([name, size]) => ({ name, size })) };
}
