import { spawn } from "node:child_process";
import { Fault, messageOf } from "../../../../../protocol/fault.js";
import { readText } from "../../../../table/formats/read.js";
import type { Step, StepContext } from "../../../step.js";
import { RecordFeed } from "../record-feed.js";
import type { CommandOptions } from "./definition.js";

/** The daemon's environment holds secrets, so a program sees only these and what its step gives it. */
const inherited = /^(PATH|HOME|LANG|LC_\w+|TZ|TMPDIR)$/;
const graceMs = 2000;

export function open(options: CommandOptions, context: StepContext): Step {
  const { system, run } = context;
  const feed = new RecordFeed(options, context);
  const [program = "", ...args] = options.run;
  const ended = new AbortController();
  return {
    push: (batch) => feed.replay(batch),
    save: () => feed.save(),
    close: async () => ended.abort(),
    async read() {
      const env = {
        ...Object.fromEntries(Object.entries(process.env).filter(([name]) => inherited.test(name))),
        ...options.env,
      };
      const child = spawn(program, args, { cwd: run.dir, env, stdio: ["ignore", "pipe", "pipe"] });
      ended.signal.addEventListener("abort", () => child.kill("SIGKILL"));
      // Node throws away the output of a program that ends before anyone listens, and the parser loads first.
      child.stdout.on("readable", () => {});
      let errors = "";
      child.stderr.on("data", (chunk: Buffer) => {
        errors = (errors + chunk.toString()).slice(-1000);
      });
      const exit = new Promise<number | string | Error>((resolve) =>
        child.on("error", resolve).on("exit", (code, signal) => resolve(code ?? signal ?? "")),
      );
      let stopped = false;
      const stopLater = async (ms: number): Promise<void> => {
        await system.clock.sleep(ms, ended.signal);
        stopped = child.kill("SIGTERM");
        await system.clock.sleep(graceMs, ended.signal);
        child.kill("SIGKILL");
      };
      if (options.stop_after !== undefined) void stopLater(options.stop_after);
      const spelling = {};
      // A program that was stopped may have been in the middle of a line.
      for await (const piece of readText(
        child.stdout,
        options.format,
        options,
        { offset: 0, line: 0 },
        () => !stopped,
      )) {
        const batch = feed.admit(piece, program, spelling);
        if (batch) await context.emit(batch);
      }
      const result = await exit;
      if (result instanceof Error) {
        const remedy = "Name a program that exists. There is no shell: write each argument as an item of the list.";
        throw new Fault("usage", "cannot_start", `${program} cannot be started: ${messageOf(result)}.`, remedy);
      }
      if (result !== 0 && !stopped) {
        throw new Fault(
          "unavailable",
          "command_failed",
          `${program} ended with ${result}. ${errors}`.trim(),
          "None of its output was stored. Run it by hand to see why.",
        );
      }
      if (errors.trim()) context.log("info", errors.trim());
      context.covered(`command ${program}`);
    },
  };
}
