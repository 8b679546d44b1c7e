import { createHash, type Hash } from "node:crypto";
import path from "node:path";
import { badBundle, bundleLimits, layouts, sumsName } from "../../../protocol/bundle/layout.js";
import {
  type BundleFile,
  entryLine,
  keyMac,
  type Manifest,
  signedManifest,
  sumsOf,
} from "../../../protocol/bundle/manifest.js";
import { Seal } from "../../../protocol/bundle/seal.js";
import { sameMac } from "../../../protocol/crypto.js";
import { codeOf, Fault, messageOf } from "../../../protocol/fault.js";
import type { VerifiedSegment } from "../../../protocol/ledger.js";
import { onDriveAs } from "../../../protocol/order-files.js";
import { badPack, packLimits, readPack } from "../../../protocol/pack.js";
import { everything } from "../../../protocol/ranges.js";
import { signedReceipt } from "../../../protocol/receipt.js";
import { readSmall } from "../../../src/delivery/drives/drive.js";
import { collect } from "../../../src/platform/http/body.js";
import { free } from "../../../src/platform/system/buffers.js";
import { fitsChain } from "../../records/ledger/entries.js";
import { holdingsOf } from "../../records/ledger/epochs.js";
import { forkCode } from "../commit.js";
import type { HubNode } from "../node.js";
import { signedSegment } from "../pack-receiver.js";
import { receiptFor } from "../receipts.js";
import { type Bundle, type ReadHead, signerOf, type Unpacking } from "./bundle.js";
import type { Declared } from "./spool.js";

/** Makes a fault of a pack, a ledger or a signature one that names the bundle's file. */
function naming(file: string, error: unknown): unknown {
  const isUnnamed = error instanceof Fault && error.kind === "integrity" && error.details.file === undefined;
  return isUnnamed ? badBundle(file, error.message) : error;
}

async function* copied(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) yield Buffer.from(chunk);
}

/** Checks the packs and lists of one bundle. */
class Unpacker {
  /** Of the list that the packs' contents give. */
  readonly #listed: Hash = createHash("sha256");
  #isForked = false;

  constructor(
    private readonly node: HubNode,
    private readonly manifest: Manifest,
    private readonly seal: Seal | undefined,
    private readonly to: Unpacking,
  ) {}

