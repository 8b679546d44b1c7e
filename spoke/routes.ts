import { z } from "zod";
import { Fault } from "../protocol/fault.js";
import { type Priority, priorities } from "../protocol/names.js";
import { includes } from "../protocol/ranges.js";
import { type OutboxRow, type OutboxState, outboxStates } from "../src/delivery/schema.js";
import { deliveryStatus } from "../src/delivery/status.js";
import { withProgress } from "../src/platform/http/progress.js";
import { isoTime } from "../src/platform/text/format.js";
import type { SpokeNode } from "./node.js";
import { syncNow } from "./sync.js";

export const spokeSyncRoute = "/api/v1/spoke-sync";

/** Arc's default and ceiling. */
export const pageLimit = z.coerce
  .number()
  .int()
  .min(1)
  .default(100)
  .transform((limit) => Math.min(limit, 1000));

const outboxQuery = z.object({ state: z.enum([...outboxStates, "all", ""]).optional(), limit: pageLimit });
const chainQuery = z.object({ before: z.coerce.number().int().min(1).optional(), limit: pageLimit });
const selection = z
  .object({ path: z.string().optional(), all: z.boolean().optional() })
  .refine(({ path, all }) => Boolean(path) !== Boolean(all), "give either a path or all");

export interface OutboxView {
  seq: number;
  path: string;
  sha256: string;
  size_bytes: number;
  state: OutboxState;
  priority?: Priority;
  attempts: number;
  bytes_sent: number;
  partition_time?: string;
  last_error?: string;
  exported_bundle_id?: string;
  exported_at?: string;
}

function viewOf(row: OutboxRow): OutboxView {
  const { seq, path, sha256, state, attempts } = row;
  return {
    ...{ seq, path, sha256, size_bytes: row.size, state, priority: priorities[row.priority], attempts },
    bytes_sent: row.bytes_sent ?? 0,
    partition_time: isoTime(row.partition_time),
    last_error: row.last_error ?? undefined,
    exported_bundle_id: row.bundle_id ?? undefined,
    exported_at: isoTime(row.exported_at),
  };
}

/** The routes that show and steer delivery. Arc calls its outbox a ledger, so ours is at `/chain`. */
export function addSyncRoutes(node: SpokeNode): void {
  const { api, outbox, ledger, delivery } = node;
  const access = "admin";
  const rows = outbox.db.selectFrom("outbox").selectAll();

  api.post(`${spokeSyncRoute}/run`, { summary: "Sends all that may be sent.", access }, ({ c }) =>
    withProgress(c, (report, signal) =>
      syncNow(node, report, signal).catch((error: unknown) => {
        // A 401 from the hub must not read as one from this route.
        const fault = Fault.from(error);
        if (c.env?.local || fault.kind === "unavailable") throw fault;
        throw new Fault("unavailable", fault.code, fault.message, fault.remedy, { cause: fault });
      }),
    ),
  );

  api.get(`${spokeSyncRoute}/status`, { summary: "Counts by state, and why data waits.", access }, () =>
    deliveryStatus(delivery, node.uplink),
  );

  api.get(
    `${spokeSyncRoute}/ledger`,
    { summary: "Lists the outbox, newest first.", access, query: outboxQuery },
    async (call) => {
      const { state, limit } = call.query;
      const states = state ? [state] : ["pending", "in_flight", "exported", "failed"];
      const chosen = state === "all" ? rows : rows.where("state", "in", states as OutboxState[]);
      return { limit, entries: (await chosen.orderBy("seq", "desc").limit(limit).execute()).map(viewOf) };
    },
  );

  api.get(
    `${spokeSyncRoute}/chain`,
    { summary: "Lists the signed ledger, newest first.", access, query: chainQuery },
    async (call) => {
      const head = await ledger.head();
      const last = Math.min(head, (call.query.before ?? head + 1) - 1);
      const page = await ledger.read(last > 0 ? [[Math.max(1, last - call.query.limit + 1), last]] : []);
      const onHub = delivery.receipts.known.entries;
      const entries = page.map(({ seq, text, hash }) => ({
        seq,
        ...JSON.parse(text),
        hash,
        on_hub: includes(onHub, seq),
      }));
      return { ...ledger.chain, head, entries };
    },
  );

  /** All failed artifacts, or those of one path that are in these states. */
  async function select({ path }: z.infer<typeof selection>, states: OutboxState[]): Promise<OutboxRow[]> {
    if (!path) return rows.where("state", "=", "failed").execute();
    const found = await rows.where("path", "=", path).where("state", "in", states).execute();
    if (found.length > 0) return found;
    const message = `No artifact ${path} is ${states.join(" or ")}.`;
    throw new Fault("not_found", "unknown_artifact", message, "See `hubward outbox --state all`.");
  }

  const requeueing = { summary: "Queues failed or skipped artifacts again.", access, body: selection } as const;
  api.post(`${spokeSyncRoute}/ledger/requeue`, requeueing, async ({ body }) => {
    const requeued = await outbox.requeue(node.db, await select(body, ["failed", "skipped"]));
    outbox.events.emit("work");
    return { requeued };
  });

  const dismissing = { summary: "Gives up on artifacts, and records them as lost.", access, body: selection } as const;
  api.post(`${spokeSyncRoute}/ledger/dismiss`, dismissing, async ({ body }) => {
    const chosen = await select(body, ["failed", "pending"]);
    const dismissed = await node.db
      .transaction()
      .execute((trx) => outbox.skip(trx, chosen, "An operator dismissed it."));
    outbox.events.emit("work");
    return { dismissed };
  });
}
