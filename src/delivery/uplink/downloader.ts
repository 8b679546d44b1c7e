import { priorities } from "../../../protocol/names.js";
import { mostSliceBytes } from "../../../protocol/order-files.js";
import { wireOverhead } from "../../platform/system/network.js";
import type { Downloads } from "../downloads.js";
import { requestRoomBytes } from "../link/budget.js";
import type { Link } from "../link/link.js";
import type { HubClient } from "./hub-client.js";
import type { Pass } from "./sender.js";

/** An order's files go by the rules for data of this priority, so they never touch the reserve. */
const priority = priorities.indexOf("normal");
const slices = { first: 16 << 10, least: 2 << 10, seconds: 10 };

const roomOn = (link: Link): number => (link.bytesLeftFor(priority) - requestRoomBytes) / wireOverhead.ratio;

export function mayDownload(downloads: Downloads, link: Link): boolean {
  return downloads.next !== undefined && !link.hold(priority) && roomOn(link) >= slices.least;
}

/** Fetches the files of orders. A slice that breaks off is lost, so each is ten seconds' worth at most. */
export class Downloader {
  /** By link. Once one has broken off there, they grow slowly. */
  readonly #slices = new Map<string, { size: number; growth: number }>();

  constructor(
    private readonly downloads: Downloads,
    private readonly client: HubClient,
    private readonly elapsed: () => number,
  ) {}

  /** Fetches one slice, if there is one that the link may carry. Returns whether there was. */
  async step({ channel, signal, checkRoute }: Pass): Promise<boolean> {
    const { downloads } = this;
    const { link } = channel;
    const file = downloads.next;
    if (!file || !mayDownload(downloads, link)) return false;
    await checkRoute();
    const { size, growth } = this.#slices.get(link.name) ?? { size: slices.first, growth: 2 };
    const offset = downloads.progressOf(file);
    const capped = Math.max(slices.least, (link.policy.rate ?? Infinity) * slices.seconds);
    const length = Math.floor(Math.min(size, capped, roomOn(link), file.size - offset));
    this.#slices.set(link.name, { size: Math.max(slices.least, size / 4), growth: 1.05 });
    const startedAt = this.elapsed();
    // A kill may have come between the last slice and the check.
    const { bytes, wireBytes } =
      length > 0
        ? await this.client.slice(channel, signal, { sha256: file.sha256, offset, length })
        : { bytes: Buffer.alloc(0), wireBytes: 0 };
    const fitting = (length * slices.seconds * 1000) / Math.max(1, this.elapsed() - startedAt);
    const next = length < size && fitting >= length ? size : Math.min(size * growth, fitting);
    this.#slices.set(link.name, { size: Math.max(slices.least, Math.min(mostSliceBytes, next)), growth });
    link.meter.charge(wireBytes * wireOverhead.ratio, [{ path: "inbox/", weight: 1 }]);
    if (bytes.length === 0 && length > 0) downloads.postpone(file);
    else {
      // A full disk is no fault of the link, and must not hold up the deliveries that would free it.
      await downloads.append(file, offset, bytes).catch(() => downloads.postpone(file));
    }
    await link.pace(wireBytes, signal);
    return true;
  }
}
