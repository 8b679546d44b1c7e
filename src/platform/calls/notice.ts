import { plural, printable } from "../text/format.js";

/** A call as people read it. Any of its text may have come from a spoke. */
export interface Notice {
  title: string;
  lines: string[];
}

const unseen = "\u200b";
/** The marks that begin a mention, a link, a tag, a card's function or a mail header's encoded word. */
const liveMarks = /@(?=\S)|<(?=\S)|:(?=\/\/)|\](?=\()|\{(?=\{)|=(?=\?)|www(?=\.)|mailto(?=:)/gi;
/** They break a line, or turn the text after them around. */
const steering = /[\u2028-\u202e\u2066-\u2069]/g;

/** One line of at most `longest` characters, which looks as it did and which no reader's program acts on. */
export function inert(text: string, longest: number): string {
  const line = printable(text.slice(0, longest + 1).replace(/\r?\n|\t/g, " "))
    .replace(steering, " ")
    .replace(liveMarks, `$&${unseen}`);
  return line.length > longest ? `${line.slice(0, longest - 1).replace(/[\ud800-\udbff]$/, "")}…` : line;
}

export interface Room {
  line: number;
  total: number;
  /** What a line takes of the total. */
  cost?(line: string): number;
}

/** The notice made inert, with as many of its lines as there is room for. */
export function fitted(
  { title, lines }: Notice,
  { line: longest, total, cost = (line) => line.length + 1 }: Room,
): Notice {
  const kept: string[] = [];
  let used = 0;
  for (const line of lines) {
    const safe = inert(line, longest) || " ";
    used += cost(safe);
    if (used > total) break;
    kept.push(safe);
  }
  if (kept.length < lines.length) kept.push(`… and ${plural(lines.length - kept.length, "more line")}`);
  return { title: inert(title, 200), lines: kept };
}
