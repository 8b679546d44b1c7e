import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { plainText } from "../../../protocol/names.js";
import { runsPart } from "../../../src/pipeline/module.js";
import { type Report, withProgress } from "../../../src/platform/http/progress.js";
import type { Job } from "../../../src/platform/items.js";
import { defineModule } from "../../../src/platform/module.js";
import type { Service } from "../../../src/platform/service.js";
import { Wakeup } from "../../../src/platform/system/clock.js";
import { Mutex } from "../../../src/platform/system/mutex.js";
import { plural } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { freeThroughPart, publishPart } from "../../tables/compaction/parts.js";
import { enginePart } from "../../tables/engine.js";
import { enterCopies } from "../../tables/erasure/copies.js";
import { lastMove, unfinishedErasures } from "../../tables/erasure/records.js";
import { withFilesLease } from "../../tables/files-lease.js";
import { begin, type Counted, type Request } from "./begin.js";
import { type Eraser, finish, type Outcome } from "./finish.js";
import { type Remainder, remainsOf } from "./remains.js";

export interface Erased extends Counted {
  dry_run: boolean;
  /** Its number in the audit log. */
  erasure?: number;
  /** Whether every file that had the rows is deleted. The hub goes on by itself until they are. */
  finished: boolean;
  remains: Remainder[];
}

const body = z
  .strictObject({
    table: plainText(2000).optional(),
    where: z.string().trim().min(1).max(100_000).optional(),
    spoke: plainText(128).optional(),
    reason: plainText(1000).optional(),
    whole_files: z.boolean().default(false),
    dry_run: z.boolean().default(false),
  })
  .refine(
    ({ table, where, spoke }) => (where === undefined ? spoke : table) !== undefined,
    "it needs a table and `where`, or a spoke",
  )
  .refine(({ reason, dry_run }) => dry_run || !!reason?.trim(), "it needs a reason");

const stuckRemedy =
  "The hub tries again by itself. To delete all the rows of a file that cannot be rewritten, erase with --whole-files.";

const finishingJob: Job = {
  does: "finish erasure",
  limitMs: Number.POSITIVE_INFINITY,
  retryMs: [60_000, 21_600_000],
  remedy: "Run `hubward verify --repair`.",
};

function open(eraser: Eraser): Service {
  const { engine } = eraser;
  const { node, db, catalog } = engine;
  const { items } = node.loops;
  const [mutex, wakeup] = [new Mutex(), new Wakeup(node.system.clock)];
  catalog.events.on("withheld", () => wakeup.wake());

  const alone = <T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    mutex.run(() => node.coordination.withLease("erasing", signal, (lease) => work(lease.signal)));

  async function attempt(id: number, signal: AbortSignal, isAsked: boolean, report?: Report): Promise<Outcome> {
    let problems: string[] = [];
    async function work(bound: AbortSignal): Promise<Outcome> {
      const outcome = await finish(eraser, id, bound, report);
      ({ problems } = outcome);
      if (problems.length > 0) throw new Fault("integrity", "not_erased", problems.join(" "), stuckRemedy);
      return outcome;
    }
    const outcome = await items.attempt(finishingJob, { name: String(id) }, work, { signal, isAsked });
    if (!(outcome instanceof Fault)) return outcome;
    return { isDone: false, problems: problems.length > 0 ? problems : [outcome.message] };
  }

  /** Returns the IDs of those that it has finished. */
  async function finishAll(signal: AbortSignal, isAsked: boolean, except?: number): Promise<number[]> {
    await enterCopies(engine);
    const ids = (await unfinishedErasures(db)).map(({ id }) => id);
    await items.forget(finishingJob, ({ item }) => !ids.includes(Number(item)));
    const done: number[] = [];
    for (const id of ids.filter((one) => one !== except)) {
      // Another replica may have been quicker.
      const isOpen = async (): Promise<boolean> => (await unfinishedErasures(db)).some((one) => one.id === id);
      const outcome = await alone(signal, async (held) => ((await isOpen()) ? attempt(id, held, isAsked) : undefined));
      if (outcome?.isDone) done.push(id);
    }
    return done;
  }

  async function erase(request: Request, by: string, report: Report, signal: AbortSignal): Promise<Erased> {
    for (const service of node.services) await service.flush?.();
    const { id, counted, reach } = await withFilesLease(engine, signal, (lease) =>
      begin(eraser, request, { by, lease, report }),
    );
    const outcome = id === undefined ? undefined : await alone(signal, (held) => attempt(id, held, true, report));
    if (outcome) await finishAll(signal, true, id);
    const problems = [...new Set([...counted.problems, ...(outcome?.problems ?? [])])];
    const progress = { dry_run: request.dry_run, erasure: id, finished: outcome?.isDone ?? false };
    return { ...progress, ...counted, problems, remains: await remainsOf(engine, reach) };
  }

  const summary = "Removes rows for good, or with `dry_run` counts them.";
  node.api.post("/api/v1/erase", { summary, access: "admin", body }, ({ c, body, caller }) =>
    withProgress(c, (report, signal) => erase(body, caller.name, report, signal).finally(() => wakeup.wake())),
  );

  return {
    async run(signal) {
      let seen = await lastMove(db);
      const loop = { job: "finish erasures", everyMs: 60_000, wakeup };
      await node.loops.repeat(loop, signal, async () => {
        const moved = await lastMove(db);
        if (moved === null) return;
        if (moved !== seen && node.coordination.hasPeers) node.store.dropCache?.();
        seen = moved;
        await finishAll(signal, false);
      });
    },
    async repair(signal) {
      await catalog.catchUp();
      return (await finishAll(signal, true)).map((id) => `Finished erasure ${id}.`);
    },
    async status() {
      const count = (await unfinishedErasures(db)).length;
      const lines =
        count > 0 ? [`${plural(count, "erasure")} not finished: files on this hub may still have the rows.`] : [];
      return { fields: { unfinished_erasures: count }, lines };
    },
    async vitals() {
      const isIdle = node.url === undefined && (await unfinishedErasures(db)).length > 0;
      return {
        problems: isIdle ? ["An erasure is not finished. Start the hub, or run `hubward verify --repair`."] : [],
      };
    },
  };
}

export const erasing = defineModule({
  name: "erasing",
  needs: { engine: enginePart, runs: runsPart, publish: publishPart, freeThrough: freeThroughPart },
  open: (_node: HubNode, _settings, eraser) => open(eraser),
});
