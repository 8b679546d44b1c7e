import fs from "node:fs";
import path from "node:path";
import { crc32 } from "node:zlib";
import { bundleFormats, layouts } from "../../protocol/bundle/layout.js";
import type { BundleFile } from "../../protocol/bundle/manifest.js";
import type { Seal } from "../../protocol/bundle/seal.js";
import { Fault } from "../../protocol/fault.js";
import { BlockWriter } from "../../src/delivery/drives/block-writer.js";
import { HashingReader } from "../../src/delivery/drives/hashing-reader.js";
import { onDrive } from "../../src/delivery/drives/modes.js";
import type { ProgressCounter } from "../../src/delivery/drives/progress-counter.js";
import { free } from "../../src/platform/system/buffers.js";
import { writeDurably } from "../../src/platform/system/disk.js";
import type { System } from "../../src/platform/system/system.js";

/** A file that is on the drive and has not been read back yet. */
export interface Written extends Omit<BundleFile, "sha256"> {
  crc: number;
}

/** One bundle's folder on a drive. Whatever goes into it is synced, and then read back from the drive itself. */
export class BundleFolder {
  readonly #writer: BlockWriter;
  readonly #reader = new HashingReader();

  constructor(
    private readonly system: System,
    readonly folder: string,
    private readonly counter: ProgressCounter,
    private readonly seal?: Seal,
  ) {
    this.#writer = new BlockWriter(onDrive(system.disk));
  }

  /** SHA-256 is what an export waits for, so it is taken once, on reading back. A CRC ties that to what was written. */
  async write(name: string, chunks: AsyncIterable<Buffer> | Iterable<Buffer>): Promise<Written> {
    const iv = this.seal && this.system.random(16).toString("hex");
    const cipher = iv === undefined ? undefined : this.seal?.cipher(iv);
    let crc = 0;
    await this.remove(name);
    await this.#writer.open(path.join(this.folder, name), "wx");
    try {
      for await (const chunk of chunks) {
        const bytes = cipher?.update(chunk) ?? chunk;
        if (bytes.length > 0) crc = crc32(bytes, crc);
        await this.#writer.write(bytes);
        if (cipher) free(bytes);
      }
      await this.#writer.finish();
    } finally {
      await this.#writer.abandon();
    }
    return { name, size: this.#writer.length, iv, crc };
  }

  /** It may run beside the next `write`, but not beside another read. */
  async readBack({ name, size, iv, crc }: Written): Promise<BundleFile> {
    const found = await this.#read(name);
    if (found.size !== size || found.crc !== crc) throw this.#badDrive(name);
    return { name, size, sha256: found.sha256, iv };
  }

  /** Whether the drive still has this file as it was. */
  async holds({ name, size, sha256 }: BundleFile): Promise<boolean> {
    return this.sizeOf(name) === size && (await this.#read(name)).sha256 === sha256;
  }

  sizeOf(name: string): number | undefined {
    const stat = fs.lstatSync(path.join(this.folder, name), { throwIfNoEntry: false });
    return stat?.isFile() ? stat.size : undefined;
  }

  /** A small file that appears whole or not at all, and is not encrypted here. */
  async put(name: string, bytes: Buffer): Promise<void> {
    await writeDurably(onDrive(this.system.disk), path.join(this.folder, name), bytes);
    await this.readBack({ name, size: bytes.length, crc: crc32(bytes) }).catch(async (error: unknown) => {
      await this.remove(name);
      throw error;
    });
  }

  remove(name: string): Promise<void> {
    return this.system.disk.remove(path.join(this.folder, name));
  }

  /** The manifest goes first and the ack last, so that what an interruption leaves is never taken for damage. */
  async removeAllBut(kept: string[]): Promise<void> {
    const place = (name: string): number =>
      bundleFormats.reduce(
        (sum, one) => sum + Number(name === layouts[one].ack) - Number(name === layouts[one].manifest),
        0,
      );
    for (const name of fs.readdirSync(this.folder).sort((a, b) => place(a) - place(b))) {
      if (!kept.includes(name)) await this.remove(name);
    }
  }

  async erase(): Promise<void> {
    await this.removeAllBut([]);
    await this.system.disk.remove(this.folder);
    await this.system.disk.sync(path.dirname(this.folder));
  }

  close(): Promise<void> {
    return this.#reader.close();
  }

  async #read(name: string): Promise<{ size: number; crc: number; sha256: string }> {
    let [size, crc] = [0, 0];
    for await (const block of this.#reader.read(path.join(this.folder, name), true)) {
      if (block.length > 0) crc = crc32(block, crc);
      size += block.length;
      this.counter.add(block.length / 2);
    }
    return { size, crc, sha256: this.#reader.sha256 };
  }

  #badDrive(name: string): Fault {
    const message = `${path.join(this.folder, name)} does not read back as it was written.`;
    return new Fault(
      "integrity",
      "bad_drive",
      message,
      "The drive is failing, or smaller than it claims. Use another.",
    );
  }
}
