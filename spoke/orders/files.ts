import fs from "node:fs";
import type { Order } from "../../protocol/orders.js";
import type { Downloads } from "../../src/delivery/downloads.js";
import type { BaseNode } from "../../src/platform/module.js";
import { readBlocks } from "../../src/platform/system/hash-file.js";
import { formatBytes } from "../../src/platform/text/format.js";
import type { OrderState } from "./book.js";
import { type Place, refusal } from "./kind.js";

/** Which files the orders need, and whether they are here. */
export class OrderFiles {
  constructor(
    private readonly node: BaseNode,
    private readonly downloads: Downloads,
  ) {}

  /** A refused order keeps what has come for it, so that trying it again costs nothing. */
  wantFor(all: OrderState[]): Promise<void> {
    return this.downloads.want(
      all.flatMap(({ last: { files = [] }, pending, error }) =>
        files.filter((file) => pending || (error !== undefined && this.downloads.has(file))),
      ),
    );
  }

  areHere({ files = [] }: Order): boolean {
    return files.every((file) => this.downloads.has(file));
  }

  /** Takes what the device has already from these places. */
  async gather({ files = [] }: Order, places: Place[]): Promise<void> {
    for (const file of files) {
      const isCopy = (place: Place): boolean =>
        place.sha256 === file.sha256 && fs.statSync(place.file, { throwIfNoEntry: false })?.size === file.size;
      const copy = this.downloads.progressOf(file) === 0 ? places.find(isCopy) : undefined;
      if (copy || file.size === 0) await this.downloads.copy(file, copy ? readBlocks(copy.file) : []);
    }
  }

  /** A file is on the disk twice while it is put in place. */
  requireRoom({ files = [] }: Order): void {
    const lacking = files.reduce((sum, file) => sum + file.size - this.downloads.progressOf(file), 0);
    const { free } = this.node.system.disk.space(this.node.dir);
    if (lacking <= free / 2) return;
    throw refusal(
      `Its files need ${formatBytes(lacking)}, which is over half of the ${formatBytes(free)} that is free.`,
    );
  }

  pathOf({ files = [] }: Order, name: string): string {
    const file = files.find((one) => one.name === name);
    if (!file) throw refusal(`The order has no file called ${name}.`);
    return this.downloads.pathOf(file);
  }
}
