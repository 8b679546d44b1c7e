import { sha256 } from "../../protocol/crypto.js";
import { Fault } from "../../protocol/fault.js";
import { type ArtifactEntry, entry, readSegment, type VerifiedSegment } from "../../protocol/ledger.js";
import {
  badPack,
  type EarlyBytes,
  type Member,
  type OutgoingSlice,
  packLimits,
  type RecipeHeader,
} from "../../protocol/pack.js";
import { type Range, type Ranges, union } from "../../protocol/ranges.js";
import { type Receipt, recipeRefused } from "../../protocol/receipt.js";
import { collect } from "../../src/platform/http/body.js";
import { bytesOf } from "../../src/platform/storage/storage.js";
import { Copies } from "../records/copies.js";
import { entryAt } from "../records/ledger/entries.js";
import type { Content, Spent, Upload } from "../store/store.js";
import type { Arrival, Outcome } from "./commit.js";
import type { HubNode } from "./node.js";
import type { Rebuilder } from "./rebuilder.js";
import { admitUpload } from "./room.js";

/** An authenticated spoke, and where its ledger stands. */
export interface Signer {
  spoke: string;
  publicKey: string;
  epoch: string;
  head: number;
  /** The names that its ledger is signed under, if it comes through a relay. */
  signedAs?: { spoke: string; hub: string };
}

export interface ReceiverOptions {
  route: string;
  maxArtifactBytes: number;
  /** Hears of work that reads nothing from the pack, such as hashing an upload again. */
  onWork?(): void;
  spent?: Spent;
  /** Needed only for a pack that can hold recipes. */
  rebuilder?: Rebuilder;
}

/** A whole artifact up to this size waits in memory to be committed with others. A larger one is staged. */
export const smallArtifactBytes = 256 << 10;
const groupBytes = 4 << 20;

/** Reads a pack's segment, and checks that it is the signer's and follows the one before it in the pack. */
export function signedSegment(hub: string, signer: Signer, bytes: Buffer, before?: VerifiedSegment): VerifiedSegment {
  const segment = readSegment(bytes, signer.publicKey);
  const names = signer.signedAs ?? { spoke: signer.spoke, hub };
  if (segment.spoke !== names.spoke || segment.hub !== names.hub || segment.epoch !== signer.epoch) {
    throw badPack(`it holds a ledger of ${segment.spoke} for ${segment.hub}, epoch ${segment.epoch}`);
  }
  const touches = segment.first === (before?.last ?? -1) + 1;
  if (segment.first <= (before?.last ?? 0) || (touches && segment.previous !== before?.entries.at(-1)?.hash)) {
    throw badPack("its ledger segments are out of order or do not join");
  }
  return { ...segment, spoke: signer.spoke };
}

/** Takes in one pack: checks each member against the ledger, and commits in groups. */
export class PackReceiver {
  readonly refused: Receipt["refused"] = [];
  readonly counts: Record<Outcome["outcome"], number> = { committed: 0, already_present: 0, conflict: 0, refused: 0 };
  /** Time spent committing. */
  busyMs = 0;
  /** The first and last entry of each segment that was read, and the hash at its end. */
  readonly segments: Receipt["entries"] = [];
  readonly #named: Range[] = [];
  readonly #declared = new Map<number, ArtifactEntry>();
  #lastSegment?: VerifiedSegment;
  #segments: VerifiedSegment[] = [];
  #arrivals: Arrival[] = [];
  #waitingBytes = 0;

  constructor(
    private readonly node: HubNode,
    private readonly signer: Signer,
    private readonly options: ReceiverOptions,
  ) {}

