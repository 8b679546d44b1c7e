import {
  type Asked,
  compactFields,
  compactQuery,
  memoLimits,
  readReply,
  writeHead,
} from "../../../protocol/compact/envelope.js";
import {
  brotliFrame,
  frameLimits,
  ledgerFrames,
  recipeFrame,
  resumableBytes,
  sliceFrame,
  valuesUpload,
} from "../../../protocol/compact/frames.js";
import { mac, sha256, sharedSecret } from "../../../protocol/crypto.js";
import { chainHash, type LedgerSegment } from "../../../protocol/ledger.js";
import { highest, includes, intersect } from "../../../protocol/ranges.js";
import { maxReceiptBytes, uploadId } from "../../../protocol/receipt.js";
import { packRoute } from "../../../protocol/request.js";
import type { Recipe } from "../../../protocol/values/recipe.js";
import type { Delivery } from "../delivery.js";
import type { Part } from "../files.js";
import { compressed, inBlocks } from "./compress.js";
import type { HubMemory } from "./hub-memory.js";
import type { ValueSender } from "./value-sender.js";
import type { Draft, OutgoingPack, WireRequest } from "./wire.js";

const historyBytes = 24 << 10;

function endOf({ first, previous, texts }: LedgerSegment): Asked["segments"][number] {
  return [
    first,
    first + texts.length - 1,
    texts.reduce((hash, text, at) => chainHash(hash, first + at, text), previous),
  ];
}

/** How many bytes of a recipe's values the hub kept from a request that was cut. */
function stagedOf({ staged }: OutgoingPack, seq: number, { values }: Recipe): number {
  const [held] = (values.length > resumableBytes && staged[uploadId(valuesUpload(seq, sha256(values)))]) || [];
  return held?.[0] === 0 ? Math.min(values.length, held[1] + 1) : 0;
}

/** The wire for hubs that have said they take it: it leaves out what the hub has, and sends readings as values. */
export class CompactWire {
  /** After a refusal, the hub's entries may not be those that it gave receipts for, so the next pack refers to none. */
  doubtsLedger = false;

  constructor(
    private readonly delivery: Delivery,
    private readonly memory: HubMemory,
    private readonly values: ValueSender,
  ) {}

  request({ stamp, contact, secret, hub, pack }: Draft): WireRequest {
    const { memory } = this;
    const contactText = JSON.stringify({ ...contact, digest: contact.digest?.slice(0, 16) });
    const { memo, remember } = memory.memoFor(contactText);
    const shared = sharedSecret(this.delivery.identity.box.secretKey, hub.sealKey);
    const head = writeHead({ ...stamp, hasPack: !!pack, remember }, contactText, memo, (bytes) =>
      mac(secret, ...compactFields(stamp.hub, shared, bytes)),
    );
    const asked = { ...stamp, epoch: contact.epoch, segments: pack?.segments.slice(-16).map(endOf) ?? [] };
    const sent: { schema: Uint8Array; seq: number }[] = [];
    return {
      route: `${packRoute}?${compactQuery}`,
      withoutToken: true,
      headers: pack ? {} : { "content-length": `${head.length}` },
      body: pack ? pack.watch(this.#body(head, pack, sent)) : [head],
      receiptIn: (reply) => readReply(asked, reply, maxReceiptBytes),
      answered: async (receipt) => {
        if (remember) await memory.addContact(contactText);
        for (const { schema, seq } of sent) if (includes(receipt.settled, seq)) await memory.addSchema(schema);
        if (!pack) return;
        this.doubtsLedger = false;
        await this.values.answered(pack.parts, receipt);
      },
    };
  }

  async *#body(head: Buffer, pack: OutgoingPack, sent: { schema: Uint8Array; seq: number }[]): AsyncGenerator<Buffer> {
    // Each chunk costs bytes of HTTP and a packet, so small frames go together.
    let waiting = [head, ...(await this.#ledgerFrames(pack.segments))];
    const rest = new Set(pack.parts);
    for await (const { recipe, parts } of this.values.recipesFor(
      pack.asValues ? pack.parts : [],
      this.memory.writers ?? [],
    )) {
      const seqs = parts.map(({ row }) => row.seq);
      const seq = seqs[0] ?? 0;
      const isKnown =
        this.memory.hasSchema(recipe.schema) ||
        sent.some(({ schema }) => schema.length <= memoLimits.bytes && Buffer.compare(schema, recipe.schema) === 0);
      sent.push({ schema: recipe.schema, seq });
      waiting.push(...recipeFrame(recipe, seqs, isKnown, stagedOf(pack, seq, recipe)));
      for (const part of parts) rest.delete(part);
      pack.onSent(parts.reduce((sum, { length }) => sum + length, 0));
      if (waiting.reduce((sum, { length }) => sum + length, 0) < 4096) continue;
      yield Buffer.concat(waiting);
      waiting = [];
    }
    const slices = inBlocks(this.#slices([...rest], pack), pack.blockBytes);
    const quality = rest.size > 0 ? pack.quality : undefined;
    if (quality !== undefined) waiting.push(brotliFrame);
    if (waiting.length > 0) yield Buffer.concat(waiting);
    yield* pack.early ?? (quality === undefined ? slices : compressed(slices, quality, pack.bytes));
  }

  async #ledgerFrames(segments: LedgerSegment[]): Promise<Buffer[]> {
    const { ledger, receipts } = this.delivery;
    if (segments.length === 0) return [];
    const held = this.doubtsLedger ? [] : intersect(receipts.known.entries, await ledger.kept());
    const history = await ledger.read(highest(held.slice(-1), frameLimits.historyEntries), historyBytes);
    return ledgerFrames(segments, history.reverse(), (seq) => includes(held, seq));
  }

  async *#slices(parts: Part[], { onSent }: OutgoingPack): AsyncGenerator<Buffer> {
    for await (const member of this.delivery.files.members([], parts)) {
      if ("segment" in member) continue;
      let isHeader = true;
      for await (const chunk of sliceFrame(member)) {
        yield chunk;
        if (!isHeader) onSent(chunk.length);
        isHeader = false;
      }
    }
  }
}
