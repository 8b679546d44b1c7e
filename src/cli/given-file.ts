import fs from "node:fs";
import { Fault } from "../../protocol/fault.js";
import { formatBytes } from "../platform/text/format.js";

/** A file that the command line names. Read it before connecting, after which the command is another user. */
export function readGiven(file: string, mostBytes: number, remedy = "Check the path."): Buffer {
  const stat = fs.statSync(file, { throwIfNoEntry: false });
  if (!stat?.isFile()) throw new Fault("not_found", "no_file", `There is no file ${file}.`, remedy);
  if (stat.size <= mostBytes) return fs.readFileSync(file);
  throw new Fault("too_large", "too_large", `${file} is over ${formatBytes(mostBytes)}.`, remedy);
}
