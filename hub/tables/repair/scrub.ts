import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { type Item, type Job, type Round, untilAborted } from "../../../src/platform/items.js";
import type { SettingsOf } from "../../../src/platform/module.js";
import { duration, size } from "../../../src/platform/settings/units.js";
import { type Lease, under } from "../../../src/platform/state/coordination.js";
import { plural } from "../../../src/platform/text/format.js";
import { slowestBytesPerMs } from "../../../src/sql/engine/pool.js";
import type { HubNode } from "../../receive/node.js";
import { countTwins } from "../../records/ledger/forks.js";
import { hubFact, setHubFact } from "../../store/facts.js";
import type { Engine } from "../engine.js";
import { withFilesLease } from "../files-lease.js";
import type { ListedFile } from "./files.js";
import { listedAfter, listedKinds, problemOf } from "./files.js";
import { markDamaged, markWhole } from "./verdicts.js";

export const scrubSettings = {
  scrub: z
    .strictObject({ every: duration.prefault("1d"), rate: size.refine((bytes) => bytes > 0).prefault("20MB") })
    .prefault({}),
};

const progress = z.object({ artifacts: z.number(), merged_files: z.number(), finished_at: z.number().optional() });
type Progress = z.infer<typeof progress>;

/** Opening a file costs a disk about as much as reading this many bytes. */
const bytesPerFile = 64 << 10;
const firstWaitMs = 300_000;

const scrubbing: Job = {
  does: "scrub",
  limitMs: 60_000,
  retryMs: [firstWaitMs, 86_400_000],
  remedy: "Check the disk or bucket that has it, then run `hubward verify --repair`.",
};

const itemOf = ({ location, size }: ListedFile): Item => ({ name: location, extraMs: size / slowestBytesPerMs });

/** Acts on what hashing some files has shown, and returns a sentence for each change. */
async function judge(engine: Engine, suspects: ListedFile[], lease: Lease, round: Round): Promise<string[]> {
  const sentences: string[] = [];
  const damaged = new Map<string, Map<ListedFile, string>>();
  for (const file of suspects) {
    // Looked at again now that no compaction is under way.
    const problem = await problemOf(engine, file);
    if (problem) damaged.set(file.spoke_id, (damaged.get(file.spoke_id) ?? new Map()).set(file, problem));
    else if (file.damage !== null) {
      const failure = await round.attempt(itemOf(file), (signal) => markWhole(engine, file, under(lease, signal)));
      if (!failure) sentences.push(`${file.location} is whole again.`);
    }
  }
  for (const [spoke, files] of damaged) {
    const count = await markDamaged(engine, spoke, files);
    if (count === 0) continue;
    engine.node.log.error({ spoke, files: [...files.keys()].map(({ location }) => location) }, "found damaged files");
    sentences.push(`${plural(count, "artifact")} of ${spoke} damaged or gone: it will be asked to send again.`);
  }
  return sentences;
}

/** Hashes every file after `from`. `pace` hears of each file, and `onPage` of how far the work has come. */
export async function scrub(
  engine: Engine,
  signal: AbortSignal,
  from: Progress = { artifacts: 0, merged_files: 0 },
  hooks?: { pace(file: ListedFile): Promise<void>; onPage(reached: Progress): Promise<void> },
): Promise<string[]> {
  const sentences: string[] = [];
  const reached = { artifacts: from.artifacts, merged_files: from.merged_files };
  const round = engine.node.loops.items.round(scrubbing, { signal, isAsked: !hooks });
  for (const kind of listedKinds) {
    for (;;) {
      const page = await listedAfter(engine.db, kind, reached[kind]);
      if (page.length === 0) break;
      const suspects: ListedFile[] = [];
      for (const file of page) {
        signal.throwIfAborted();
        const problem = await round.attempt(itemOf(file), (bound) => untilAborted(bound, problemOf(engine, file)));
        reached[kind] = file.id;
        await hooks?.pace(file);
        if (problem instanceof Fault) {
          // A store that is away is no fault of each of its files.
          for (const service of engine.node.services) await service.ready?.();
          continue;
        }
        const isDamaged = problem !== undefined;
        // A merged file's `damage` may have been set by a query, which asks nobody for its artifacts.
        if (file.damage === null ? isDamaged : !isDamaged || kind === "merged_files") suspects.push(file);
      }
      if (suspects.length > 0)
        sentences.push(...(await withFilesLease(engine, signal, (lease) => judge(engine, suspects, lease, round))));
      await hooks?.onPage(reached);
    }
  }
  if (from.artifacts + from.merged_files === 0) await round.end();
  await countTwins(engine.node.db);
  return sentences;
}

export async function scrubProgress({ db }: HubNode): Promise<Progress | undefined> {
  const text = await hubFact(db, "scrub");
  return text === undefined ? undefined : progress.parse(JSON.parse(text));
}

/** Scrubs at a gentle pace until `signal` aborts. A restart goes on where the last pass was. */
export async function keepScrubbing(
  engine: Engine,
  { every, rate }: SettingsOf<typeof scrubSettings>["scrub"],
  signal: AbortSignal,
): Promise<void> {
  const { node } = engine;
  const { clock } = node.system;
  const save = (reached: Progress): Promise<void> => setHubFact(node.db, "scrub", JSON.stringify(reached));
  const pace = ({ size }: ListedFile): Promise<void> => clock.sleep(((size + bytesPerFile) / rate) * 1000, signal);
  const everyMs = Math.min(every, firstWaitMs);
  await node.loops.repeat({ job: "scrub stored files", everyMs, firstMs: everyMs }, signal, async () => {
    const last = await scrubProgress(node);
    if (last?.finished_at !== undefined && Math.abs(clock.now() - last.finished_at) < every) return;
    await scrub(engine, signal, last, { pace, onPage: save });
    await save({ artifacts: 0, merged_files: 0, finished_at: clock.now() });
  });
}
