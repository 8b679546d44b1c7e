import type { Report } from "../../../src/platform/http/progress.js";
import { defineModule } from "../../../src/platform/module.js";
import type { Finding } from "../../../src/platform/service.js";
import { isoTime, plural } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { countAwaitedRepairs } from "../../records/damage.js";
import { countTwins, dismissForks, forkAdvice, listForks } from "../../records/ledger/forks.js";
import type { Engine } from "../engine.js";
import { enginePart } from "../engine.js";
import { adoptFiles, describeUndeclared } from "./adopt.js";
import type { ListedFile } from "./files.js";
import { listedAfter, listedBytes, listedKinds, problemOf } from "./files.js";
import { keepScrubbing, scrub, scrubProgress, scrubSettings } from "./scrub.js";
import { hubStock } from "./stock.js";

async function verifyFiles(
  engine: Engine,
  report: Report,
): Promise<{ checked: Record<string, number>; problems: Finding[] }> {
  const checked = { artifacts: 0, merged_files: 0 };
  const problems: Finding[] = [];
  const progress = { label: "Verifying", done: 0, total: await listedBytes(engine.db) };
  const onBytes = (count: number): void => {
    progress.done += count;
    report(progress);
  };
  for (const kind of listedKinds) {
    for (let after: number | undefined = 0; after !== undefined; ) {
      const page: ListedFile[] = await listedAfter(engine.db, kind, after);
      for (const file of page) {
        const problem = await problemOf(engine, file, onBytes);
        const remedy =
          file.damage === null
            ? "Put it back from a backup, or run `hubward verify --repair` to ask its spoke for it."
            : "Its spoke has been asked for it. If it is listed in hubward.losses, put it back from a backup.";
        if (problem) problems.push({ subject: file.location, problem, remedy });
        checked[kind]++;
      }
      after = page.at(-1)?.id;
    }
  }
  return { checked, problems };
}

/** Finds what has rotted or gone, and asks for it again. */
export const repairing = defineModule({
  name: "healing",
  settings: scrubSettings,
  needs: { engine: enginePart },
  open(node: HubNode, settings, { engine }) {
    const { api, committer } = node;

    const listing = { summary: "Lists spokes that were cloned, rolled back or rebuilt.", access: "read" } as const;
    api.get("/api/v1/forks", listing, async () => {
      await countTwins(node.db);
      return { forks: (await listForks(node.db)).map((fork) => ({ ...fork, advice: forkAdvice[fork.kind] })) };
    });
    const dismissing = { summary: "Closes a spoke's forks.", access: "admin" } as const;
    api.post("/api/v1/forks/:spoke/dismiss", dismissing, async ({ param }) => ({
      dismissed: await committer.withSpokeLock(param("spoke"), (db) => dismissForks(db, param("spoke"))),
    }));

    return {
      stock: hubStock(engine),
      async run(signal) {
        if (settings.scrub.every === 0) return;
        await node.coordination.onOneReplica("scrub", signal, (lease) =>
          keepScrubbing(engine, settings.scrub, lease.signal),
        );
      },
      verify: (report) => verifyFiles(engine, report),
      async repair(signal) {
        const sentences = await scrub(engine, signal);
        const adopted = await adoptFiles(node, signal);
        if (adopted > 0) sentences.push(`Took in ${plural(adopted, "file")} that the state did not know.`);
        return [...sentences, ...(await describeUndeclared(node))];
      },
      async status() {
        return { fields: { scrubbed_at: isoTime((await scrubProgress(node))?.finished_at) ?? null }, lines: [] };
      },
      async vitals() {
        const awaited = await countAwaitedRepairs(node.db);
        return { problems: awaited > 0 ? [`${plural(awaited, "damaged artifact")} must be sent again.`] : [] };
      },
    };
  },
});
