import { Fault } from "../../../protocol/fault.js";
import { cString, frame } from "../../../src/sql/results/postgres/frames.js";

/** An error that only this protocol has. */
export const sqlError = (sqlstate: string, message: string, remedy = ""): Fault =>
  new Fault("usage", "bad_sql", message, remedy, { details: { sqlstate } });

export const violation = (problem: string): Fault =>
  sqlError("08P01", `This is not PostgreSQL's protocol: ${problem}.`);

const byCode: Record<string, string | undefined> = {
  unknown_table: "42P01",
  incomplete: "55000",
  no_such_label: "22023",
  cancelled: "57014",
  query_timeout: "57014",
  item_timeout: "57014",
  reader_stalled: "57014",
  out_of_memory: "53200",
  disk_full: "53100",
  unreadable_file: "XX001",
  stopping: "57P01",
  missing_driver: "0A000",
};

const byKind: Record<string, string | undefined> = {
  unauthenticated: "28P01",
  forbidden: "42501",
  too_large: "54000",
  busy: "53000",
  unavailable: "58000",
  usage: "42000",
};

const byMessage: [RegExp, string][] = [
  [/^Parser Error/, "42601"],
  [/^Binder Error: (Referenced column|.* does not have a column)/, "42703"],
  [/^Binder Error: Ambiguous/, "42702"],
  [/^Binder Error: .*GROUP BY/, "42803"],
  [/^Binder Error: No function matches|^Catalog Error: .*Function/, "42883"],
  [/^Catalog Error: Type/, "42704"],
  [/^Conversion Error/, "22P02"],
  [/^Out of Range Error/, "22003"],
  [/^Invalid Input Error: Division by zero/i, "22012"],
  [/^Invalid Input Error/, "22023"],
  [/^The parameter \$/, "42P02"],
];

function sqlstateOf({ code, kind, message, details }: Fault): string {
  if (typeof details.sqlstate === "string") return details.sqlstate;
  const ofMessage = code === "bad_sql" ? byMessage.find(([pattern]) => pattern.test(message))?.[1] : undefined;
  return ofMessage ?? byCode[code] ?? byKind[kind] ?? "XX000";
}

function report(type: string, fields: Record<string, unknown>): Buffer {
  const parts = Object.entries(fields).flatMap(([key, value]) => (value ? cString(`${key}${value}`) : []));
  return frame(type, ...parts, Buffer.of(0));
}

export function errorResponse(fault: Fault, severity: "ERROR" | "FATAL"): Buffer {
  const { message, remedy, details } = fault;
  const words = { M: message, H: remedy, P: details.position, R: details.routine };
  return report("E", { S: severity, V: severity, C: sqlstateOf(fault), ...words });
}

export const noticeResponse = (message: string, severity: "NOTICE" | "WARNING"): Buffer =>
  report("N", { S: severity, V: severity, C: "01000", M: message });

/** The same error, with its position moved from one text to another. Both count from 0. */
export function moved(error: unknown, move: (index: number) => number): Fault {
  const fault = Fault.from(error);
  const { position } = fault.details;
  if (typeof position === "number") fault.details.position = move(position - 1) + 1;
  return fault;
}
