import type { HubNode } from "../node.js";
import { Forwarder } from "./forwarder.js";
import { Opener } from "./opener.js";
import { hasUpstream, Upstream } from "./upstream.js";

/** A hub's two parts in relaying: opening parcels from below, and sending its own up. */
export interface Relay {
  opener: Opener;
  forwarder: Forwarder;
  upstream: Upstream;
}

const relays = new WeakMap<HubNode, Relay>();

export function relayOf(node: HubNode): Relay {
  const known = relays.get(node);
  if (known) return known;
  const upstream = new Upstream(node);
  const relay = { upstream, opener: new Opener(node), forwarder: new Forwarder(node, upstream) };
  relays.set(node, relay);
  return relay;
}

/** The latest time of arrival at which an artifact's own file may be merged away or expired. */
export async function originalsFreeThrough(node: HubNode): Promise<number> {
  return hasUpstream(node) ? (await relayOf(node).forwarder.receiptedBefore()) - 1 : Number.MAX_SAFE_INTEGER;
}
