// What compaction and expiry need of the features above them.
import { Part } from "../../../src/platform/module.js";
import type { Lease } from "../../../src/platform/state/coordination.js";
import type { Table } from "../catalog/tables.js";

/** Shows Iceberg's readers a table, and says whether that is all of it. The caller holds the lease on the tables' files. */
export type Publish = (table: Table, lease: Lease) => Promise<boolean>;

/** It is unset while Iceberg is turned off. */
export const publishPart = new Part<Publish | undefined>("publishing to Iceberg");

/** Publishes what has changed if that is late, for a long job that holds the lease. Unset without such a schedule. */
export const keepUpPart = new Part<((lease: Lease) => Promise<void>) | undefined>("keeping Iceberg up to date");

/** The latest time of arrival at which an artifact's own file may be merged away or expired. A relay holds it back. */
export const freeThroughPart = new Part<() => Promise<number>>("the time through which originals are free");
