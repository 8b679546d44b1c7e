import { sqlError } from "../wire/errors.js";
import { is, nameOf, type Word, wordsOf } from "./words.js";

/** Anything that is not about the session. The guard refuses it if it is no query. */
export interface Select {
  kind: "select";
  sql: string;
  /** Where it starts in the text that the client sent. */
  start: number;
  /** The highest number of a parameter. */
  parameters: number;
}

export type Statement =
  | Select
  | { kind: "begin" | "commit" | "rollback" | "rollback to" | "discard all" }
  /** Has nothing to act on, since no query changes anything. */
  | { kind: "nothing"; tag: string }
  | { kind: "set"; name: string; values?: string[]; isLocal: boolean; tag: string }
  | { kind: "set_config"; name: Word; value: Word; isLocal: boolean; parameters: number }
  | { kind: "show"; name: string }
  | { kind: "declare"; name: string; select: Select; isHeld: boolean; isBinary: boolean }
  | { kind: "fetch" | "move"; name: string; count: number }
  /** Without a name, all of them. */
  | { kind: "close" | "deallocate" | "reset all"; name?: string };

export const mostSqlLength = 256 * 1024;
const mostParameters = 65_535;

const unsupported = (what: string): Error => sqlError("0A000", `${what} is not supported.`);
const malformed = (what: string): Error => sqlError("42601", `This ${what} statement is not valid.`);

function selectOf(text: string, words: Word[]): Select {
  const start = words[0]?.start ?? text.length;
  const parameters = words.reduce((most, { kind, value }) => (kind === "parameter" ? Math.max(most, +value) : most), 0);
  if (parameters > mostParameters) throw sqlError("54000", `A statement has at most ${mostParameters} parameters.`);
  return { kind: "select", sql: text.slice(start, words.at(-1)?.end), start, parameters };
}

const phrases: Record<string, string | undefined> = {
  "time zone": "timezone",
  "transaction isolation level": "transaction_isolation",
  "session authorization": "session_authorization",
  names: "client_encoding",
  schema: "search_path",
};

/** A variable's name, and the words after it. */
function variableIn(words: Word[]): [name: string, rest: Word[]] {
  for (const length of [3, 2, 1]) {
    const phrase = words
      .slice(0, length)
      .map(({ value }) => value)
      .join(" ");
    if (Object.hasOwn(phrases, phrase)) return [phrases[phrase] as string, words.slice(length)];
  }
  const length = is(words[1], ".") ? 3 : 1;
  const name = words.slice(0, length).map(({ value }) => value.toLowerCase());
  return [name.join(""), words.slice(length)];
}

function setOf(all: Word[]): Statement {
  const words = is(all[0], "local", "session") && !is(all[1], "authorization") ? all.slice(1) : all;
  if (is(words[0], "transaction", "characteristics", "constraints")) return { kind: "nothing", tag: "SET" };
  const [name, rest] = variableIn(words);
  const given = is(rest[0], "to", "=") ? rest.slice(1) : rest;
  if (!nameOf(words[0]) || given.length === 0 || given.some(({ kind }) => kind === "parameter")) throw malformed("SET");
  const values = [""];
  for (const word of given) {
    if (is(word, ",")) values.push("");
    else values[values.length - 1] += word.value;
  }
  const isDefault = given.length === 1 && is(given[0], "default");
  return { kind: "set", name, values: isDefault ? undefined : values, isLocal: is(all[0], "local"), tag: "SET" };
}

/** `SELECT set_config('name', $1, false)` is how a driver gives SET a parameter. */
function setConfigOf(all: Word[], { parameters }: Select): Statement | undefined {
  const words = is(all[0], "pg_catalog") ? all.slice(2) : all;
  const [call, , name, , value, , local] = words;
  const isText = (word?: Word): word is Word => word?.kind === "string" || word?.kind === "parameter";
  if (words.length !== 8 || !is(call, "set_config") || !isText(name) || !isText(value) || !is(local, "true", "false"))
    return;
  return { kind: "set_config", name, value, isLocal: is(local, "true"), parameters };
}

function declareOf(text: string, words: Word[]): Statement {
  const [name, at] = [nameOf(words[0]), words.findIndex((word) => is(word, "for"))];
  if (name === undefined || at < 2) throw malformed("DECLARE");
  const has = (option: string): boolean => words.slice(1, at).some((word) => is(word, option));
  return {
    kind: "declare",
    name,
    select: selectOf(text, words.slice(at + 1)),
    isHeld: has("with"),
    isBinary: has("binary"),
  };
}

function fetchOf(kind: "fetch" | "move", words: Word[]): Statement {
  const name = nameOf(words.at(-1));
  if (name === undefined) throw malformed(kind.toUpperCase());
  const [amount, ...more] = words.slice(0, -1).filter((word) => !is(word, "forward", "next", "from", "in"));
  const count = !amount ? 1 : is(amount, "all") ? Infinity : Number(amount.value);
  if (more.length > 0 || !(count >= 1)) throw unsupported("Moving a cursor in any way but forward");
  return { kind, name, count };
}

function statementOf(text: string, words: Word[]): Statement {
  const [first, ...rest] = words;
  const last = rest.at(-1);
  switch (first?.kind === "plain" && first.value) {
    case "begin":
    case "start":
      return { kind: "begin" };
    case "commit":
    case "end":
      return { kind: "commit" };
    case "rollback":
    case "abort":
      return { kind: rest.some((word) => is(word, "to")) ? "rollback to" : "rollback" };
    case "savepoint":
      return { kind: "nothing", tag: "SAVEPOINT" };
    case "release":
      return { kind: "nothing", tag: "RELEASE" };
    case "unlisten":
      return { kind: "nothing", tag: "UNLISTEN" };
    case "discard":
      return is(last, "all") ? { kind: "discard all" } : { kind: "nothing", tag: "DISCARD" };
    case "set":
      return setOf(rest);
    case "reset":
      return is(last, "all")
        ? { kind: "reset all" }
        : { kind: "set", name: variableIn(rest)[0], isLocal: false, tag: "RESET" };
    case "show": {
      const [name, more] = variableIn(rest);
      const isOfTables = ["tables", "databases"].includes(name) || (name.includes(".") && !name.startsWith("hubward."));
      return isOfTables || more.length > 0 ? selectOf(text, words) : { kind: "show", name };
    }
    case "declare":
      return declareOf(text, rest);
    case "fetch":
      return fetchOf("fetch", rest);
    case "move":
      return fetchOf("move", rest);
    case "close":
      return { kind: "close", name: is(last, "all") ? undefined : (last?.value ?? "") };
    case "deallocate":
      return { kind: "deallocate", name: is(last, "all") ? undefined : (last?.value ?? "") };
    case "select": {
      const select = selectOf(text, words);
      return setConfigOf(rest, select) ?? select;
    }
    default:
      return selectOf(text, words);
  }
}

export function statementsIn(text: string): Statement[] {
  if (text.length > mostSqlLength) throw sqlError("54000", "A query is at most 256 KiB long.");
  const groups: Word[][] = [[]];
  for (const word of wordsOf(text)) {
    if (is(word, ";")) groups.push([]);
    else groups.at(-1)?.push(word);
  }
  return groups.filter((words) => words.length > 0).map((words) => statementOf(text, words));
}
