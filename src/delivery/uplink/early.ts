import { earlyFrame } from "../../../protocol/compact/frames.js";
import type { Delivery } from "../delivery.js";
import type { Hashing } from "../hashing.js";
import type { Link } from "../link/link.js";
import type { OutgoingPack } from "./wire.js";

/** The file whose early bytes this link may carry now. They are wasted if it changes, so never on a budget. */
export function earlyFileFor({ files, identity }: Delivery, link: Link): Hashing | undefined {
  return link.isMetered || identity.hub.protocol === "arc" ? undefined : files.hashingUpTo(link.lowest);
}

/** A pack of nothing but a file's early bytes. `giveWay` ends once no other request is under way. */
export function earlyPack(
  hashing: Hashing,
  giveWay: () => Promise<void>,
  onSent: OutgoingPack["onSent"],
): OutgoingPack {
  async function* blocks(): AsyncGenerator<Buffer> {
    for await (const block of hashing.blocks()) {
      yield block;
      onSent(block.length);
      await giveWay();
    }
    // So this request's receipt, which says what is staged, is the last.
    await giveWay();
  }
  const { path, size } = hashing;
  return {
    ...{ segments: [], parts: [], bytes: 0, quality: undefined, blockBytes: 0, asValues: false, staged: {}, onSent },
    early: earlyFrame({ path, size, sha256: () => hashing.sha256 }, blocks()),
    watch: (chunks) => chunks,
  };
}
