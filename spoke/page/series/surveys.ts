// Has each table's files searched for quiet sensors while someone looks at the page, so that collecting pays nothing.
import { Fault, messageOf } from "../../../protocol/fault.js";
import { type ChildProgram, frugal } from "../../../src/platform/children/child.js";
import { SerialChild } from "../../../src/platform/children/serial.js";
import { dataFolder } from "../../../src/platform/folders.js";
import type { SpokeNode } from "../../node.js";
import { type TableFiles, togetherMs } from "../file-rhythms.js";
import type { Spell, Survey, survey } from "./survey.js";

/** A table's latest survey, or why there is none. Neither is set until the first has ended. */
export interface Surveyed {
  found?: Survey;
  problem?: string;
}

const hourMs = 3_600_000;
/** The newest files show who reads now. A few older ones show who used to. */
const recent = { arrivals: 120, files: 1000, bytes: 32e6 };
const older = { arrivals: 8, files: 200, bytes: 8e6 };
const olderAgesMs = [6, 24, 7 * 24].map((hours) => hours * hourMs);
const againAfterMs = 30_000;
/** An older survey is not shown while the next is made. */
const staleAfterMs = 300_000;

const program: ChildProgram = {
  path: "spoke/page/series/main.js",
  ...frugal,
  nodeFlags: [...frugal.nodeFlags, "--max-old-space-size=256"],
  niceness: 10,
  died: (how) => new Fault("internal", "worker_ended", `Reading its files failed (${how}).`, "See the log."),
};

export class Surveys {
  readonly #child = new SerialChild<{ survey: typeof survey }>(program, { idleMs: 10_000, timeoutMs: 120_000 });
  readonly #tables = new Map<string, Surveyed & { seq?: number; endedAt?: number; isRunning?: true }>();

  constructor(private readonly node: SpokeNode) {}

  /** What is known now. A table with new files is surveyed again in the background. */
  get(tables: Map<string, TableFiles>): Map<string, Surveyed> {
    for (const [table, files] of tables) {
      const last = this.#tables.get(table);
      if (last?.isRunning || last?.seq === files.seq || table.startsWith("quarantine.")) continue;
      const age = Math.abs(this.node.system.clock.now() - (last?.endedAt ?? 0));
      if (age < againAfterMs) continue;
      this.#tables.set(table, { ...(age < staleAfterMs && last), isRunning: true });
      void this.#survey(table, files);
    }
    return this.#tables;
  }

  close(): Promise<void> {
    return this.#child.close();
  }

  async #survey(table: string, files: TableFiles): Promise<void> {
    const outcome = await this.#spellsOf(files)
      .then((spells) => this.#child.call("survey", spells))
      .then(
        (found): Surveyed => ({ found }),
        (error): Surveyed => ({ problem: messageOf(error) }),
      );
    this.#tables.set(table, { ...outcome, seq: files.seq, endedAt: this.node.system.clock.now() });
  }

  async #spellsOf({ folder, lastAt }: TableFiles): Promise<Spell[]> {
    const spells = [await this.#spellBefore(folder, lastAt + 1, recent)];
    for (const age of olderAgesMs) {
      const start = spells[0]?.[0]?.at ?? lastAt;
      const spell = await this.#spellBefore(folder, Math.min(start, lastAt - age), older);
      if (spell.length > 0) spells.unshift(spell);
    }
    return spells;
  }

  async #spellBefore(folder: string, end: number, most: typeof recent): Promise<Spell> {
    const rows = await this.node.outbox.db
      .selectFrom("outbox")
      .select(["path", "size", "created_at"])
      .where("path", ">", folder)
      // "0" is the character after the slash.
      .where("path", "<", `${folder.slice(0, -1)}0`)
      .where("path", "like", "%.parquet")
      .where("created_at", "<", end)
      .orderBy("seq", "desc")
      .limit(most.files)
      .execute();
    const spell: Spell = [];
    let [bytes, newest] = [0, Number.POSITIVE_INFINITY];
    for (const { path, size, created_at: at } of rows) {
      bytes += size;
      if (Math.abs(newest - at) >= togetherMs) {
        newest = at;
        spell.unshift({ at, files: [] });
      }
      if (bytes > most.bytes || spell.length > most.arrivals) return spell.slice(1);
      spell[0]?.files.push(`${dataFolder(this.node.dir)}/${path}`);
    }
    return spell;
  }
}
