import { z } from "zod";
import { orderFile } from "../../../protocol/orders.js";
import { type InstalledPackage, installedPackage, upgradeOrder } from "../../../protocol/release/release.js";
import { aim } from "../orders/aim.js";

const keptFile = orderFile.omit({ name: true });

export const upgradeRequest = aim.extend({
  ...upgradeOrder.shape,
  /** Each is for the spokes that have one package installed. */
  deltas: z.array(z.object({ file: keptFile, spokes: z.array(z.string()) })).max(1000),
  /** For the hub to keep, as the bases of later deltas. */
  packages: z.array(z.object({ id: installedPackage, file: keptFile })).max(100),
  dry_run: z.boolean().default(false),
});
export type UpgradeRequest = z.output<typeof upgradeRequest>;

/** What the hub knows, from which the command works out what to send. */
export interface Survey {
  spokes: {
    spoke: string;
    /** Unset until it has been heard from. */
    version?: string;
    package?: InstalledPackage;
    /** Its version has no upgrades. */
    unable: boolean;
  }[];
  /** The listings of the packages that the hub has. */
  kept: string[];
}
