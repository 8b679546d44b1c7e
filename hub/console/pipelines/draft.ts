// The editor's form: what it holds, and the deploy that it asks for.
import { z } from "zod";
import type { OrderFile } from "../../../protocol/orders.js";
import { namedAmong, namedFiles } from "../../../src/pipeline/definition/named-files.js";
import { parseYaml } from "../../../src/platform/text/yaml.js";
import { parseFleetFile } from "../../fleet/registry/fleet-file.js";
import { aimForm, aimOf, lines, pairsOf, wordsOf } from "../orders/aim.js";
import type { Version } from "../orders/versions.js";
import { parseLabels } from "../pages/enrol.js";

const field = z.string().trim().default("");

export const draftForm = aimForm.extend({
  name: field,
  text: lines,
  /** The version that the text began as. Empty for a new pipeline. */
  base: field,
  waves: field,
  watch: field,
  params: lines,
  spoke_params: lines,
});
export type Draft = z.output<typeof draftForm>;

type Values = Record<string, string>;

export const starter = `steps:
  - read_files: /var/log/plant/*.csv
  - filter: value > 0
  - write: plant.readings
`;

const cell = (text: string): string => (/[",;\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function csvOf(own: Record<string, Values>): string {
  const names = [...new Set(Object.values(own).flatMap(Object.keys))];
  const rows = Object.entries(own).map(([spoke, values]) => [spoke, ...names.map((name) => values[name] ?? "")]);
  return names.length === 0 ? "" : [["id", ...names], ...rows].map((row) => row.map(cell).join(",")).join("\n");
}

/** The text and parameters of `base`, for the spokes of the `latest` version. */
export function draftOf(name: string, base?: Version, latest = base): Draft {
  const labels = pairsOf(latest?.labels ?? {}).join("\n");
  return draftForm.parse({
    name,
    text: base?.text ?? starter,
    base: base && String(base.version),
    aim: !latest || latest.spokes ? "spoke" : labels ? "labels" : "all",
    spoke: latest?.spokes?.join(" "),
    labels,
    params: pairsOf(base?.params.shared ?? {}).join("\n"),
    spoke_params: csvOf(base?.params.own ?? {}),
  });
}

export async function paramsOf(draft: Draft): Promise<{ params: Values; spoke_params: Record<string, Values> }> {
  const { params, spoke_params: csv } = draft;
  const rows = csv.trim() ? await parseFleetFile("Each spoke's values", Buffer.from(csv)) : [];
  const own = rows.map(({ spoke_id, name, labels }) => [spoke_id, { ...labels, ...(name && { name }) }]);
  return { params: parseLabels(params), spoke_params: Object.fromEntries(own) };
}

/** Of the files that went with `base`, those that the text still names, and what its scripts or parameters may. */
export function filesOf({ text }: Draft, base: Version | undefined): OrderFile[] {
  const [now, before] = [namedFiles(parseYaml(text)), namedFiles(parseYaml(base?.text ?? ""))];
  const isIn = (named: typeof now, file: OrderFile): boolean => named.some((one) => namedAmong(one, [file]).length > 0);
  const mayUseMore = now.some(({ isScript, scalar }) => isScript || String(scalar.value).includes("${"));
  return (base?.files ?? []).filter((file) => isIn(now, file) || (mayUseMore && !isIn(before, file)));
}

export async function requestOf(draft: Draft, files: OrderFile[]): Promise<object> {
  const { name, text, waves, watch } = draft;
  const steps = waves && { waves: wordsOf(waves.replace(/\s+%/g, "%")), watch: watch || undefined };
  return { name, text, files, ...aimOf(draft), ...steps, ...(await paramsOf(draft)) };
}
