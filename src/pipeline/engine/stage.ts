import { Fault, type FaultBody } from "../../../protocol/fault.js";
import type { System } from "../../platform/system/system.js";
import { plural } from "../../platform/text/format.js";
import { suggestion } from "../../platform/text/suggest.js";
import { type Batch, columnsOf, keep, matchName, namesOf, typesOf } from "../../table/batch.js";
import { type Column, nullColumn } from "../../table/column.js";
import { textReader } from "../../table/convert.js";
import { TableWriter } from "../../table/writers/table-writer.js";
import { alarmTables } from "../definition/alarm-tables.js";
import { type PlanStep, redact, redactFault, stateKey } from "../definition/plan.js";
import type { Rereading, Step, StepContext } from "../step.js";
import { rejectsOf } from "./rejects.js";
import { TrackedState } from "./step-state.js";
import type { Commit, Daemon, RunTask, StepPreview } from "./task.js";

const previewRows = 10;
/** A preview stops each source after about this many rows. */
const sampleRows = 10_000;
export const enoughForPreview = new Fault("usage", "preview_full", "The preview has enough rows.", "");

/** In a rerun, `now()` and a row's age must be what they were the first time. */
function asOf(system: System, at: number): System {
  const { clock } = system;
  return {
    ...system,
    clock: { now: () => at, elapsed: () => clock.elapsed(), sleep: (...args) => clock.sleep(...args) },
  };
}

/** What the stages of one run share. */
export interface SharedRun {
  readonly task: RunTask;
  readonly daemon: Daemon;
  readonly system: System;
  readonly signal?: AbortSignal;
  /** The next commit, so far. */
  readonly pending: Commit;
  readonly problems: FaultBody[];
  /** The columns that a source may yet bring, in lower case. */
  readonly expected: Set<string>;
  hasUrgentRows: boolean;
  checkpoint(): Promise<boolean>;
  reached(moment: number): Promise<boolean>;
  hold(bytes: number): void;
}

/** One step in one run: its wiring, its counts and the context that it works with. */
export class Stage {
  step: Step = {};
  readonly outputs: { stage: Stage; input: number }[] = [];
  readonly state: TrackedState;
  readonly preview: StepPreview;
  readonly context: StepContext;
  openInputs: number;
  #counts = { rows_in: 0, rows_out: 0, rejected: 0 };
  #rejects?: { writer: TableWriter; reason: string };
  /** Columns that batches lacked, with the names that they had instead. */
  readonly #lacking = new Map<string, string[]>();
  readonly #seen: Set<string>;

