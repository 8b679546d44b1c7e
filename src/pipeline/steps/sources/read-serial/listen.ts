import type { Node } from "../../../../platform/module.js";
import { feedLines } from "../../../listening/lines.js";
import type { Feed } from "../../../listening/source.js";
import type { SerialOptions } from "./options.js";
import { closePort, openPort } from "./port.js";

export async function listen(options: SerialOptions, feed: Feed, node: Node, signal: AbortSignal): Promise<void> {
  const port = await openPort(options, node.dir, signal);
  feed.up();
  await feedLines(port, feed, undefined, true).finally(() => closePort(port));
}
