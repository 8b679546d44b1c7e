// Is each sensor reading? A source that is connected may still say nothing, so its last reading decides.
import { sql } from "kysely";
import { tableOf } from "../../protocol/names.js";
import type { Outbox } from "../../src/delivery/outbox.js";
import { tablePath } from "../../src/delivery/waits.js";
import type { PipelineStatus } from "../../src/pipeline/runs/status.js";
import type { Pulse } from "../../src/platform/pulse.js";
import { Mutex } from "../../src/platform/system/mutex.js";
import { formatDuration, plural } from "../../src/platform/text/format.js";
import { holdText } from "../../src/platform/text/holds.js";
import { type Answer, answer, type Status } from "./facts.js";

type Rhythm = Partial<Pick<Pulse, "lastAt" | "usualMs">>;

export interface Sensor extends Answer {
  name: string;
  lastAt?: number;
  /** As the source sent it. */
  reading?: string;
}

/** A source is quiet once it has missed this many of its usual pauses, and for half a minute at least. */
const pausesMissed = 3;
const leastQuietMs = 30_000;
/** With no rhythm to go by, older rows than this do not show that it reads now. */
const recentMs = 600_000;
const toneOrder = ["bad", "warn", "off", "info", "good"];

/** Files that were made within this time count once. */
const togetherMs = 10_000;

/** By table, when its files were made. This outlasts a restart. Each row of the outbox is read only once. */
export class FileRhythms {
  readonly #tables = new Map<string, { first: number; last: number; times: number }>();
  readonly #looks = new Mutex();
  #lastSeq = 0;

  constructor(private readonly outbox: Outbox) {}

  async get(): Promise<Map<string, Rhythm>> {
    await this.#looks.run(() => this.#readNew());
    return new Map(
      [...this.#tables].map(([table, { first, last, times }]) => [
        table,
        { lastAt: last, usualMs: times > 2 ? (last - first) / (times - 1) : undefined },
      ]),
    );
  }

  async #readNew(): Promise<void> {
    const rows = await this.outbox.db
      .selectFrom("outbox")
      .select(({ fn }) => [
        tablePath.as("example"),
        fn.min("created_at").as("first"),
        fn.max("created_at").as("last"),
        fn.max("seq").as("seq"),
        sql<number>`count(distinct cast(created_at / ${sql.lit(togetherMs)} as integer))`.as("times"),
      ])
      .where("seq", ">", this.#lastSeq)
      .groupBy("example")
      .execute();
    for (const { example, first, last, seq, times } of rows) {
      this.#lastSeq = Math.max(this.#lastSeq, seq);
      const table = tableOf(example);
      if (!table) continue;
      const old = this.#tables.get(table);
      const isTogether = old && Math.floor(old.last / togetherMs) === Math.floor(first / togetherMs);
      this.#tables.set(table, {
        first: Math.min(first, old?.first ?? first),
        last: Math.max(last, old?.last ?? last),
        times: (old?.times ?? 0) + times - (isTogether ? 1 : 0),
      });
    }
  }
}

function judge({ lastAt, usualMs }: Rhythm, now: number): Answer {
  if (lastAt === undefined) return answer("warn", "Nothing yet");
  const usually = usualMs !== undefined && `It usually comes every ${formatDuration(usualMs)}.`;
  const allowedMs = usualMs === undefined ? recentMs : Math.max(leastQuietMs, pausesMissed * usualMs);
  return now - lastAt > allowedMs ? answer("warn", "Quiet", usually) : answer("good", "Reading", usually);
}

const msOf = (time: string | undefined): number | undefined => (time === undefined ? undefined : Date.parse(time));

function judgePipeline({ state, source, last_run, next_run_at }: PipelineStatus, rhythm: Rhythm, now: number): Answer {
  if (state === "broken" || state === "failing") return answer("bad", state === "broken" ? "Broken" : "Failing");
  if (source && source.state !== "up") return answer("bad", "Not connected");
  if (state === "paused") return answer("off", "Paused");
  if (source?.frames === 0)
    return answer("warn", "Nothing heard", "It is listening, and nothing has come since it began.");
  if (source) return source.problems.length > 0 ? answer("warn", "In part") : judge(rhythm, now);
  const since = (time: string): string => formatDuration(Math.abs(now - Date.parse(time)));
  const ran = last_run?.at ? `Its last run began ${since(last_run.at)} ago.` : "It has not run yet.";
  const { tone, word, notes } = judge(rhythm, now);
  return answer(tone, word, ...notes, ran, next_run_at && `The next is in ${since(next_run_at)}.`);
}

function ofPipeline(pipeline: PipelineStatus, files: Map<string, Rhythm>, now: number): Sensor {
  const { name, source, tables = [], problems, last_run, quarantined_rows } = pipeline;
  const [newest] = tables.flatMap((table) => files.get(table) ?? []).sort((a, b) => (b.lastAt ?? 0) - (a.lastAt ?? 0));
  const rhythm = source
    ? { lastAt: msOf(source.last_reading?.at), usualMs: source.usual_pause_ms }
    : (newest ?? { lastAt: tables.length === 0 ? msOf(last_run?.at) : undefined });
  const { tone, word, notes } = judgePipeline(pipeline, rhythm, now);
  const rejected = quarantined_rows > 0 && `${plural(quarantined_rows, "row is", "rows are")} in quarantine.`;
  const found = answer(tone, word, ...problems, ...notes, rejected);
  return { ...found, name, lastAt: rhythm.lastAt, reading: source?.last_reading?.text };
}

/** The worst first. `writes` has the tables that the write API and MQTT have fed since the daemon started. */
export function sensorsOf(
  status: Status,
  files: Map<string, Rhythm>,
  writes: Map<string, Rhythm>,
  now: number,
): Sensor[] {
  const piped = new Set(status.pipelines.flatMap(({ tables = [] }) => tables));
  // Rows that were buffered before a restart have neither a file nor a write since.
  const buffered = status.holds.flatMap(({ reason, tables = [], since }) =>
    reason === "buffered" ? tables.map((table): [string, Rhythm] => [table, { lastAt: msOf(since) }]) : [],
  );
  const unpiped = [...buffered, ...files].filter(([table]) => !piped.has(table));
  const tables = [...new Map([...unpiped, ...writes])].filter(([table]) => !table.startsWith("quarantine."));
  const sensors: Sensor[] = [
    ...status.pipelines.map((pipeline) => ofPipeline(pipeline, files, now)),
    ...(status.mqtt ?? []).map(({ name, connected, messages, problems }) => ({
      name: `MQTT ${name}`,
      ...(connected
        ? answer(
            messages > 0 && problems.length === 0 ? "good" : "warn",
            "Connected",
            `${plural(messages, "message")} so far.`,
            ...problems,
          )
        : answer("bad", "Not connected", ...problems)),
    })),
    ...status.holds
      .filter(({ reason }) => reason === "offline")
      .map((hold) => ({ name: hold.name ?? "", ...answer("bad", "Offline", `By its last word, ${holdText(hold)}.`) })),
    ...tables.map(([name, rhythm]) => ({ name, lastAt: rhythm.lastAt, ...judge(rhythm, now) })),
  ];
  return sensors.sort((a, b) => toneOrder.indexOf(a.tone) - toneOrder.indexOf(b.tone) || a.name.localeCompare(b.name));
}

export function sumUpSensors(sensors: Sensor[]): Answer {
  const [worst] = sensors;
  if (!worst) return answer("off", "None yet");
  const reading = sensors.filter(({ tone }) => tone === "good").length;
  return answer(worst.tone, reading === sensors.length ? "Yes" : `${reading} of ${sensors.length}`);
}
