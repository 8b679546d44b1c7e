import { Fault } from "../../../../../protocol/fault.js";
import type { Node } from "../../../../platform/module.js";
import { type Browsed, type Feed, whole } from "../../../listening/source.js";
import type { OpcuaOptions } from "./options.js";
import { holdProcess, withSession } from "./process.js";

/** The sources that hold the process between their connections, so that a server which is down costs no new ones. */
const holding = new WeakSet<AbortSignal>();

export async function listen(options: OpcuaOptions, feed: Feed, node: Node, signal: AbortSignal): Promise<void> {
  if (!options.nodes)
    throw new Fault("usage", "no_nodes", "It lists no `nodes`.", "`hubward browse` shows those of the server.");
  if (!holding.has(feed.stopped)) feed.stopped.addEventListener("abort", holdProcess(), { once: true });
  holding.add(feed.stopped);
  const { clock } = node.system;
  let heardAt: number | undefined;
  let publishMs = 0;
  const refused = new Set<string>();
  try {
    await withSession(signal, async (ask) => {
      await ask("open", options, node.dir);
      const subscribedAt = clock.now();
      let facts = await ask("subscribe");
      for (publishMs = facts.publishMs; ; ) {
        const news = await ask("next");
        if (signal.aborted) return;
        facts = news.facts ?? facts;
        for (const { name, reading } of news.changes) feed.reading(reading, { columns: facts.columns, series: name });
        for (const { agoMs, reason } of news.losses) feed.lost(clock.now() - agoMs, reason);
        // After the readings, since `preview` and `doctor` stop looking at the first word of how the source is.
        for (const [name, why] of news.refused) {
          feed.down(`node ${name}`, Fault.fromJSON(why), heardAt ?? subscribedAt);
          refused.add(name);
        }
        for (const name of refused) if (!news.refused.has(name) && refused.delete(name)) feed.up(`node ${name}`);
        feed.up();
        heardAt = clock.now();
      }
    });
  } catch (error) {
    // What the server had not sent yet has gone with the session.
    if (heardAt === undefined) throw error;
    if (signal.aborted) feed.lost(Math.max(heardAt, clock.now() - publishMs), "its session was closed");
    else feed.down(whole, Fault.from(error), heardAt);
    throw error;
  }
}

export function browse(
  options: OpcuaOptions,
  from: string | undefined,
  node: Node,
  signal: AbortSignal,
): Promise<Browsed> {
  return withSession(signal, async (ask) => {
    await ask("open", options, node.dir);
    return ask("browse", from);
  });
}
