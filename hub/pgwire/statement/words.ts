import { fold } from "../../../src/sql/quote.js";

export interface Word {
  kind: "plain" | "quoted" | "string" | "parameter" | "number" | "symbol";
  /** A plain word is folded, and quotes are taken off. */
  value: string;
  start: number;
  end: number;
}

/** A quote that is never closed runs to the end, and the SQL engine reports it. */
const patterns: [kind: Word["kind"] | "space", RegExp][] = [
  ["space", /[ \t\n\r\f\v]+|--[^\n\r]*/y],
  ["string", /[eE]'[^'\\]*(?:(?:''|\\[\s\S]?)[^'\\]*)*'?|'[^']*(?:''[^']*)*'?/y],
  ["quoted", /"[^"]*(?:""[^"]*)*"?/y],
  ["plain", /[A-Za-z_\u0080-\uffff][\w$\u0080-\uffff]*/y],
  ["parameter", /\$\d+/y],
  ["string", /(\$(?:[A-Za-z_]\w*)?\$)[\s\S]*?(?:\1|$)/y],
  ["number", /\d+(?:\.\d*)?(?:[eE][-+]?\d+)?/y],
  ["symbol", /::|[\s\S]/y],
];

/** Comments nest. */
function commentEnd(sql: string, start: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  for (let depth = 0, mark = marks.exec(sql); mark; mark = marks.exec(sql)) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return marks.lastIndex;
  }
  return -1;
}

function meaningOf(kind: Word["kind"], text: string): string {
  if (kind === "plain") return fold(text);
  if (kind === "quoted") return text.slice(1, -1).replaceAll('""', '"');
  if (kind === "parameter") return String(Number(text.slice(1)));
  if (kind !== "string") return text;
  if (text[0] === "'") return text.slice(1, -1).replaceAll("''", "'");
  if (text[0] !== "$") return text.slice(2, -1).replace(/['\\](['\\])/g, "$1");
  const tagLength = text.indexOf("$", 1) + 1;
  return text.slice(tagLength, -tagLength);
}

/** Cuts SQL into words. This only tells what a statement is for: what may run is decided on its parsed tree. */
export function wordsOf(sql: string): Word[] {
  const words: Word[] = [];
  for (let start = 0; start < sql.length; ) {
    if (sql.startsWith("/*", start)) {
      const end = commentEnd(sql, start);
      if (end < 0) return [...words, { kind: "symbol", value: "/*", start, end: sql.length }];
      start = end;
      continue;
    }
    for (const [kind, pattern] of patterns) {
      pattern.lastIndex = start;
      if (!pattern.test(sql)) continue;
      const end = pattern.lastIndex;
      if (kind !== "space") words.push({ kind, value: meaningOf(kind, sql.slice(start, end)), start, end });
      start = end;
      break;
    }
  }
  return words;
}

/** Whether a word is one of these keywords or symbols, and not a string or a quoted name that is spelled the same. */
export const is = (word: Word | undefined, ...values: string[]): boolean =>
  (word?.kind === "plain" || word?.kind === "symbol") && values.includes(word.value);

export const nameOf = (word: Word | undefined): string | undefined =>
  word?.kind === "plain" || word?.kind === "quoted" ? word.value : undefined;
