import { formatBytes, plural } from "../../../src/platform/text/format.js";
import type { BundleResult } from "./import-drive.js";

const mostConflicts = 20;

function headline(result: BundleResult, name: string, discreet: boolean): string {
  const { committed, already_present, partial, conflicts, fault } = result;
  const counts = [
    `${plural(committed, "new artifact")} (${formatBytes(result.bytes_written)})`,
    already_present > 0 && `${already_present} that the hub had`,
    partial > 0 && `part of ${plural(partial, "file")} that ${partial === 1 ? "spans" : "span"} drives`,
    conflicts.length > 0 && plural(conflicts.length, "conflict"),
  ];
  switch (result.outcome) {
    case "imported":
      return `Imported ${name}: ${counts.filter(Boolean).join(", ")}.`;
    case "already_imported":
      return `Already imported ${name}, at ${result.imported_at}. Nothing changed.`;
    case "forked":
      return `Not imported: ${name}. Its spoke was cloned or restored, and exports again once it has this ack.`;
    case "refused":
      return discreet ? `Refused ${name} (${fault?.code}). The hub's log says more.` : `Refused ${fault?.message}`;
  }
}

/** `onDrive` is for a report, which must tell nothing of a sealed bundle. */
export function bundleLines(result: BundleResult, onDrive = false): string[] {
  const discreet = onDrive && result.format === "sealed";
  const name = `bundle ${result.bundle_id ?? result.dir}${discreet || !result.spoke_id ? "" : ` of ${result.spoke_id}`}`;
  const conflicts = result.conflicts.slice(0, mostConflicts).map(({ path }) => `Conflict, both copies kept: ${path}`);
  const details = discreet
    ? []
    : [...conflicts, ...result.warnings, ...(onDrive && result.fault ? [result.fault.remedy] : [])];
  if (result.ack)
    details.push(
      `Wrote its ack${result.outcome === "already_imported" ? " again" : ""}${onDrive ? "" : ` to ${result.ack}`}.`,
    );
  return [headline(result, name, discreet), ...details.map((line) => `  ${line}`)];
}
