import fs from "node:fs";
import type { IncomingMessage } from "node:http";
import path from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { type Command, InvalidArgumentError } from "commander";
import { codeOf, Fault } from "../../protocol/fault.js";
import { loadRole, upstreamFolder } from "../node/roles.js";
import { progressType } from "../platform/http/progress.js";
import type { Role } from "../platform/module.js";
import { type RoleName, roleOf, settingsFile } from "../platform/settings/file.js";
import { printable } from "../platform/text/format.js";
import { Connection } from "./connection.js";
import { becomeOwner, defaultDirectory, explainRefusal, type Purpose } from "./directory.js";
import { ProgressBar } from "./progress-bar.js";

/** What a command's action works with: the node's directory, its API and the terminal. */
export class Cli {
  #connection?: Connection;
  #dir?: string;

  constructor(
    private readonly givenDir: string | undefined,
    readonly json: boolean,
    /** Picks the default directory. An action that knows better changes it before using `dir`. */
    public purpose: Purpose = {},
  ) {}

  /** Found on first use, since some commands need no node. */
  get dir(): string {
    this.#dir ??= path.resolve(this.givenDir || defaultDirectory(this.purpose));
    return this.#dir;
  }

  /** With the node's plugins loaded, since its settings may name their formats. */
  async role(): Promise<Role> {
    const name = roleOf(this.dir);
    const { pluginsNamedIn, usePlugins } = await import("../pipeline/plugins/plugins.js");
    try {
      const plugins = pluginsNamedIn(this.dir, process.env);
      // A plugin is the node's own code, and must not run as root.
      if (plugins.length > 0) becomeOwner(this.dir);
      await usePlugins(this.dir, plugins);
    } catch {
      // Opening the node reports it. `config set` must still be able to put it right.
    }
    return loadRole(name);
  }

  async connect(mode: "daemon" | "command" = "command", giveUp?: AbortSignal): Promise<Connection> {
    if (!this.#connection) {
      roleOf(this.dir);
      becomeOwner(this.dir);
      this.#connection = await Connection.open(this.dir, () => this.role(), mode, giveUp);
    }
    return this.#connection;
  }

  /** Lets go of the node. The next call takes it up again. */
  async disconnect(): Promise<void> {
    await this.#connection?.close();
    this.#connection = undefined;
  }

  /** Calls the node's API and returns the response as a stream. An error response is thrown. */
  async stream(
    method: string,
    route: string,
    body?: unknown,
    headers?: Record<string, string>,
  ): Promise<IncomingMessage> {
    const response = await (await this.connect()).request(method, route, body, headers);
    if ((response.statusCode ?? 500) < 400) return response;
    const { faultBody } = await import("../../protocol/fault-body.js");
    throw Fault.fromJSON(faultBody.parse(await json(response)));
  }

  async call<T = unknown>(method: string, route: string, body?: unknown): Promise<T> {
    return (await json(await this.stream(method, route, body))) as T;
  }

  /** Posts to a route that answers `withProgress`, drawing a bar meanwhile. */
  async task<T>(route: string, body?: unknown): Promise<T> {
    const response = await this.stream("POST", route, body, { accept: progressType });
    const bar = new ProgressBar();
    try {
      for await (const line of createInterface({ input: response })) {
        const { progress, result, fault } = JSON.parse(line);
        if (fault) throw Fault.fromJSON(fault);
        if (result) return result;
        bar.show(progress);
      }
    } finally {
      bar.clear();
    }
    throw daemonGone();
  }

  /** Prints `value` with `--json`, and `text` otherwise. */
  print(value: unknown, text: string): void {
    console.log(this.json ? JSON.stringify(value) : text);
  }

  /** Reports the error that ended the command. */
  abort(error: unknown): void {
    const fault = codeOf(error) === "ECONNRESET" ? daemonGone() : explainRefusal(Fault.from(error), this.#dir);
    if (this.json) console.log(JSON.stringify(fault));
    this.fail(fault);
  }

  /** Reports a failure on standard error and sets the exit code, after a result has been printed. */
  fail(fault: Fault): void {
    const message = fault.message.split("\n").map(printable).join("\n");
    console.error(`error: ${message} (${fault.code})\n${printable(fault.remedy)}`);
    process.exitCode = fault.exitCode;
  }
}

function daemonGone(): Fault {
  const message = "The process that holds the node stopped before it answered.";
  return new Fault("unavailable", "daemon_gone", message, "Run the command again.");
}

/** The headings in `--help` that say which role a command is for. */
export const roleHeadings: Record<RoleName, string> = { hub: "On a hub:", spoke: "On a spoke:" };

function purposeOf(command: Command): Purpose {
  let top = command;
  while (top.parent?.parent) top = top.parent;
  const isInit = top.name() === "init";
  const roles = Object.keys(roleHeadings) as RoleName[];
  const role = roles.find((one) => (isInit ? command.name() === one : top.helpGroup() === roleHeadings[one]));
  return { role, creates: isInit || top.name() === "restore" };
}

type Action<Args extends unknown[]> = (cli: Cli, ...args: Args) => Promise<void>;

/** Wraps a commander action: gives it a `Cli`, reports its error, and lets go of the node. */
export function action<Args extends unknown[]>(run: Action<Args>): (this: Command, ...args: Args) => Promise<void> {
  return async function (...args) {
    const options = this.optsWithGlobals<{ dir?: string; json?: boolean }>();
    const cli = new Cli(options.dir, options.json ?? false, purposeOf(this));
    try {
      await run(cli, ...args);
    } catch (error) {
      cli.abort(error);
    } finally {
      await cli.disconnect();
    }
  };
}

/** An action that only one role has. */
export function actionOn<Args extends unknown[]>(role: RoleName, run: Action<Args>): ReturnType<typeof action<Args>> {
  return action(async (cli, ...args: Args) => {
    const actual = roleOf(cli.dir);
    // A relay answers a spoke's routes as well as its own.
    if (actual === role || fs.existsSync(settingsFile(upstreamFolder(cli.dir)))) return run(cli, ...args);
    const message = `This command is for a ${role}, and ${cli.dir} is a ${actual}.`;
    throw new Fault("usage", "wrong_role", message, `Name the ${role}'s directory with --dir.`);
  });
}

/** Commander parser for a flag that repeats, such as `--label K=V`. */
export function collectPairs(text: string, pairs: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf("=");
  if (at < 1) throw new Fault("usage", "bad_usage", `${text} is not KEY=VALUE.`, "Write it like region=north.");
  const [key, value] = [text.slice(0, at), text.slice(at + 1)];
  if (Object.hasOwn(pairs, key) && pairs[key] !== value) {
    const message = `${key} is given twice, as ${pairs[key]} and as ${value}.`;
    throw new Fault("usage", "bad_usage", message, "Give it one value, or run the command once for each.");
  }
  return { ...pairs, [key]: value };
}

/** Commander parser for a whole number. */
export function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be 1 or more.");
}
