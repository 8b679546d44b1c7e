import path from "node:path";
import { badFile } from "../../table/formats/format.js";
import { liveName } from "./list.js";

export const fileFormats = ["csv", "tsv", "ndjson", "json", "parquet", "lines"] as const;
export type FileFormat = (typeof fileFormats)[number];

const otherExtensions: Record<string, FileFormat> = { tab: "tsv", jsonl: "ndjson", pq: "parquet", log: "lines" };

export function formatOf(file: string): FileFormat {
  const extension = path.extname(liveName(file)).slice(1).toLowerCase();
  const format = fileFormats.find((name) => name === extension) ?? otherExtensions[extension];
  if (typeof format === "string") return format;
  throw badFile(
    "unknown_format",
    "Its extension names no format.",
    `Set \`format\` to ${fileFormats.join(", ")}, or narrow the glob.`,
  );
}
