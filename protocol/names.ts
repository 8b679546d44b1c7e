import { z } from "zod";

const controlCharacter = /\p{Cc}/u;
const loneSurrogate = /\p{Cs}/u;

function isPlain(text: string, maxBytes: number): boolean {
  const bytes = Buffer.byteLength(text);
  return bytes > 0 && bytes <= maxBytes && !controlCharacter.test(text) && !loneSurrogate.test(text);
}

export const plainText = (maxBytes: number): z.ZodString =>
  z.string().refine((text) => isPlain(text, maxBytes), `must be 1 to ${maxBytes} bytes with no control characters`);

export const sha256Hex = z.string().regex(/^[0-9a-f]{64}$/, "must be 64 lowercase hex digits");

/** A spoke's ID is a folder name on the hub. */
export const spokeId = plainText(128).refine(
  (id) => !/[/\\:\s]|^\.|\.\./.test(id),
  "must not start with a dot or hold a slash, backslash, colon, space or two dots in a row",
);

export const hubId = plainText(128).refine((id) => !/[/\\]/.test(id), "must not hold a slash or backslash");

/** Why `path` cannot name an artifact, if it cannot. */
export function pathProblem(path: string): string | undefined {
  if (!isPlain(path, 1024)) return "must be 1 to 1024 bytes with no control characters";
  for (const segment of path.split("/")) {
    if (segment === "") return "must be relative, with no empty segment";
    if (segment.startsWith(".")) return "must have no segment that starts with a dot";
    if (Buffer.byteLength(segment) > 255) return "must have no segment over 255 bytes";
  }
  return undefined;
}

/** Arc's wire takes fewer paths than ours. */
export function arcPathProblem(path: string): string | undefined {
  if (path.includes("..") || path.includes("\\")) return "must not hold two dots in a row or a backslash";
  return pathProblem(path) ?? (path.endsWith(".parquet") ? undefined : "must end in .parquet");
}

const pathSchema = (problemOf: (path: string) => string | undefined): z.ZodString =>
  z.string().refine((path) => !problemOf(path), { error: (issue) => problemOf(String(issue.input)) });

export const artifactPath = pathSchema(pathProblem);
export const arcPath = pathSchema(arcPathProblem);

/** `database.table` for Parquet under `<database>/<table>/`; any other artifact belongs to no table. */
export function tableOf(path: string): string | null {
  const [database, table, file] = path.split("/", 3);
  return file !== undefined && /\.parquet$/i.test(path) ? `${database}.${table}` : null;
}

/** Most urgent first. */
export const priorities = ["urgent", "high", "normal", "low"] as const;
export const priority = z.enum(priorities);
export type Priority = z.infer<typeof priority>;

/** What operating systems leave in folders and on drives by themselves. */
export function isClutter(name: string): boolean {
  return /^(\.|(thumbs\.db|desktop\.ini|system volume information|\$recycle\.bin|lost\+found)$)/i.test(name);
}
