import YAML from "yaml";
import { Fault } from "../../../protocol/fault.js";
import type { FormatOptions } from "../../table/formats/format.js";
import type { TypingOptions } from "../../table/typing.js";

/** The options of `read_files` that a sample bears on. */
export type Options = FormatOptions & TypingOptions & { glob?: string; format?: string; encoding?: string };

/** One way to read a sample that has several. */
export interface Reading {
  value: string;
  meaning: string;
}

/** What `new` asks on a terminal. */
export interface Question {
  option: string;
  text: string;
  readings: Reading[];
}

export const flagOf = (option: string): string => `--${option.replaceAll("_", "-")}`;

export function question(code: string, option: keyof Options, text: string, readings: Reading[]): Fault {
  const quoted = (value: string): string => `'${value.replaceAll("'", "'\\''")}'`;
  const ways = readings.map(({ value, meaning }) => `${flagOf(option)} ${quoted(value)} for ${meaning}`);
  const asked: Question = { option, text, readings };
  return new Fault("bad_data", code, text, `Add ${ways.join(", or ")}.`, { details: { question: asked } });
}

/** A sample's text stays on its comment's line. */
const oneLine = (text: string): string => text.replace(/[\p{Cc}\u2028\u2029]+/gu, " ");

function scalar(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(scalar).join(", ")}]`;
  if (typeof value !== "string") return String(value);
  // In a pipeline file `${` starts a reference.
  const text = value.replaceAll("${", () => "$${");
  if (/^[\w/][\w/*. -]*$/.test(text)) return YAML.stringify(text, { lineWidth: 0 }).trim();
  return /^[ -~]*\\[ -~]*$/.test(text) ? `'${text.replaceAll("'", "''")}'` : JSON.stringify(text);
}

const order: (keyof Options)[] = [
  ...([
    "glob",
    "members",
    "sheet",
    "format",
    "encoding",
    "delimiter",
    "comment",
    "skip",
    "header",
    "header_rows",
  ] as const),
  ...(["short_rows", "long_rows", "records", "record_start", "pattern", "time", "time_format", "timezone"] as const),
  ...(["decimal", "null_values", "bad_cells", "units", "columns"] as const),
];

/** The options of a draft, each with its reason. What the user gave is never changed. */
export class Choices {
  readonly options: Options;
  readonly #comments = new Map<string, string[]>();

  constructor(readonly given: Options) {
    this.options = { ...given };
    for (const key of Object.keys(given)) this.note(key as keyof Options, `From ${flagOf(key)}.`);
  }

  set<Key extends keyof Options>(key: Key, value: Options[Key], why: string): void {
    if (this.given[key] !== undefined) return;
    this.options[key] = value;
    this.#comments.set(key, [why]);
  }

  /** A comment where the option stands, or would. */
  note(key: keyof Options, text: string): void {
    this.#comments.set(key, [...(this.#comments.get(key) ?? []), text]);
  }

  toYaml(): string[] {
    const keys = new Set([...order, ...(Object.keys(this.options) as (keyof Options)[])]);
    return [...keys].flatMap((key) => {
      const comments = (this.#comments.get(key) ?? []).map((text) => `# ${oneLine(text)}`);
      const value = this.options[key];
      if (value === undefined) return comments;
      if (key === "time" && Array.isArray(value) && value.length === 1)
        return [...comments, `time: ${scalar(value[0])}`];
      if (typeof value !== "object" || Array.isArray(value)) return [...comments, `${key}: ${scalar(value)}`];
      return [
        ...comments,
        `${key}:`,
        ...Object.entries(value).map(([name, one]) => `  ${scalar(name)}: ${scalar(one)}`),
      ];
    });
  }
}

/** A few of some names, for a comment. */
export const some = (names: string[], most = 5): string =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
