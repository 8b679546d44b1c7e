import type { z } from "zod";

const kinds = {
  usage: { status: 400, exit: 1 },
  not_found: { status: 404, exit: 1 },
  unauthenticated: { status: 401, exit: 5 },
  forbidden: { status: 403, exit: 5 },
  conflict: { status: 409, exit: 5 },
  too_large: { status: 413, exit: 5 },
  integrity: { status: 422, exit: 3 },
  bad_data: { status: 422, exit: 4 },
  busy: { status: 429, exit: 2 },
  internal: { status: 500, exit: 2 },
  unavailable: { status: 503, exit: 2 },
} as const;

/** Decides an error's HTTP status, its exit code and whether it is worth retrying. */
export type FaultKind = keyof typeof kinds;

export const faultKinds = Object.keys(kinds) as FaultKind[];

export type FaultBody = { kind: FaultKind; code: string; message: string; remedy: string; [more: string]: unknown };

interface FaultOptions extends ErrorOptions {
  /** More fields for the error's JSON form. `retry_after` (seconds) also becomes the HTTP header. */
  details?: Record<string, unknown>;
}

/** An error that a user can act on: a stable code, a message that names the cause, and a remedy. */
export class Fault extends Error {
  override readonly name = "Fault";
  readonly details: Record<string, unknown>;

  constructor(
    readonly kind: FaultKind,
    readonly code: string,
    message: string,
    readonly remedy: string,
    options: FaultOptions = {},
  ) {
    super(message, options);
    this.details = options.details ?? {};
  }

  get status(): (typeof kinds)[FaultKind]["status"] {
    return kinds[this.kind].status;
  }

  get exitCode(): number {
    return kinds[this.kind].exit;
  }

  get retryable(): boolean {
    return this.exitCode === 2;
  }

  /** `error` repeats the message under the name that Arc's clients read. */
  toJSON(): FaultBody {
    const { kind, code, message, remedy, retryable } = this;
    return { ...this.details, error: message, kind, code, message, remedy, retryable };
  }

  static fromJSON({ kind, code, message, remedy, error: _, retryable: __, ...details }: FaultBody): Fault {
    return new Fault(kind, code, message, remedy, { details });
  }

  /** Gives any thrown value a code and a remedy. */
  static from(cause: unknown): Fault {
    if (cause instanceof Fault) return cause;
    const message = messageOf(cause);
    switch (codeOf(cause)) {
      case "ENOSPC":
      case "EDQUOT":
      case "SQLITE_FULL":
        return new Fault("unavailable", "disk_full", message, "Free some disk space, then try again.", { cause });
      case "EACCES":
      case "EPERM":
      case "EROFS":
        return new Fault("usage", "no_permission", message, "Give this user access to that path.", { cause });
      default:
        return new Fault("internal", "internal", message, "Try again. If it repeats, report it with the log.", {
          cause,
        });
    }
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || (codeOf(error) ?? error.name) : String(error);
}

/** The `code` of a system, SQLite or Hubward error. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Parses outside data. `refuse` gets the first few problems as one line, each with its field. */
export function parseOr<T>(schema: z.ZodType<T>, value: unknown, refuse: (problem: string) => Fault): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues
    .slice(0, 5)
    .map((issue) => (issue.path.length > 0 ? `${issue.path.join(".")}: ${issue.message}` : issue.message));
  throw refuse(problems.join("; "));
}

export function parseJsonOr<T>(schema: z.ZodType<T>, text: string, refuse: (problem: string) => Fault): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // The parser's own message quotes the input, which may hold a secret.
    throw refuse("it is not JSON");
  }
  return parseOr(schema, value, refuse);
}
