import { createInterface } from "node:readline";
import { codeOf, Fault } from "../../../protocol/fault.js";
import type { Cli } from "../cli.js";

/** Strings, quoted names and comments, whole or still open, and the semicolons outside them. */
const tokens = /'[^']*'?|"[^"]*"?|--.*|\/\*[\s\S]*?(?:\*\/|$)|(\$[a-z_]*\$)[\s\S]*?(?:\1|$)|;/gi;

/** The statements that a semicolon has ended, then what is left. */
export function splitStatements(text: string): string[] {
  const ends = [...text.matchAll(tokens)].filter(([token]) => token === ";").map(({ index }) => index);
  return [...ends, text.length].map((end, at) => text.slice(at === 0 ? 0 : (ends[at - 1] ?? 0) + 1, end));
}

const isBlank = (text: string): boolean => text.replace(/--.*|\/\*[\s\S]*?\*\//g, "").trim() === "";

/** Runs statements as they are typed. From a pipe it stops at the first that fails. */
export async function prompt(cli: Cli, ask: (sql: string) => Promise<void>): Promise<void> {
  const terminal = Boolean(process.stdin.isTTY);
  const lines = createInterface({ input: process.stdin, output: terminal ? process.stderr : undefined, terminal });
  let typed = "";
  let running = false;

  const show = (): void => {
    lines.setPrompt(isBlank(typed) ? "hubward> " : "     ... ");
    if (terminal) lines.prompt();
  };

  async function run(sql: string): Promise<void> {
    if (isBlank(sql)) return;
    running = true;
    try {
      await ask(sql);
    } catch (error) {
      if (!terminal) throw error;
      if (codeOf(error) === "ECONNRESET") console.error("Cancelled.");
      else cli.fail(Fault.from(error));
    } finally {
      running = false;
      // An open prompt must not keep a daemon from starting.
      if (terminal) await cli.disconnect();
      if (terminal) process.exitCode = 0;
    }
  }

  lines.on("SIGINT", () => {
    if (running) return void cli.disconnect();
    typed = "";
    lines.write(null, { ctrl: true, name: "e" });
    lines.write(null, { ctrl: true, name: "u" });
    show();
  });
  if (terminal) console.error("End a query with a semicolon. `SHOW TABLES;` lists the tables. Ctrl-D leaves.");
  show();
  try {
    for await (const line of lines) {
      if (isBlank(typed) && /^\s*(exit|quit|\\q|\.quit);?\s*$/i.test(line)) return;
      const statements = splitStatements(`${typed}${line}\n`);
      typed = statements.pop() ?? "";
      for (const statement of statements) if (!process.exitCode) await run(statement);
      show();
    }
    if (!process.exitCode) await run(typed);
  } finally {
    lines.close();
  }
}
