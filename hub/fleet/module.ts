import { fingerprint } from "../../protocol/crypto.js";
import type { Module } from "../../src/platform/module.js";
import type { Metric } from "../../src/platform/service.js";
import { type Cell, formatBytes, formatDuration, plural, printable, table } from "../../src/platform/text/format.js";
import { chainOf } from "../identity/origins.js";
import type { HubNode } from "../receive/node.js";
import { listHolders } from "../records/holdings.js";
import { verifyLedgers } from "../records/ledger/verify.js";
import { fleetOf, type SpokeView } from "./registry/module.js";

const noticeableSkewMs = 60_000;

/** A route as people say it. */
export const routeName = (route = ""): string => route.replace(/:.*/, "").replace("bundle", "drive");

function rowOf(spoke: SpokeView, now: number): Cell[] {
  const { last_seen_at: seen, clock_skew_ms: skew = 0 } = spoke;
  const notes = [
    !spoke.enabled && "disabled",
    spoke.secret_pending && "new secret not taken yet",
    spoke.forks > 0 && `${spoke.cloned ? "two devices share this ID" : "ledger forked"} (see \`hubward forks list\`)`,
    spoke.rereads > 0 && "some source rows were read twice",
    spoke.conflicts > 0 && `${spoke.conflicts} in conflict`,
    spoke.lost > 0 && `${spoke.lost} lost`,
    spoke.unreadable > 0 && `${spoke.unreadable} unreadable`,
    spoke.lost_at_source > 0 && `${plural(spoke.lost_at_source, "gap")} at its sources`,
    spoke.lost_entries > 0 && `${spoke.lost_entries} ledger entries lost`,
    spoke.unseen_entries > 0 && `${spoke.unseen_entries} ledger entries still to come`,
    Math.abs(skew) > noticeableSkewMs && `clock ${formatDuration(Math.abs(skew))} ${skew > 0 ? "ahead" : "behind"}`,
    spoke.vitals?.budget?.spent && `${spoke.vitals.budget.period} budget of ${spoke.vitals.budget.link} spent`,
    ...(spoke.vitals?.problems ?? []),
  ];
  return [
    spoke.spoke_id,
    seen && spoke.last_route
      ? `${formatDuration(now - Date.parse(seen))} ago, by ${routeName(spoke.last_route)}`
      : seen
        ? "waiting for its new device"
        : "never",
    spoke.declared,
    spoke.held,
    spoke.missing,
    formatBytes(spoke.held_bytes),
    notes.filter(Boolean).join(", "),
  ];
}

/** The hub's part of `status`, `/metrics` and `verify`. */
export const fleet: Module<HubNode> = {
  name: "fleet",
  open: (node) => ({
    async status() {
      const spokes = await fleetOf(node);
      const { signing } = await node.keys.newest();
      const header = ["spoke", "last contact", "declared", "held", "missing", "size", "notes"];
      const rows = spokes.map((spoke) => rowOf(spoke, node.system.clock.now()));
      const known = new Set([node.id, ...spokes.map(({ spoke_id }) => spoke_id)]);
      const removed_spokes = (await listHolders(node.db)).filter((id) => !known.has(id));
      return {
        fields: { removed_spokes, hub_id: node.id, key_fingerprint: fingerprint(signing.publicKey), spokes },
        lines: [
          table(header, rows, "No spokes yet. Add one with `hubward spokes add ID`."),
          ...(removed_spokes.length > 0
            ? [
                printable(
                  `Removed, with files still here: ${removed_spokes.slice(0, 10).join(", ")}${removed_spokes.length > 10 ? ", …" : ""}`,
                ),
              ]
            : []),
        ],
      };
    },

    async metrics(): Promise<Metric[]> {
      const spokes = await fleetOf(node);
      const total = (field: "held" | "missing" | "conflicts" | "lost" | "held_bytes"): number =>
        spokes.reduce((sum, spoke) => sum + spoke[field], 0);
      const states = ["held", "missing", "conflicts", "lost"] as const;
      const samples = states.map((state) => ({ labels: { state }, value: total(state) }));
      return [
        { name: "hubward_spokes", help: "Registered spokes.", type: "gauge", samples: [{ value: spokes.length }] },
        { name: "hubward_artifacts", help: "Artifacts that ledgers declare.", type: "gauge", samples },
        {
          name: "hubward_held_bytes",
          help: "Bytes received.",
          type: "gauge",
          samples: [{ value: total("held_bytes") }],
        },
      ];
    },

    async verify() {
      const { count, problems } = await verifyLedgers(node.db, (name) => chainOf(node, name));
      return { checked: { ledger_entries: count }, problems };
    },
  }),
};
