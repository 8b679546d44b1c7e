import { formatBytes, plural } from "../../src/platform/text/format.js";
import type { AckResult } from "./acks.js";
import type { ExportResult } from "./export.js";

const mostConflicts = 20;

/** `discreet` is for a report beside a sealed bundle, which must name no path. */
export function ackLines({ bundles, synced, conflicts, warnings }: AckResult, discreet = false): string[] {
  if (bundles.length === 0) return [];
  const named = discreet ? [] : conflicts.slice(0, mostConflicts);
  return [
    `Applied ${plural(bundles.length, "ack")}: ${plural(synced, "artifact")} newly synced.`,
    ...named.map(({ path }) => `Conflict: the hub holds ${path} with other content.`),
    ...(conflicts.length > 0
      ? [`Not acknowledged: ${plural(conflicts.length, "conflict")}. See \`hubward outbox\`.`]
      : []),
    ...(discreet ? [] : warnings),
  ];
}

export function exportLines(result: ExportResult, discreet = false): string[] {
  const { acks, cleared, files, bytes, left, skipped, warnings } = result;
  const cargo = files > 0 ? `${plural(files, "artifact")} (${formatBytes(bytes)})` : "the ledger's news";
  const verb = result.resumed ? "Continued an interrupted export, with" : "Exported";
  const lines = [
    ...ackLines(acks, discreet),
    ...acks.refused.map(({ message, remedy }) => `Refused ${discreet ? "an ack." : message} ${remedy}`),
    cleared.length > 0 && `Cleared ${plural(cleared.length, "spent bundle")} from the drive.`,
    result.exported
      ? `${verb} ${cargo} in ${result.format === "sealed" ? "sealed " : ""}bundle ${result.bundle_id}, and read it back.`
      : "Nothing new to export.",
    skipped > 0 && `Skipped ${skipped}; \`hubward outbox --state skipped\` says why.`,
    left.artifacts > 0
      ? `Left for another drive: ${plural(left.artifacts, "artifact")} (${formatBytes(left.bytes)}).`
      : result.exported && "Nothing is left.",
    ...(discreet ? [] : warnings),
  ];
  return lines.flatMap((line) => line || []);
}
