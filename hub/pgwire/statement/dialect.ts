// What PostgreSQL's clients write that DuckDB would refuse, or would read with fewer digits.
import { is, type Word } from "./words.js";

/** A column has one scale in DuckDB. Its own choice for a bare `numeric` is 3. */
const anyDecimal = "DECIMAL(38,12)";

const types = new Map(
  Object.entries({ float: "DOUBLE", numeric: anyDecimal, decimal: anyDecimal, name: "VARCHAR", jsonb: "JSON" }),
);

export interface Translation {
  sql: string;
  /** Where a place in `sql` is in what the client wrote. */
  origin(index: number): number;
}

function wantsList(words: Word[], at: number): boolean {
  if (is(words[at - 2], "any", "all") && is(words[at - 1], "(") && is(words[at + 1], ")")) return true;
  return is(words[at + 1], "::") && is(words[at + 3], "[");
}

/** The parameters whose place calls for an array. */
export const listParameters = (words: Word[]): Set<number> =>
  new Set(words.flatMap(({ kind, value }, at) => (kind === "parameter" && wantsList(words, at) ? Number(value) : [])));

export function translate(sql: string, words: Word[], parameter: (number: number) => string): Translation {
  /** For each open bracket, whether it is a CAST's. */
  const brackets: boolean[] = [];

  function replacement(word: Word, at: number): [text: string, words: number] | undefined {
    const [before, after] = [words[at - 1], words[at + 1]];
    if (is(word, "(")) brackets.push(is(before, "cast", "try_cast"));
    if (is(word, ")")) brackets.pop();
    if (word.kind === "parameter") return [parameter(Number(word.value)), 1];
    if (word.kind === "string" && /^\\x[\da-f]*$/i.test(word.value) && is(after, "::") && is(words[at + 2], "bytea"))
      return [`unhex('${word.value.slice(2)}')`, 1];
    const isType = is(before, "::") || (is(before, "as") && brackets.at(-1));
    const type = word.kind === "plain" && isType && !is(after, "(") && types.get(word.value);
    if (type) return [type, 1];
    return is(word, "pg_catalog") && is(after, ".") && (isType || is(words[at + 3], "(")) ? ["", 2] : undefined;
  }

  const edits: { from: number; to: number; start: number; end: number }[] = [];
  let [text, copied] = ["", 0];
  for (const [at, word] of words.entries()) {
    const found = replacement(word, at);
    if (!found) continue;
    text += sql.slice(copied, word.start);
    copied = (words[at + found[1] - 1] as Word).end;
    edits.push({ from: text.length, to: text.length + found[0].length, start: word.start, end: copied });
    text += found[0];
  }
  return {
    sql: text + sql.slice(copied),
    origin(index) {
      const edit = edits.findLast(({ from }) => from <= index);
      return !edit ? index : index < edit.to ? edit.start : edit.end + index - edit.to;
    },
  };
}
