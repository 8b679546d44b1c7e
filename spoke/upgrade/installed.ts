import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { tagOf } from "../../protocol/notices.js";
import {
  byPlace,
  type Contents,
  controlFolder,
  held,
  identify,
  listingPath,
  type Member,
  parseFields,
  parseListing,
} from "../../protocol/release/contents.js";
import { type Base, sourcesIn } from "../../protocol/release/delta.js";
import { type InstalledPackage, releaseLimits } from "../../protocol/release/release.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";

const controlFiles = ["conffiles", "md5sums", "preinst", "postinst", "prerm", "postrm", "triggers"];
/** What dpkg adds to a control file in its own records. */
const recordFields = ["Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited"];

export const recordsIn = (root: string): string => path.join(root, "var/lib/dpkg/status");

async function md5Of(file: string): Promise<string | undefined> {
  const hash = createHash("md5");
  try {
    for await (const block of readBlocks(file)) hash.update(block);
    return hash.digest("hex");
  } catch {
    return undefined;
  }
}

/** It blocks: a new Node comes as a great many short copies, and each would take four trips to the thread pool. */
function* readAtOnce(file: string, start: number, end: number): Generator<Buffer> {
  const descriptor = fs.openSync(file, "r");
  try {
    const block = Buffer.allocUnsafe(Math.min(end - start, 256 << 10));
    for (let at = start, count = 1; at < end && count > 0; at += count) {
      count = fs.readSync(descriptor, block, 0, Math.min(block.length, end - at), at);
      yield block.subarray(0, count);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Names folders in the place of their files, from the deepest up, until all of it fits in a request's header. */
function summarize(paths: string[]): string[] {
  for (let depth = 12; depth > 0; depth--) {
    const byStart = new Map<string, string>();
    for (const one of paths) {
      const start = one.split(/(?<=\/)/, depth).join("");
      byStart.set(start, byStart.has(start) ? start : one);
    }
    const starts = [...byStart.values()];
    if (Buffer.byteLength(JSON.stringify(starts)) <= releaseLimits.differsBytes) return starts;
  }
  return [""];
}

/** Hubward's package as dpkg has it, read from dpkg's records. */
export class Installed {
  readonly id: InstalledPackage;

  private constructor(
    private readonly root: string,
    private readonly fields: Map<string, string>,
  ) {
    this.id = { ...identify(fields), listing: "" };
    this.id.listing = tagOf(this.#listing().toString());
  }

  static at(root: string): Installed | undefined {
    const file = recordsIn(root);
    const all = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
    const records = [...all.matchAll(/^Package: hubward(-spoke)?\n(.+\n)+/gm)].map(([text]) => parseFields(text));
    const fields = records.find((one) => / ok (installed|triggers-\w+)$/.test(one.get("Status") ?? ""));
    return fields && new Installed(root, fields);
  }

  base(): Base {
    return {
      listing: this.id.listing,
      sources: sourcesIn(this.#listing()),
      sizeOf: (place) => fs.statSync(this.#fileOf(place)).size,
      read: (place, start, end) => readAtOnce(this.#fileOf(place), start, end),
    };
  }

  /** The starts of the paths whose files were changed or removed. It reads every file. */
  async differences(signal?: AbortSignal): Promise<string[]> {
    const differing: string[] = [];
    for (const [place, md5] of parseListing(this.#listing())) {
      signal?.throwIfAborted();
      if ((await md5Of(this.#fileOf(place))) !== md5) differing.push(place);
    }
    return summarize(differing);
  }

  /** A package that puts back what is installed now. dpkg keeps no copy of the one that it came from. */
  contents(): Contents {
    const listed = parseListing(this.#listing());
    const control = [...this.fields].filter(([name]) => !recordFields.includes(name));
    const text = control.map(([name, value]) => `${name}:${value}\n`).join("");
    const members: Member[] = [held(`${controlFolder}control`, 0o644, Buffer.from(text))];
    for (const place of [...controlFiles.map((name) => controlFolder + name), ...listed.map(([one]) => one)]) {
      const file = this.#fileOf(place);
      const stat = fs.statSync(file, { throwIfNoEntry: false });
      if (stat?.isFile()) {
        members.push({ path: place, mode: stat.mode & 0o7777, size: stat.size, read: () => readBlocks(file) });
      }
    }
    // A settings file goes in as it was shipped. Given the edited one, dpkg would overwrite it at the next upgrade.
    for (const [, place = "", md5] of (this.fields.get("Conffiles") ?? "").matchAll(/^ \/(.+) ([\da-f]{32})$/gm)) {
      const copy = members.find((member) => member.path === listed.find(([, other]) => other === md5)?.[0]);
      const shipped = copy ? fs.readFileSync(this.#fileOf(copy.path)) : Buffer.from("# No settings.\n");
      members.push(held(place, 0o600, shipped));
    }
    return { mtime: Math.floor(fs.statSync(this.#fileOf(listingPath)).mtimeMs / 1000), members: members.sort(byPlace) };
  }

  #listing(): Buffer {
    return fs.readFileSync(this.#fileOf(listingPath));
  }

  #fileOf(place: string): string {
    if (!place.startsWith(controlFolder)) return path.join(this.root, place);
    return path.join(this.root, "var/lib/dpkg/info", `${this.id.name}.${place.slice(controlFolder.length)}`);
  }
}
