// The files inside zip and tar archives. A member's name is only ever a label, never a place to write to.
import fs from "node:fs";
import { pipeline } from "node:stream";
import { crc32, createGunzip } from "node:zlib";
import type { ZipFile } from "yauzl";
import { Fault, messageOf } from "../../../protocol/fault.js";
import { driver } from "../../platform/driver.js";
import { formatBytes } from "../../platform/text/format.js";
import { badFile, type Member, type Unpacker } from "./format.js";

const maxMembers = 10_000;
/** Readings shrink to a tenth or a fiftieth. What shrinks further would only fill the disk. */
const maxRatio = 200;
const alwaysAllowedBytes = 64 * 2 ** 20;
const maxBytes = 8 * 2 ** 30;

function badArchive(error: unknown): unknown {
  if (error instanceof Fault || (error as { syscall?: string }).syscall) return error;
  const message = `It is not a complete archive that can be read: ${messageOf(error).replace(/\.$/, "")}.`;
  return badFile("bad_archive", message, "Replace it with a complete copy that has no password.");
}

/** Counts the sizes that members declare, which both libraries hold them to. */
function budgetOf(file: string, most = maxBytes): (size: number, files?: number) => void {
  const limit = Math.min(most, Math.max(alwaysAllowedBytes, fs.statSync(file).size * maxRatio));
  let [bytes, members] = [0, 0];
  return (size, files = 0) => {
    bytes += size;
    members += files;
    if (bytes <= limit && members <= maxMembers) return;
    const passed =
      bytes > limit
        ? `It unpacks to more than its limit of ${formatBytes(limit)}.`
        : `It has more than ${maxMembers} files.`;
    throw badFile("archive_too_large", passed, "Unpack it yourself, or split it.");
  };
}

async function* explained(chunks: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
  try {
    yield* chunks as AsyncIterable<Buffer>;
  } catch (error) {
    throw badArchive(error);
  }
}

export async function* zipMembers(file: string, most?: number): AsyncGenerator<Member> {
  const { default: yauzl } = await driver("yauzl", import("yauzl"));
  let zip: ZipFile | undefined;
  try {
    zip = await yauzl.openPromise(file, { autoClose: false });
    const spend = budgetOf(file, most);
    const entries = [];
    for await (const entry of zip.eachEntry()) {
      spend(entry.uncompressedSize, 1);
      if (!entry.fileName.endsWith("/")) entries.push(entry);
    }
    const opened = zip;
    for (const entry of entries) {
      async function* checked(): AsyncGenerator<Buffer> {
        let sum = 0;
        for await (const chunk of await opened.openReadStreamPromise(entry)) {
          sum = crc32(chunk, sum);
          yield chunk;
        }
        if (sum !== entry.crc32) throw new Error(`the checksum of ${entry.fileName} is wrong`);
      }
      yield {
        name: entry.fileName,
        writtenAt: entry.getLastModDate().getTime(),
        spend,
        chunks: async () => explained(checked()),
      };
    }
  } catch (error) {
    throw badArchive(error);
  } finally {
    zip?.close();
  }
}

async function* tarMembers(file: string): AsyncGenerator<Member> {
  const entries = (await driver("tar-stream", import("tar-stream"))).default.extract();
  const source = fs.createReadStream(file);
  const stages = [source, ...(/gz$/i.test(file) ? [createGunzip()] : []), entries];
  pipeline(stages as NodeJS.ReadWriteStream[], () => {});
  const spend = budgetOf(file);
  try {
    for await (const entry of entries) {
      const { name, type, size = 0, mtime } = entry.header;
      spend(size, 1);
      if (type === "file")
        yield {
          name: name.replace(/^\.\//, ""),
          writtenAt: mtime?.getTime(),
          spend,
          chunks: async () => explained(entry),
        };
      entry.resume();
    }
  } catch (error) {
    throw badArchive(error);
  } finally {
    source.destroy();
  }
}

export const membersOf: Unpacker = (file) => (/\.zip$/i.test(file) ? zipMembers(file) : tarMembers(file));
