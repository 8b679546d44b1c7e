import { z } from "zod";
import { fingerprint } from "../../../protocol/crypto.js";
import type { Hold } from "../../../protocol/declaration.js";
import { Fault } from "../../../protocol/fault.js";
import { plainText, spokeId } from "../../../protocol/names.js";
import type { Vitals } from "../../../protocol/notices.js";
import type { Module } from "../../../src/platform/module.js";
import { httpUrl } from "../../../src/platform/settings/node.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { believed } from "../../identity/holds.js";
import type { IdentityNode } from "../../identity/node.js";
import { type Relaying, relayingBySpoke } from "../../identity/origins.js";
import { type Labels, labelKey, labels, type Spoke, type SpokeAccess } from "../../identity/registry.js";
import { heardThrough } from "../../identity/spokes.js";
import { type Coverage, coverageBySpoke, noCoverage } from "../../records/ledger/coverage.js";
import { abandonLedgers } from "../../records/ledger/losses.js";
import { countUnreadable } from "../../tables/catalog/files.js";
import { inviter, inviteSettings } from "./invite.js";
import { addKeyRoutes } from "./key-routes.js";

export const spokesRoute = "/api/v1/sync-spokes";
const maxEnrolment = 10_000;
const warning = "The secret and the join code are shown only now.";

const name = plainText(128);
const newSpoke = z.object({
  spoke_id: spokeId,
  name: name.optional(),
  labels: labels.default({}),
  secret: plainText(256).optional(),
  relay: z.boolean().optional(),
});
const target = z.object({ url: httpUrl.optional() });
/** Unset keeps the address that the spoke was last given. Empty goes back to the hub's own. */
const newTarget = z.object({ url: z.literal("").or(httpUrl).optional() });
const rotation = newTarget.extend({ revoke: z.boolean().default(false) });
const enrolment = target.extend({
  spokes: z
    .array(newSpoke)
    .max(maxEnrolment)
    .refine((all) => new Set(all.map((spoke) => spoke.spoke_id)).size === all.length, "must not name a spoke twice"),
});
const change = z.strictObject({
  name: name.optional(),
  labels: z.record(labelKey, plainText(256).or(z.literal(""))).optional(),
});

export interface SpokeView extends Coverage, Relaying {
  spoke_id: string;
  name: string;
  enabled: boolean;
  labels: Labels;
  /** The hub's address in its join codes, if it was given one of its own. */
  url?: string;
  key_fingerprint?: string;
  registered_at?: string;
  last_seen_at?: string;
  /** It has declared all its tables up to this time. */
  heard_through?: string;
  /** What it last said that it holds back. Unset for a spoke that makes no declarations. */
  holds?: (Omit<Hold, "since"> & { since?: string })[];
  last_route?: string;
  clock_skew_ms?: number;
  /** It has been given a new secret, and has not used it yet. */
  secret_pending: boolean;
  /** How it last said it was doing. */
  vitals?: Vitals;
  /** Its files that are in a table, and cannot be read. */
  unreadable: number;
  files_received: number;
  bytes_received: number;
}

export interface Enrolled {
  spoke_id: string;
  created: boolean;
  secret?: string;
  token?: string;
  join?: string;
}

function viewOf(
  spoke: Spoke,
  now: number,
  relaying: Relaying | undefined,
  unreadable = 0,
  coverage = noCoverage,
): SpokeView {
  return {
    spoke_id: spoke.id,
    name: spoke.name,
    enabled: spoke.enabled === 1,
    labels: spoke.labels,
    url: spoke.url ?? undefined,
    key_fingerprint: spoke.public_key ? fingerprint(spoke.public_key) : undefined,
    registered_at: isoTime(spoke.registered_at),
    last_seen_at: isoTime(spoke.last_seen_at),
    heard_through: isoTime(heardThrough({ ...spoke, heard_through: believed(spoke.heard_through, now) })),
    holds: spoke.holds?.map((hold) => ({ ...hold, since: isoTime(hold.since || undefined) })),
    last_route: spoke.last_route ?? undefined,
    clock_skew_ms: spoke.clock_skew_ms ?? undefined,
    secret_pending: spoke.secret_pending === 1,
    vitals: spoke.vitals,
    unreadable,
    files_received: coverage.held,
    bytes_received: coverage.held_bytes,
    ...relaying,
    ...coverage,
  };
}

export async function fleetOf(node: IdentityNode): Promise<SpokeView[]> {
  const [coverage, relaying] = [await coverageBySpoke(node.db), await relayingBySpoke(node)];
  const unreadable = await countUnreadable(node.db.withTables());
  return (await node.registry.list()).map((spoke) =>
    viewOf(spoke, node.system.clock.now(), relaying.get(spoke.id), unreadable.get(spoke.id), coverage.get(spoke.id)),
  );
}

