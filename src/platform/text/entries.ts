import type { Entry } from "../../../protocol/ledger.js";
import { countOf } from "../../../protocol/ranges.js";
import { formatBytes, plural } from "./format.js";

/** A ledger entry in a few words. One of a kind that this version does not know gets none. */
export function describeEntry(entry: Entry): string {
  switch (entry.kind) {
    case "artifact":
      return `${entry.path} (${formatBytes(entry.size)}, ${entry.sha256.slice(0, 12)})`;
    case "run":
      return `${entry.run.pipeline} ${entry.run.status} (${entry.run.id})`;
    case "loss":
      return `${entry.path}: ${entry.reason}`;
    case "source_gap":
      return `${entry.source} lost rows: ${entry.reason}`;
    case "fork":
      return `from epoch ${entry.parent} (${entry.cause ?? "diverged"})`;
    case "checkpoint":
      return `${plural(countOf(entry.pruned), "entry", "entries")} pruned`;
    case "deploy":
      return `${entry.name} version ${entry.version} ${entry.outcome}${entry.error ? `: ${entry.error}` : ""}`;
    case "rerun":
      return `${entry.pipeline} (${entry.id}): ${plural(entry.adds.length, "artifact")} in place of ${entry.replaces.length}`;
    case "retired":
      return `${entry.pipeline} is no longer on the spoke`;
    default:
      return "";
  }
}
