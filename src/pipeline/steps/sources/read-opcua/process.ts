// The OPC UA library takes 60 MB and seconds to load, and prints as it likes. So it has a process, which all sessions share.
import { Fault } from "../../../../../protocol/fault.js";
import type { Args, Result } from "../../../../platform/children/channel.js";
import { Child, type ChildProgram, frugal, stopping } from "../../../../platform/children/child.js";
import type { Jobs } from "./client/jobs.js";

/** Each request to a server has a much shorter limit, so only a process that hangs meets this. */
const stuckMs = 300_000;

const program: ChildProgram = {
  path: "src/pipeline/steps/sources/read-opcua/client/main.js",
  ...frugal,
  died: (how) =>
    new Fault("unavailable", "source_down", `The OPC UA client's process ended (${how}).`, "It is started again."),
};

let child: Child<Jobs> | undefined;
let [holders, sessions] = [0, 0];

/** Keeps the process until what this returns is called. */
export function holdProcess(): () => void {
  holders++;
  return () => {
    if (--holders === 0) child?.kill(stopping());
  };
}

type OwnArgs<Name extends keyof Jobs> = Args<Jobs, Name> extends [number, ...infer Rest] ? Rest : never;
export type Ask = <Name extends keyof Jobs>(job: Name, ...args: OwnArgs<Name>) => Result<Jobs, Name>;

/** Has `work` use one session, and closes that when the work ends or `signal` aborts. */
export async function withSession<T>(signal: AbortSignal, work: (ask: Ask) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const release = holdProcess();
  if (!child || child.ended) child = new Child(program);
  const [own, id] = [child, ++sessions];
  const ask = (job: keyof Jobs, ...args: unknown[]): Promise<unknown> => {
    const guard = setTimeout(() => own.kill(program.died("it hung", "")), stuckMs);
    return own.call(job, ...([id, ...args] as never)).finally(() => clearTimeout(guard));
  };
  const done = new AbortController();
  const stopped = new Promise<never>((_, reject) =>
    signal.addEventListener("abort", () => reject(stopping()), { signal: done.signal }),
  );
  try {
    return await Promise.race([work(ask as Ask), stopped]);
  } finally {
    done.abort();
    await ask("close").catch(() => {});
    release();
  }
}