  async run(): Promise<void> {
    const { manifest } = this;
    const sums = await readSmall(this.to.folder, sumsName, bundleLimits.manifestBytes);
    if (!sums.equals(Buffer.from(sumsOf(manifest)))) throw badBundle(sumsName, "it does not match the manifest.");
    const list = createHash("sha256");
    for await (const block of this.#read(manifest.entries)) list.update(block);
    for (const pack of manifest.packs)
      await this.#unpack(pack).catch((error) => Promise.reject(naming(pack.name, error)));
    if (list.digest("hex") !== this.#listed.digest("hex")) {
      throw badBundle(manifest.entries.name, "it does not list exactly what the packs hold.");
    }
    if (this.#isForked) throw new Fault("conflict", forkCode, "The ledger has forked.", "Take the ack to the spoke.");
  }

  /** A file's plain bytes, each block valid until the next. It throws at the end if they were not the signed ones. */
  async *#read({ name, size, sha256, iv }: BundleFile): AsyncGenerator<Buffer> {
    const { reader, folder, counter } = this.to;
    const cipher = iv === undefined ? undefined : this.seal?.cipher(iv);
    let length = 0;
    try {
      for await (const block of reader.read(path.join(folder, name))) {
        length += block.length;
        if (length > size) break;
        counter.add(block.length);
        const plain = cipher?.update(block);
        yield plain ?? block;
        if (plain) free(plain);
      }
    } catch (error) {
      throw codeOf(error) === "EIO" ? badBundle(name, `it cannot be read (${messageOf(error)}).`) : error;
    }
    if (reader.sha256 !== sha256) throw badBundle(name, "its SHA-256 is not the one in the manifest.");
  }

  async #unpack(pack: BundleFile): Promise<void> {
    const { node, manifest } = this;
    const signer = { spoke: manifest.spoke_id, publicKey: manifest.key, epoch: manifest.epoch, head: manifest.head };
    const held = (await holdingsOf(node.db, signer)).entries;
    const segments: VerifiedSegment[] = [];
    const declared = new Map<number, Declared>();
    for await (const member of readPack(this.#read(pack))) {
      if (member.kind === "segment") {
        const bytes = await collect(copied(member.body), packLimits.segmentBytes);
        const segment = signedSegment(node.id, signer, bytes, segments.at(-1));
        segments.push(segment);
        this.#isForked ||= !(await fitsChain(node.db, held, segment));
        for (const { seq, entry } of segment.entries) {
          if (entry?.kind === "artifact")
            declared.set(seq, { path: entry.path, sha256: entry.sha256, size: entry.size, seq });
        }
        continue;
      }
      const { name, seq, offset, length, body } = member;
      const artifact = declared.get(seq);
      if (!artifact) throw badPack(`no ledger entry in it declares ${name}`);
      if (offset + length > artifact.size) throw badPack(`${name} holds more than the ${artifact.size} bytes declared`);
      this.#listed.update(entryLine(pack.name, artifact, member));
      if (await this.to.spool.add(artifact, offset, length, body)) continue;
      // A courier sees this message, and must learn no name from a sealed bundle.
      throw badPack(`the bytes of ${name}${this.seal ? "" : ` (${artifact.path})`} do not match its SHA-256`);
    }
    this.to.spool.endBatch(segments);
  }
}

async function authenticate(
  node: HubNode,
  format: "plain" | "sealed",
  bytes: Buffer,
): Promise<{ manifest: Manifest; secret?: string }> {
  const name = layouts[format].manifest;
  const manifest = signedManifest.read(signedManifest.peek(bytes, "it").key, bytes, "it");
  const { publicKey, secrets, hasRevoked } = await signerOf(node, format, manifest);
  if (publicKey !== null && publicKey !== manifest.key) {
    const remedy = "A join code serves one device. Check where the drive came from.";
    throw badBundle(name, `it is not signed with the key of spoke ${manifest.spoke_id}.`, remedy, "wrong_spoke_key");
  }
  const secret = secrets.find((one) => sameMac(manifest.mac, keyMac(one, manifest)));
  if ((publicKey === null || hasRevoked) && secret === undefined) {
    const remedy = `Join the device with its current code. Then run \`hubward revert ${manifest.bundle_id}\` there, and export again.`;
    throw badBundle(name, `its MAC does not match the secret of spoke ${manifest.spoke_id}.`, remedy, "bad_mac");
  }
  return { manifest, secret };
}

async function unseal(node: HubNode, bytes: Buffer): Promise<ReturnType<typeof Seal.openManifest>> {
  for (const { sealing } of await node.keys.all()) {
    const opened = Seal.openManifest(bytes, sealing);
    if (opened) return opened;
  }
  return undefined;
}

/** Opens a bundle in our own form, plain or sealed. */
export async function openOwnBundle(node: HubNode, format: "plain" | "sealed", readHead: ReadHead): Promise<Bundle> {
  const name = layouts[format].manifest;
  const bytes = await readHead(name, bundleLimits.manifestBytes);
  const opened = format === "sealed" ? await unseal(node, bytes) : { manifest: bytes, seal: undefined };
  if (!opened) throw badBundle(name, "it is damaged, or sealed for another hub or a retired key.");
  const { seal } = opened;
  const { manifest, secret } = await authenticate(node, format, opened.manifest).catch((error) =>
    Promise.reject(naming(name, error)),
  );
  const { bundle_id: id, spoke_id: spoke, epoch, artifacts } = manifest;
  const files = new Map([manifest.entries, ...manifest.packs].map((file) => [file.name, file.size]));
  if (files.size <= manifest.packs.length) throw badBundle(name, "it lists a file twice.");
  return {
    ...{ id, spoke, format, createdAt: manifest.created_at, artifacts, bytes: manifest.bytes },
    files: files.set(sumsName, sumsOf(manifest).length),
    ledger: { epoch, publicKey: manifest.key, head: manifest.head },
    greeting: manifest,
    unpack: (to) => new Unpacker(node, manifest, seal, to).run(),
    async ack(answer) {
      const receipt = { ...(await receiptFor(node, { spoke, epoch }, id, everything)), ...answer };
      const credentials = await node.registry.credentials(spoke);
      await node.registry.noteSecretUsed(spoke, credentials, secret);
      const news = await node.notices.newsFor({ spoke, epoch, greeting: manifest, credentials, secret });
      const { signing } = (await node.keys.tagged(manifest.hub_key)) ?? (await node.keys.newest());
      const signed = signedReceipt.write(signing, { ...receipt, ...news });
      return seal?.close("ack", signed, node.system.random) ?? signed;
    },
    enclosures: async () =>
      (await node.notices.enclosuresFor(spoke)).map(({ sha256, size, read }) => {
        const { name, through } = onDriveAs(sha256, seal);
        return { name, size, read: (offset: number) => through(read(offset), offset) };
      }),
  };
}
