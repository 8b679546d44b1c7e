import path from "node:path";
import { createInterface } from "node:readline/promises";
import { Fault } from "../../../protocol/fault.js";
import type { Question } from "../../pipeline/draft/choices.js";
import type { Draft } from "../../pipeline/draft/draft.js";
import { plural, printable, table } from "../../platform/text/format.js";
import type { Cli } from "../cli.js";

type Made = Draft & { name: string; file: string };

/** Commander's `timeFormat` is the option `time_format`. */
function optionsOf(flags: Record<string, unknown>): Record<string, unknown> {
  const options = Object.fromEntries(
    Object.entries(flags).map(([key, value]) => [key.replace(/[A-Z]/g, "_$&").toLowerCase(), value]),
  );
  if (typeof options.glob === "string") options.glob = path.resolve(options.glob);
  if (/^(\\t|tab)$/.test(String(options.delimiter))) options.delimiter = "\t";
  return options;
}

async function ask({ text, readings }: Question): Promise<string | undefined> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<undefined>((resolve) => terminal.once("close", () => resolve(undefined)));
  try {
    console.error(
      [text, ...readings.map(({ value, meaning }, at) => `  ${at + 1}. ${meaning} (${value})`)]
        .map(printable)
        .join("\n"),
    );
    for (;;) {
      const answer = await Promise.race([
        terminal.question(`Which is right, 1 to ${readings.length}? `).catch(() => undefined),
        closed,
      ]);
      const reading = readings[Number(answer) - 1];
      if (answer === undefined || reading) return reading?.value;
    }
  } finally {
    terminal.close();
  }
}

function describe({ name, file, text, sample, files, file_count }: Made): string {
  const { columns, rows, rows_out, rejected, reasons, notes, from, to, whole } = sample;
  const brief = (cell: string | null): string =>
    cell === null ? "NULL" : cell.length > 40 ? `${cell.slice(0, 39)}…` : cell;
  const types = columns.map(({ type, unit }) => `(${unit ? `${type}, ${unit}` : type})`);
  const span = from ? `, from ${from} to ${to}` : ", with no time";
  const more = file_count > 5 ? [`  and ${file_count - 5} more`] : [];
  const safe = (lines: string[]): string => lines.map(printable).join("\n");
  return [
    safe([`Wrote ${file}:`, "", ...text.trimEnd().split("\n")]),
    `The first rows, as they will be stored:\n${table(
      columns.map((column) => column.name),
      [types, ...rows.map((row) => row.map(brief))],
    )}`,
    safe([
      `${whole ? "The sample" : "The start of the sample"} has ${plural(rows_out, "row")}${span}.`,
      ...(rejected > 0 ? [`${rejected} more would be quarantined:`, ...reasons.map((reason) => `  ${reason}`)] : []),
      ...notes.map((note) => `Note: ${note}`),
      `The glob matches ${plural(file_count, "file")}:`,
      ...files.slice(0, 5).map((one) => `  ${one}`),
      ...more,
    ]),
    `Try it with \`hubward preview ${name}\`, then \`hubward run ${name}\`.`,
  ].join("\n\n");
}

export async function draft(cli: Cli, file: string, { name, ...flags }: Record<string, unknown>): Promise<void> {
  const options = optionsOf(flags);
  for (;;) {
    try {
      const body = { file: path.resolve(file), name, ...(Object.keys(options).length > 0 && { options }) };
      const made = await cli.call<Made>("POST", "/api/v1/pipelines/draft", body);
      return cli.print(made, describe(made));
    } catch (error) {
      const question = Fault.from(error).details.question as Question | undefined;
      if (!question || question.option in options || cli.json || !process.stdin.isTTY || !process.stderr.isTTY)
        throw error;
      // A person may take long, and the node must not wait for that.
      await cli.disconnect();
      options[question.option] = await ask(question);
      if (options[question.option] === undefined) throw error;
    }
  }
}
