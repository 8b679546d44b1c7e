import { codeOf, Fault, messageOf } from "../../protocol/fault.js";

export function badSql(message: string, details: { position?: number } = {}): Fault {
  return new Fault(
    "usage",
    "bad_sql",
    message,
    "Correct the query. `DESCRIBE database.table` lists a table's columns.",
    { details },
  );
}

export function notAllowed(what: string): Fault {
  const remedy = "Send one SELECT over this node's tables. `SHOW TABLES` lists them.";
  return new Fault("forbidden", "sql_not_allowed", `${what} is not allowed in a query.`, remedy);
}

export function outOfMemory(): Fault {
  const remedy = "Ask for less at once, or raise query.memory or query.spill.";
  return new Fault("too_large", "out_of_memory", "The query needs more memory than it may use.", remedy);
}

/** Gives an error from DuckDB a code and a remedy. */
export function faultOf(error: unknown): Fault {
  if (error instanceof Fault || codeOf(error)) return Fault.from(error);
  const text = messageOf(error);
  if (/Out of Memory Error/.test(text)) return outOfMemory();
  if (/No space left on device/.test(text)) return Fault.from(Object.assign(new Error(text), { code: "ENOSPC" }));
  // The quoted line may be from a view, which the caller did not write.
  const message = text.replace(/^Failed to [a-z ]+: /, "").replace(/\s+(LINE \d+|Stack Trace):.*$/s, "");
  // A damaged page gives errors of many kinds, and they seldom name the file.
  const isOwn = /^(Binder|Catalog|Conversion|Parser|Out of Range|Parameter [\w ]+|Mismatch Type) Error/.test(message);
  const isRead = /^Invalid Input/.test(message) ? /parquet|file|page|compress|encoding/i.test(message) : !isOwn;
  return new Fault("usage", "bad_sql", message, badSql("").remedy, { details: isRead ? { while_reading: true } : {} });
}

/** Gives an error in `sql` a `position`, counted from 1, if DuckDB's excerpt points at just one place. */
export function placed(error: unknown, sql: string): unknown {
  const [, lead = "", number, excerpt = "", indent = ""] =
    /\n(LINE (\d+): (?:\.\.\.)?)(.*?)(?:\.\.\.)?\n( *)\^+\s*$/.exec(messageOf(error)) ?? [];
  const lines = sql.split("\n");
  const line = lines[Number(number) - 1] ?? "";
  const at = line.indexOf(excerpt);
  // The caret stands under a letter only where all before it are one column wide.
  const before = excerpt.slice(0, indent.length - lead.length);
  if (!excerpt || at < 0 || at !== line.lastIndexOf(excerpt) || /[^\t -\u02ff\u0370-\u0482\u048a-\u052f]/.test(before))
    return error;
  const fault = faultOf(error);
  fault.details.position =
    lines.slice(0, Number(number) - 1).reduce((sum, { length }) => sum + length + 1, 1) + at + before.length;
  return fault;
}
