import { fingerprint } from "../../../protocol/crypto.js";
import { Fault } from "../../../protocol/fault.js";
import { encodeSegment, type RunRecord } from "../../../protocol/ledger.js";
import { signedReceipt } from "../../../protocol/receipt.js";
import { isoTime } from "../../../src/platform/text/format.js";
import { chainOf } from "../../identity/origins.js";
import { receiptFor } from "../../receive/receipts.js";
import { withEntries } from "../../records/ledger/entries.js";
import type { Epoch } from "../../records/ledger/epochs.js";
import { listEpochs } from "../../records/ledger/epochs.js";
import type { LedgerRun } from "../../records/ledger/runs.js";
import { findRun, runOf } from "../../records/ledger/runs.js";
import { signedFrom } from "../../records/ledger/signatures.js";
import type { ArtifactRow } from "../../tables/catalog/contents.js";
import { artifactName } from "../../tables/catalog/files.js";
import type { Engine } from "../../tables/engine.js";
import type { Proof } from "./proof.js";

/** Where an artifact came from, and what became of it. */
export interface Trace {
  artifact: string;
  spoke: string;
  path: string;
  sha256: string;
  size: number;
  rows: number | null;
  /** Set if it had more. */
  erased_rows?: number;
  table: string | null;
  state: string;
  retraction: string | null;
  location: string | null;
  merged_into: string | null;
  route: string;
  received_at: string | undefined;
  /** Only the ID while the run's own entry has not arrived. */
  run: RunRecord | { id: string } | null;
  /** Null for what came over Arc's wire or from the hub itself. */
  ledger: { epoch: string; seq: number; declared_at: string | undefined; key_fingerprint: string } | null;
  /** The hub's signed word that it holds the artifact, as a spoke gets it. */
  receipt: { hub: string; key_fingerprint: string; signed: string } | null;
}

type Declared = ArtifactRow & { entry: string | null };
type Place = Omit<LedgerRun, "run">;

function placeOf({ spoke_id, epoch, seq, entry }: Declared): Place | undefined {
  return epoch === null || seq === null || entry === null ? undefined : { spoke_id, epoch, seq };
}

async function spokeKey({ db }: Engine, { spoke_id, epoch }: Place): Promise<string> {
  return ((await listEpochs(db, { spoke: spoke_id, epoch }))[0] as Epoch).publicKey;
}

async function receiptAt({ node }: Engine, { spoke_id: spoke, epoch, seq }: Place): Promise<string> {
  const receipt = await receiptFor(node, { spoke, epoch }, "trace", [[seq, seq]]);
  return signedReceipt.write((await node.keys.newest()).signing, { ...receipt, staged: {} }).toString();
}

async function segmentFrom({ db, node }: Engine, { spoke_id: spoke, epoch, seq }: Place): Promise<string> {
  const name = { spoke, epoch };
  return encodeSegment({ ...(await chainOf(node, name)), ...(await signedFrom(db, name, seq)) }).toString();
}

export async function trace(engine: Engine, found: ArtifactRow, withRun: boolean): Promise<Trace> {
  const { node, db } = engine;
  const [row] = (await withEntries(db, [found])) as [Declared];
  const { path, sha256, size, rows, retraction, location, merged_into, route } = row;
  const place = placeOf(row);
  const id = runOf(row);
  const run = id && withRun ? (await findRun(db, id, place))?.run : undefined;
  return {
    ...{ artifact: artifactName(row), spoke: row.spoke_id, path, sha256, size, rows, table: row.table_name },
    ...{ state: row.shown_state, retraction, location, merged_into, route, received_at: isoTime(row.received_at) },
    erased_rows: row.erased_rows || undefined,
    run: run ?? (id ? { id } : null),
    ledger: place
      ? {
          epoch: place.epoch,
          seq: place.seq,
          declared_at: isoTime(JSON.parse(row.entry ?? "").at),
          key_fingerprint: fingerprint(await spokeKey(engine, place)),
        }
      : null,
    receipt:
      place && row.state !== "conflict"
        ? {
            hub: node.id,
            key_fingerprint: fingerprint((await node.keys.newest()).signing.publicKey),
            signed: await receiptAt(engine, place),
          }
        : null,
  };
}

export async function prove(engine: Engine, found: ArtifactRow): Promise<Proof> {
  const [row] = (await withEntries(engine.db, [found])) as [Declared];
  const place = placeOf(row);
  if (!place || row.state === "conflict") {
    const [cause, remedy] = place
      ? ["is in a conflict, so it has no receipt", "Settle it with `hubward conflicts resolve`."]
      : [`came by the route ${row.route}, with no signed ledger`, "Only a Hubward spoke's artifacts have proofs."];
    throw new Fault("conflict", "no_proof", `${artifactName(row)} ${cause}.`, remedy);
  }
  const id = runOf(row);
  const run = id === undefined ? undefined : await findRun(engine.db, id, place);
  return {
    hubward_proof: 1,
    spoke_key: await spokeKey(engine, place),
    hub_key: (await engine.node.keys.newest()).signing.publicKey,
    artifact: await segmentFrom(engine, place),
    run: run && (await segmentFrom(engine, run)),
    receipt: await receiptAt(engine, place),
  };
}
