// A look at a live source for `preview`, `doctor` and `browse`. Where the daemon is not listening to it, they do so for a moment.
import { Fault } from "../../../protocol/fault.js";
import type { Node } from "../../platform/module.js";
import type { Check } from "../../platform/service.js";
import { ticks } from "../../platform/system/clock.js";
import { type Plan, redact, redactFault } from "../definition/plan.js";
import type { Frame } from "./frames.js";
import { Listening } from "./listening.js";
import type { LivePipeline } from "./live-pipeline.js";
import type { Browsed } from "./source.js";
import { describeFrame } from "./status.js";

const patienceMs = 15_000;
const sampleFrames = 1000;
const hasContent = ({ bytes, reading }: Frame): boolean => bytes !== undefined || reading !== undefined;

/** Listens until `isEnough`, or until the source fails. */
async function look(
  pipeline: LivePipeline,
  plan: Plan,
  node: Node,
  isEnough: (listening: Listening, frames: Frame[]) => boolean,
): Promise<{ frames: Frame[]; problems: Fault[]; isUp: boolean }> {
  const { source, options, connection } = await pipeline.sourceIn(plan);
  const own = pipeline.isListeningTo(connection) ? pipeline.listening : undefined;
  let frames: Frame[] = [];
  const keep = async (more: Frame[]): Promise<void> => {
    frames = frames.concat(more).filter(hasContent).slice(-sampleFrames);
  };
  const listening = own ?? new Listening(source, options, node, keep);
  const done = new AbortController();
  const listened = own ? undefined : listening.run(done.signal);
  const until = node.system.clock.elapsed() + patienceMs;
  for await (const _ of ticks(node.system.clock, 100, done.signal)) {
    if (own) await pipeline.log.newest().then(keep, () => {});
    if (isEnough(listening, frames) || listening.problems.length > 0 || node.system.clock.elapsed() > until) break;
  }
  const { problems, isUp } = listening;
  done.abort();
  await listened;
  return { frames, problems, isUp };
}

/** The source's latest frames. */
export async function sample(pipeline: LivePipeline, plan: Plan, node: Node): Promise<Frame[]> {
  const { frames, problems } = await look(pipeline, plan, node, (_, some) => some.length > 0);
  if (frames.length > 0) return frames;
  const message = `The source is up, but nothing came from it in ${patienceMs / 1000} s.`;
  throw problems[0] ?? new Fault("unavailable", "source_silent", message, "Check that the instrument is sending.");
}

export async function checkSource(pipeline: LivePipeline, node: Node): Promise<Check[]> {
  const { plan } = pipeline;
  const { frames, problems, isUp } = await look(pipeline, plan, node, (one) => one.isUp);
  const subject = `pipeline ${plan.name}: source`;
  const hide = (text: string): string => redact(text, plan.hidden);
  if (problems.length > 0)
    return problems.map(({ message, remedy }) => ({ subject, ok: false, message: hide(message), remedy }));
  if (!isUp) return [{ subject, ok: false, message: "It has not answered.", remedy: "Check its address." }];
  const last = frames.at(-1);
  return [
    { subject, ok: true, message: `It is up. ${last ? `Last: ${describeFrame(last)}` : "Nothing has come yet."}` },
  ];
}

export async function browse(
  pipeline: LivePipeline | undefined,
  plan: Plan,
  from: string | undefined,
  node: Node,
  signal: AbortSignal,
): Promise<Browsed> {
  const { source, options } = (await pipeline?.sourceIn(plan)) ?? {};
  const listener = await source?.listener();
  if (!listener?.browse)
    throw new Fault("usage", "cannot_browse", "Its source has no nodes to list.", "Name a pipeline with read_opcua.");
  return listener
    .browse(options, from, node, signal)
    .catch((error: unknown) => Promise.reject(redactFault(Fault.from(error), plan.hidden)));
}
