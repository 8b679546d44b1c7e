import { z } from "zod";
import { fingerprint } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { isoTime, plural } from "../../../src/platform/text/format.js";
import type { IdentityNode } from "../../identity/node.js";
import { relayingBySpoke } from "../../identity/origins.js";

export interface KeyView {
  generation: number;
  fingerprint: string;
  created_at?: string;
  /** The spokes that trust it. One that was never heard from counts under the key that it was invited with. */
  spokes: string[];
}

const route = "/api/v1/hub-keys";
const access = "admin";

async function keyViews(node: IdentityNode): Promise<KeyView[]> {
  const all = await node.keys.all();
  const relaying = await relayingBySpoke(node);
  const spokes = (await node.registry.list()).filter(({ id }) => !relaying.get(id)?.via);
  const trusted = ({ hub_key, registered_at }: (typeof spokes)[number]): string | undefined =>
    hub_key ?? (all.find(({ created_at }) => created_at <= registered_at) ?? all.at(-1))?.tag;
  return all.map(({ generation, signing, created_at, tag }) => ({
    generation,
    fingerprint: fingerprint(signing.publicKey),
    created_at: isoTime(created_at),
    spokes: spokes.filter((spoke) => trusted(spoke) === tag).map(({ id }) => id),
  }));
}

export function addKeyRoutes(node: IdentityNode): void {
  const { api, keys } = node;
  api.get(route, { summary: "Lists the hub's keys, and who trusts each.", access }, async () => ({
    keys: await keyViews(node),
  }));

  api.post(
    `${route}/rotate`,
    { summary: "Makes new keys, which spokes learn from their receipts.", access },
    async () => {
      await keys.rotate();
      return { keys: await keyViews(node) };
    },
  );

  const body = z.object({ force: z.boolean().default(false) });
  api.post(`${route}/retire`, { summary: "Deletes all but the newest keys.", access, body }, async (call) => {
    const stranded = (await keyViews(node)).slice(1).flatMap(({ spokes }) => spokes);
    if (stranded.length > 0 && !call.body.force) {
      const message = `An older key is still trusted by ${plural(stranded.length, "spoke")}, such as ${stranded[0]}.`;
      const remedy = "Wait for their next contact or drive. With --force, each must join again with a new code.";
      throw new Fault("conflict", "key_in_use", message, remedy, { details: { spokes: stranded } });
    }
    return { retired: await keys.retire(), stranded };
  });
}
