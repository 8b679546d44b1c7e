// Is each sensor reading? A source that is connected may still say nothing, so its last reading decides.
import type { PipelineStatus } from "../../src/pipeline/runs/status.js";
import { formatCount, formatDuration, plural } from "../../src/platform/text/format.js";
import { holdText } from "../../src/platform/text/holds.js";
import { type Answer, answer, pausesMissed, type Status } from "./facts.js";
import type { Rhythm } from "./file-rhythms.js";
import type { QuietSeries } from "./series/survey.js";
import type { Surveyed } from "./series/surveys.js";

export interface Sensor extends Answer {
  name: string;
  lastAt?: number;
  /** As the source sent it. */
  reading?: string;
}

/** Each is by table. */
interface TableFacts {
  files: Map<string, Rhythm>;
  /** What the write API and MQTT have fed since the daemon started. */
  writes: Map<string, Rhythm>;
  surveys: Map<string, Surveyed>;
}

const leastQuietMs = 30_000;
/** With no rhythm to go by, older rows than this do not show that it reads now. */
const recentMs = 600_000;
const mostNamed = 20;
const checking = "Checking";
const toneOrder = ["bad", "warn", "off", "info", "good"];

function judge({ lastAt, usualMs }: Rhythm, now: number): Answer {
  if (lastAt === undefined) return answer("warn", "Nothing yet");
  const usually = usualMs !== undefined && `It usually comes every ${formatDuration(usualMs)}.`;
  const allowedMs = usualMs === undefined ? recentMs : Math.max(leastQuietMs, pausesMissed * usualMs);
  return now - lastAt > allowedMs ? answer("warn", "Quiet", usually) : answer("good", "Reading", usually);
}

function quietText({ sensor, column, lastAt, isExact }: QuietSeries, now: number): string {
  const what = column ? `No value of ${column}${sensor && ` from ${sensor}`}` : `Nothing from ${sensor}`;
  const time = formatDuration(now - lastAt);
  return isExact ? `${what} for ${time}.` : `${what} for up to ${time}.`;
}

/** A source that reads may carry many sensors, and some of them may have stopped. */
function withSeries(whole: Answer, surveys: Surveyed[], now: number): Answer {
  if (whole.tone !== "good") return whole;
  const problem = surveys.find((one) => one.problem)?.problem;
  if (problem) return answer("warn", "Not sure", ...whole.notes, problem);
  if (surveys.some(({ found }) => !found)) return answer("info", checking, ...whole.notes);
  const quiet = [...new Set(surveys.flatMap(({ found }) => found?.quiet ?? []).map((one) => quietText(one, now)))];
  const more = quiet.length > mostNamed && `And ${formatCount(quiet.length - mostNamed)} more.`;
  if (quiet.length > 0) return answer("warn", "In part", ...quiet.slice(0, mostNamed), more);
  const sensors = Math.max(0, ...surveys.map(({ found }) => found?.sensors ?? 0));
  return {
    ...whole,
    notes: [...whole.notes, ...(sensors > 1 ? [`All ${formatCount(sensors)} of its sensors read.`] : [])],
  };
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

function ofPipeline(pipeline: PipelineStatus, { files, surveys }: TableFacts, now: number): Sensor {
  const { name, source, tables = [], problems, last_run, quarantined_rows } = pipeline;
  const [newest] = tables.flatMap((table) => files.get(table) ?? []).sort((a, b) => (b.lastAt ?? 0) - (a.lastAt ?? 0));
  const rhythm = source
    ? { lastAt: msOf(source.last_reading?.at), usualMs: source.usual_pause_ms }
    : (newest ?? { lastAt: tables.length === 0 ? msOf(last_run?.at) : undefined });
  const own = tables.flatMap((table) => surveys.get(table) ?? []);
  const { tone, word, notes } = withSeries(judgePipeline(pipeline, rhythm, now), own, now);
  const rejected = quarantined_rows > 0 && `${plural(quarantined_rows, "row is", "rows are")} in quarantine.`;
  const found = answer(tone, word, ...problems, ...notes, rejected);
  return { ...found, name, lastAt: rhythm.lastAt, reading: source?.last_reading?.text };
}

/** The worst first. */
export function sensorsOf(status: Status, facts: TableFacts, now: number): Sensor[] {
  const { files, writes, surveys } = facts;
  const piped = new Set(status.pipelines.flatMap(({ tables = [] }) => tables));
  // Rows that were buffered before a restart have neither a file nor a write since.
  const buffered = status.holds.flatMap(({ reason, tables = [], since }) =>
    reason === "buffered" ? tables.map((table): [string, Rhythm] => [table, { lastAt: msOf(since) }]) : [],
  );
  const unpiped = [...buffered, ...files].filter(([table]) => !piped.has(table));
  const tables = [...new Map([...unpiped, ...writes])].filter(([table]) => !table.startsWith("quarantine."));
  const sensors: Sensor[] = [
    ...status.pipelines.map((pipeline) => ofPipeline(pipeline, facts, now)),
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
    ...tables.map(([name, rhythm]) => ({
      name,
      lastAt: rhythm.lastAt,
      ...withSeries(judge(rhythm, now), [surveys.get(name) ?? []].flat(), now),
    })),
  ];
  return sensors.sort((a, b) => toneOrder.indexOf(a.tone) - toneOrder.indexOf(b.tone) || a.name.localeCompare(b.name));
}

export function sumUpSensors(sensors: Sensor[]): Answer {
  const [worst] = sensors;
  if (!worst) return answer("off", "None yet");
  if (sensors.some(({ word }) => word === checking)) return answer(worst.tone, checking);
  const reading = sensors.filter(({ tone }) => tone === "good").length;
  return answer(worst.tone, reading === sensors.length ? "Yes" : `${reading} of ${sensors.length}`);
}