  constructor(
    readonly plan: PlanStep,
    private readonly run: SharedRun,
  ) {
    const { task, system, daemon } = run;
    const { id } = plan;
    const hide = (text: string): string => redact(text, task.plan.hidden);
    this.openInputs = plan.from.length;
    this.state = new TrackedState(task.state.get(stateKey(plan)));
    this.#seen = new Set(this.state.get<string[]>("columns seen"));
    this.preview = { id, rows_out: 0, rejected: 0, columns: [], rows: [], reasons: [] };
    this.context = {
      id,
      run: task.facts,
      system: task.reread && plan.from.length > 0 ? asOf(system, task.reread.at) : system,
      state: this.state,
      keepsState: task.state.has(stateKey(plan)),
      folder: task.folder,
      emit: (batch) => this.#emit(batch),
      reject: (batch, reasons, result = batch) => {
        if (reasons.size === 0) return result;
        this.#reject(
          batch,
          [...reasons].sort(([a], [b]) => a - b).map(([row, reason]) => [row, hide(reason)]),
        );
        return keep(result, (row) => !reasons.has(row));
      },
      column: (batch, name) => this.#column(batch, name),
      output: (...files) => void run.pending.files.push(...files),
      send: (body) => void run.pending.messages.push({ step: id, body }),
      covered: (source, from, to) =>
        void run.pending.tally.sources.push({ source: hide(source), from: from && hide(from), to: to && hide(to) }),
      noteRead: (read) => {
        if (!plan.lookup) run.pending.reads.push({ ...read, source: hide(read.source), step: id, kind: plan.kind });
      },
      rereading: plan.lookup ? undefined : this.#rereading(hide),
      checked: (result) =>
        void run.pending.tally.checks.push(JSON.parse(hide(JSON.stringify({ step: id, ...result })))),
      itemDone: ({ item, error, ...result }) =>
        void run.pending.tally.items.push({ step: id, item: hide(item), ...result, error: error && hide(error) }),
      checkpoint: async () => !plan.lookup && run.checkpoint(),
      reached: (moment) => run.reached(moment),
      expect: (columns) => {
        for (const name of columns) run.expected.add(name.toLowerCase());
      },
      lost: (loss) => void run.pending.losses.push({ ...loss, reason: hide(loss.reason).slice(0, 500) }),
      hold: (bytes) => run.hold(bytes),
      problem: (fault) => {
        // Joining with part of a lookup would lose rows for good.
        if (plan.lookup) throw fault;
        run.problems.push(redactFault(fault, task.plan.hidden).toJSON());
      },
      redact: hide,
      log: (level, message) => void daemon.log(level, id, hide(message)),
      ask: (question) => daemon.ask(id, question) as never,
    };
  }

  #rereading(hide: (text: string) => string): Rereading | undefined {
    const { reread } = this.run.task;
    if (!reread || reread.asks.includes(this.plan.id)) return undefined;
    return {
      reads: reread.reads.filter(({ step }) => step === this.plan.id),
      missing: (read, reason) =>
        void this.run.pending.missing.push({ at: reread.reads.indexOf(read), reason: hide(reason) }),
    };
  }

  /** Names the step in any error that comes from it. */
  async guard<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const { kind, code, message, remedy, details } = Fault.from(error);
      if (error === enoughForPreview || details.step) throw error;
      throw new Fault(kind, code, `Step ${this.plan.id}: ${message}`, remedy, {
        details: { ...details, step: this.plan.id },
      });
    }
  }

  async push(batch: Batch, input: number): Promise<void> {
    this.#counts.rows_in += batch.numRows;
    if (this.run.task.urgent?.includes(this.plan.id)) this.run.hasUrgentRows = true;
    await this.guard(() => this.step.push?.(batch, input));
  }

  /** Adds this step's part to a commit. */
  async save(commit: Commit): Promise<void> {
    await this.guard(async () => {
      this.#judgeColumns();
      await this.step.save?.();
    });
    const { id } = this.plan;
    const key = stateKey(this.plan);
    if (this.context.keepsState)
      for (const change of this.state.takeChanges()) commit.state.push({ step: key, ...change });
    const { writer, reason = "" } = this.#rejects ?? {};
    for (const file of writer?.finish() ?? []) {
      commit.files.push(file);
      commit.quarantined.push({ step: id, rows: file.rows ?? 0, reason, file: file.file });
    }
    if (writer) this.context.log("warn", `Quarantined ${plural(this.#counts.rejected, "row")}, such as: ${reason}`);
    const { kind, from } = this.plan;
    // The hub may not have the pipeline's text, and must know how to read an alarm's rows.
    const alarms = kind === "alarm" && this.#counts.rows_out > 0 && alarmTables(this.run.task.plan.steps, this.plan);
    commit.tally.steps.push({ id, kind, from, ...this.#counts, ...(alarms && { alarms }) });
    this.#counts = { rows_in: 0, rows_out: 0, rejected: 0 };
    this.#rejects = undefined;
  }

  async #emit(batch: Batch): Promise<void> {
    this.run.signal?.throwIfAborted();
    if (batch.numRows === 0) return;
    this.#counts.rows_out += batch.numRows;
    const { preview } = this.run.task.facts;
    if (preview) this.#sample(batch);
    for (const { stage, input } of this.outputs) await stage.push(batch, input);
    const stopsEarly = preview && !this.run.task.readsAll;
    if (stopsEarly && this.plan.from.length === 0 && !this.plan.lookup && this.preview.rows_out >= sampleRows)
      throw enoughForPreview;
  }

  #sample(batch: Batch): void {
    const { preview } = this;
    preview.rows_out += batch.numRows;
    if (preview.rows.length === 0) preview.columns = typesOf(batch).map(([name, type]) => ({ name, type }));
    const columns = columnsOf(batch);
    const readers = preview.columns.map(({ name }) => textReader(columns.get(name) ?? nullColumn(batch.numRows)));
    for (let row = 0; row < batch.numRows && preview.rows.length < previewRows; row++) {
      preview.rows.push(readers.map((read) => read(row)));
    }
  }

  #reject(batch: Batch, reasons: [number, string][]): void {
    const { task, system } = this.run;
    const { pipeline, preview, id: run, protocol } = task.facts;
    this.#counts.rejected += reasons.length;
    this.preview.rejected += reasons.length;
    if (preview) {
      this.preview.reasons.push(...reasons.slice(0, 3 - this.preview.reasons.length).map(([, reason]) => reason));
      return;
    }
    const table = { table: `quarantine.${pipeline}`, partition: protocol === "arc" ? "hour" : "none" } as const;
    this.#rejects ??= { writer: new TableWriter(table, task.folder, system), reason: reasons[0]?.[1] ?? "" };
    this.#rejects.writer.add(rejectsOf(batch, reasons, { now: system.clock.now(), run, step: this.plan.id }));
  }

  #column(batch: Batch, wanted: string): Column {
    const names = namesOf(batch);
    const name = matchName(names, wanted);
    if (name === undefined) this.#lacking.set(wanted, names);
    else this.#seen.add(wanted);
    return name === undefined ? nullColumn(batch.numRows) : (columnsOf(batch).get(name) as Column);
  }

  /** A column can be absent from some files or records. One that never appears is a mistake in the pipeline. */
  #judgeColumns(): void {
    const { isLive } = this.run.task.facts;
    for (const [name, others] of this.#lacking) {
      if (name === "_nanos" || this.run.expected.has(name.toLowerCase())) continue;
      if (!this.#seen.has(name)) {
        const remedy = isLive
          ? "Correct the name, or list it in the source's `columns` if it comes only later. The readings wait."
          : "Correct the name; nothing was stored.";
        const message = `There is no column ${name}, only ${others.slice(0, 30).join(", ")}.`;
        throw new Fault("usage", "no_column", message, suggestion(name, others) + remedy);
      }
      if (!isLive) this.context.log("warn", `Some rows have no column ${name}; it counts as null in them.`);
    }
    this.#lacking.clear();
    if (this.#seen.size > 0) this.state.set("columns seen", [...this.#seen].sort());
  }
}
