import { readReply, writeReply } from "../../protocol/compact/envelope.js";
import { encodeParcel, rebuildParcel } from "../../protocol/compact/parcel.js";
import { TextCoder } from "../../protocol/compact/text.js";
import { asked, key, parcel, readRequest, sampleRequest, texts } from "../wire/samples.js";
import type { Target } from "./fuzz.js";

/** The compact wire's decoders. Signatures and MACs are left unchecked where they would end a run early. */
export async function compactTargets(): Promise<Record<string, Target>> {
  const receipt = Buffer.from(`${JSON.stringify(asked)}\n${key.sign("sample")}\n`);
  const recipe = await encodeParcel(parcel, []);
  // The label, then three members of two blocks each, a segment's second block, and the tar's end.
  const parcelBytes = parcel.label.length + 1 + 9 * 512;
  return {
    "compact requests": {
      sample: await sampleRequest(true),
      items: 3,
      read: async (bytes) => (await readRequest(bytes)).members.length,
    },
    "compact replies": {
      sample: writeReply(asked, receipt),
      items: 1,
      read: (bytes) => Math.sign(readReply(asked, bytes, 1 << 20).length),
    },
    "coded texts": {
      sample: new TextCoder(texts[0] ?? "").encode(texts.join("\n")),
      items: 2,
      read: (bytes) =>
        new TextCoder(texts[0] ?? "")
          .decode(bytes, 1 << 20)
          .toString()
          .split("\n").length,
    },
    "parcel recipes": {
      sample: Buffer.from(recipe.values),
      items: 1,
      read: async (values) =>
        Math.sign((await rebuildParcel({ ...recipe, values }, parcelBytes, async () => [])).length),
    },
  };
}
