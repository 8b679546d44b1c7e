import type { BaseNode } from "../platform/module.js";
import type { ArtifactFiles } from "./files.js";
import type { Identity } from "./identity.js";
import type { Ledger } from "./ledger.js";
import type { Notices } from "./notices.js";
import type { Outbox } from "./outbox.js";
import type { Receipts } from "./receipts.js";

/** What every way of delivering works with. */
export interface Delivery {
  node: BaseNode;
  identity: Identity;
  ledger: Ledger;
  outbox: Outbox;
  files: ArtifactFiles;
  receipts: Receipts;
  notices: Notices;
}
