import type { Admission } from "./admission.js";
import type { Gate } from "./gate.js";
import type { Memos } from "./memos.js";
import type { HubNode } from "./node.js";
import type { OpenParcels } from "./parts.js";
import type { Rebuilder } from "./rebuilder.js";

/** What the sync routes work with. */
export interface Receiving {
  node: HubNode;
  gate: Gate;
  admission: Admission;
  maxArtifactBytes: number;
  openParcels: OpenParcels;
  memos: Memos;
  rebuilder: Rebuilder;
  /** The writers whose recipes it takes. Unset if the compact wire is turned off. */
  writers: number[] | undefined;
}