export const registration: Module<IdentityNode, typeof inviteSettings> = {
  name: "registration",
  settings: inviteSettings,
  open(node, settings) {
    const { api, registry } = node;
    const access = "admin";
    const one = `${spokesRoute}/:id`;
    const view = async (id: string): Promise<SpokeView> =>
      viewOf(
        await registry.get(id),
        node.system.clock.now(),
        (await relayingBySpoke(node)).get(id),
        (await countUnreadable(node.db.withTables())).get(id),
        (await coverageBySpoke(node.db)).get(id),
      );

    async function addNew(spokes: z.infer<typeof newSpoke>[], url?: string): Promise<Enrolled[]> {
      const invite = await inviter(node, url ?? settings.url);
      const added = await registry.addNew(
        spokes.map(({ spoke_id: id, name = id, ...more }) => ({ id, name, url, ...more })),
      );
      return spokes.map(({ spoke_id, relay }) => {
        const granted = added.get(spoke_id);
        return {
          spoke_id,
          created: granted !== undefined,
          ...granted,
          join: granted && invite(spoke_id, granted, relay),
        };
      });
    }

    async function reinviter(id: string, given?: string): Promise<(granted: SpokeAccess) => string> {
      const { relay, via, url } = await view(id);
      if (via !== undefined) {
        const message = `Spoke ${id} belongs to the hub ${via}, which relays it.`;
        throw new Fault("conflict", "relayed_spoke", message, "Run the command on that hub.");
      }
      const invite = await inviter(node, (given ?? url) || settings.url);
      if (given !== undefined) await registry.change(id, { url: given });
      return (granted) => invite(id, granted, relay);
    }

    const adding = { summary: "Registers a spoke.", access, body: newSpoke.extend(target.shape) } as const;
    api.post(spokesRoute, adding, async ({ c, body }) => {
      const [spoke] = await addNew([body], body.url);
      if (spoke?.created)
        return c.json({ ...spoke, name: body.name ?? body.spoke_id, labels: body.labels, warning }, 201);
      const remedy = "Choose another ID. For a new device under this ID, run `hubward spokes replace ID`.";
      throw new Fault("conflict", "spoke_exists", `Spoke ${body.spoke_id} is already registered.`, remedy);
    });

    const summary = "Registers the spokes that are new, and updates the others' names and labels.";
    api.post(`${spokesRoute}/enrol`, { summary, access, body: enrolment, maxBodyBytes: 16 << 20 }, async ({ body }) => {
      const spokes = await addNew(body.spokes, body.url);
      for (const [index, { spoke_id, name, labels }] of body.spokes.entries()) {
        if (!spokes[index]?.created) await registry.change(spoke_id, { name, labels });
      }
      return { spokes, warning };
    });

    api.get(spokesRoute, { summary: "Lists spokes.", access }, async () => ({ spokes: await fleetOf(node) }));
    api.get(one, { summary: "Shows a spoke.", access }, ({ param }) => view(param("id")));

    api.route("PATCH", one, { summary: "Changes a spoke's name or labels.", access, body: change }, async (call) => {
      await registry.change(call.param("id"), call.body);
      return view(call.param("id"));
    });

    api.post(`${one}/rotate`, { summary: "Gives a spoke a new secret.", access, body: rotation }, async (call) => {
      const spoke_id = call.param("id");
      const invite = await reinviter(spoke_id, call.body.url);
      const { overlaps, ...granted } = await registry.rotate(spoke_id, call.body.revoke);
      return { spoke_id, ...granted, overlaps, join: invite(granted), warning };
    });

    const replacing = "Makes way for a new device under a spoke's ID, and records what never arrived as lost.";
    api.post(`${one}/replace`, { summary: replacing, access, body: newTarget }, async (call) => {
      const spoke_id = call.param("id");
      const invite = await reinviter(spoke_id, call.body.url);
      const granted = await registry.replace(spoke_id, (trx) => abandonLedgers(trx, spoke_id));
      const { lost, lost_entries } = await view(spoke_id);
      return { spoke_id, ...granted, join: invite(granted), lost, lost_entries, warning };
    });

    for (const [verb, enabled] of Object.entries({ enable: true, disable: false })) {
      const summary = enabled ? "Takes a spoke's deliveries again." : "Refuses a spoke's deliveries.";
      api.post(`${one}/${verb}`, { summary, access }, async ({ param }) => {
        await registry.change(param("id"), { enabled });
        return { spoke_id: param("id"), enabled };
      });
    }

    api.route("DELETE", one, { summary: "Removes a spoke. Its files stay.", access }, async ({ param }) => {
      await registry.remove(param("id"));
      return { spoke_id: param("id"), deleted: true, note: "Its files and its ledger stay on the hub." };
    });
    addKeyRoutes(node);
    return {};
  },
};