  /** The entries that the pack spoke of. */
  get scope(): Ranges {
    return union(this.#named);
  }

  /** If the pack is cut or turns bad, all that arrived before is still committed or staged. */
  async take(members: AsyncIterable<Member>): Promise<void> {
    try {
      for await (const member of members) {
        if (member.kind === "segment") this.#takeSegment(await collect(member.body, packLimits.segmentBytes));
        else if (member.kind === "early") await this.#takeEarly(member);
        else if (!(await (member.kind === "slice" ? this.#takeSlice(member) : this.#takeRecipe(member)))) break;
        if (this.#waitingBytes >= groupBytes) await this.#commit();
      }
    } finally {
      await this.#commit();
    }
  }

  #takeSegment(bytes: Buffer): void {
    const segment = signedSegment(this.node.id, this.signer, bytes, this.#lastSegment);
    this.#lastSegment = segment;
    this.#segments.push(segment);
    this.#named.push([segment.first, segment.last]);
    this.segments.push([segment.first, segment.last, segment.entries.at(-1)?.hash ?? ""]);
    for (const { seq, entry } of segment.entries) if (entry?.kind === "artifact") this.#declared.set(seq, entry);
  }

  /** Whether it would take the early bytes of a file of this size. */
  async takesEarly(size: number): Promise<boolean> {
    const { store, storage } = this.node;
    return !!store.staging.writeEarly && size <= this.options.maxArtifactBytes && storage.hasRoomFor(size);
  }

  /** They are only staged. Like any slice, they count for nothing until all of the file matches a signed entry. */
  async #takeEarly({ path, size, body, sha256: hash }: Member & EarlyBytes): Promise<void> {
    const { store, storage, db } = this.node;
    const { spoke } = this.signer;
    if (!store.staging.writeEarly || size > this.options.maxArtifactBytes) throw badPack("it holds early bytes");
    await storage.admit(size);
    const name = async (): Promise<Upload | undefined> => {
      const upload = { spoke, path, sha256: hash() ?? "" };
      return upload.sha256 && !(await Copies.of(db, spoke, [path])).stateOf(upload) ? upload : undefined;
    };
    await store.staging.writeEarly(body, name, this.options.spent);
  }

  /** Refuses an artifact that no entry declares. */
  async #declaration(seq: number): Promise<ArtifactEntry | undefined> {
    this.#named.push([seq, seq]);
    const artifact = this.#declared.get(seq) ?? (await this.#storedEntry(seq));
    if (!artifact) this.#refuse(seq, "undeclared", `The hub has no ledger entry ${seq} that declares an artifact.`);
    return artifact;
  }

  /** The files that a recipe gives are taken in like any others, and so checked against their entries' hashes. */
  async #takeRecipe(recipe: Member & RecipeHeader): Promise<boolean> {
    const { rebuilder, onWork } = this.options;
    if (!rebuilder) throw badPack("it holds a recipe");
    const sizes: number[] = [];
    for (const seq of recipe.seqs) {
      const artifact = await this.#declaration(seq);
      if (!artifact) return false;
      sizes.push(artifact.size);
    }
    const take = async (files: Uint8Array[] | Fault): Promise<void> => {
      for (const [index, seq] of recipe.seqs.entries()) {
        if (files instanceof Fault) this.#refuse(seq, recipeRefused, files.message);
        else
          await this.#takeSlice(
            { name: recipe.name, seq, offset: 0, length: sizes[index] ?? 0, body: [Buffer.from(files[index] ?? [])] },
            recipeRefused,
          );
      }
    };
    await rebuilder.rebuild(this.signer.spoke, recipe, sizes, take, onWork);
    return true;
  }

  /** False when the rest of the pack is not worth reading. */
  async #takeSlice(slice: OutgoingSlice & { name: string }, mismatchCode = "checksum_mismatch"): Promise<boolean> {
    const { seq, offset, length } = slice;
    const artifact = await this.#declaration(seq);
    if (!artifact) return false;
    const { path, size } = artifact;
    if (offset + length > size) throw badPack(`${slice.name} holds more than the ${size} bytes declared for ${path}`);
    if (size > this.options.maxArtifactBytes) {
      const limit = `receive.max_artifact, ${this.options.maxArtifactBytes} bytes`;
      this.#refuse(seq, "artifact_too_large", `${path} is ${size} bytes, which is over the hub's ${limit}.`);
      return length <= groupBytes;
    }
    const small = length === size && size <= smallArtifactBytes;
    const content = await (small ? this.#readSmall(artifact, slice) : this.#stage(artifact, slice));
    if (content === "mismatch") this.#refuse(seq, mismatchCode, `The bytes of ${path} do not match its SHA-256.`);
    else if (content) {
      this.#arrivals.push({ path, sha256: artifact.sha256, size, seq, content });
      this.#waitingBytes += small ? size + 1024 : groupBytes;
    }
    return true;
  }

  async #readSmall(artifact: ArtifactEntry, { body }: OutgoingSlice): Promise<Content | "mismatch"> {
    const bytes = Buffer.allocUnsafe(artifact.size);
    let filled = 0;
    try {
      for await (const chunk of body) filled += chunk.copy(bytes, filled);
    } catch (error) {
      const upload = { ...artifact, spoke: this.signer.spoke };
      if (filled > 0) await this.node.store.staging.write(upload, 0, [bytes.subarray(0, filled)]);
      throw error;
    }
    return sha256(bytes) === artifact.sha256 ? { bytes } : "mismatch";
  }

  async #stage(artifact: ArtifactEntry, slice: OutgoingSlice): Promise<Content | "mismatch" | undefined> {
    // A long upload should hold back neither the small files before it nor the news that it is missing.
    if (this.#segments.length > 0 || slice.length > groupBytes) await this.#commit();
    const { spoke } = this.signer;
    const { staging } = this.node.store;
    const upload = { ...artifact, spoke };
    if ((await Copies.of(this.node.db, spoke, [artifact.path])).stateOf(artifact)) {
      this.counts.already_present++;
      return undefined;
    }
    await admitUpload(this.node, upload, slice.offset, slice.length);
    await staging.write(upload, slice.offset, slice.body, this.options.spent);
    return this.#timed(() => staging.finish(upload, artifact.size, this.options.onWork));
  }

  async #storedEntry(seq: number): Promise<ArtifactEntry | undefined> {
    const row = await entryAt(this.node.db, this.signer, seq);
    const stored = row && entry.safeParse(JSON.parse(row.text)).data;
    return stored?.kind === "artifact" ? stored : undefined;
  }

  async #commit(): Promise<void> {
    const [segments, all] = [this.#segments, this.#arrivals];
    [this.#segments, this.#arrivals, this.#waitingBytes] = [[], [], 0];
    // A full hub still takes the ledger, and so knows what it is missing.
    const small = all.filter(({ content }) => "bytes" in content);
    const full = small.length > 0 && (await this.node.storage.admit(bytesOf(small)).catch(Fault.from));
    const arrivals = full ? all.filter(({ content }) => "file" in content) : all;
    const { spoke, ...ledger } = this.signer;
    const commit = { spoke, route: this.options.route, arrivals, ledger: { ...ledger, segments } };
    const outcomes = await this.#timed(() => this.node.committer.commit(commit));
    for (const [index, result] of outcomes.entries()) {
      if (result.outcome === "refused")
        this.#refuse(arrivals[index]?.seq ?? 0, result.fault.code, result.fault.message);
      else this.counts[result.outcome]++;
    }
    if (full) throw full;
  }

  #refuse(seq: number, code: string, message: string): void {
    this.counts.refused++;
    this.refused.push({ seq, code, message });
  }

  async #timed<T>(work: () => Promise<T>): Promise<T> {
    const { clock } = this.node.system;
    const start = clock.elapsed();
    return work().finally(() => {
      this.busyMs += clock.elapsed() - start;
    });
  }
}
