// The command line inside the test's own process, which saves most of a second a call. What only a process has, such as
// signals, another user, `serve` or commands side by side, needs `hubward` from processes.ts.
import { Readable } from "node:stream";
import { format } from "node:util";
import { expect, vi } from "vitest";
import { Mutex } from "../../src/platform/system/mutex.js";
import { runCommand } from "../../src/program.js";
import { cleanEnvironment, type Ran, type RunOptions } from "./processes.js";

/** A process has one environment and one output. */
const oneAtATime = new Mutex();

function setEnvironment(env: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (env[name] === undefined) delete process.env[name];
  for (const [name, value] of Object.entries(env)) if (value !== undefined) process.env[name] = value;
}

function capture(stream: NodeJS.WriteStream, method: "log" | "error"): { text(): string; mockRestore(): void } {
  const chunks: Buffer[] = [];
  const keep = (chunk: string | Uint8Array): boolean => chunks.push(Buffer.from(chunk)) > 0;
  const spies = [
    vi.spyOn(stream, "write").mockImplementation(keep),
    vi.spyOn(console, method).mockImplementation((...values) => keep(`${format(...values)}\n`)),
  ];
  return {
    text: () => Buffer.concat(chunks).toString(),
    mockRestore() {
      for (const spy of spies) spy.mockRestore();
    },
  };
}

export function command(dir: string, args: string[], { env, input = "" }: RunOptions = {}): Promise<Ran> {
  return oneAtATime.run(async () => {
    const before = { ...process.env };
    setEnvironment({ ...cleanEnvironment(), HUBWARD_DIR: dir, ...env });
    const stdin = vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from([input]) as typeof process.stdin);
    const [stdout, stderr] = [capture(process.stdout, "log"), capture(process.stderr, "error")];
    try {
      await runCommand(args);
      return { code: Number(process.exitCode ?? 0), stdout: stdout.text(), stderr: stderr.text() };
    } finally {
      for (const spy of [stdin, stdout, stderr]) spy.mockRestore();
      process.exitCode = undefined;
      setEnvironment(before);
    }
  });
}

/** Runs it with `--json`, and throws unless it succeeds. */
export async function commandJson<T = Record<string, string>>(
  dir: string,
  args: string[],
  options?: RunOptions,
): Promise<T> {
  const { code, stdout, stderr } = await command(dir, [...args, "--json"], options);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}
