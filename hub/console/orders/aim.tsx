// The part of a form that chooses spokes.
import type { FC, PropsWithChildren } from "hono/jsx";
import { z } from "zod";
import { Fault } from "../../../protocol/fault.js";
import { fleetRoute } from "../../fleet/health/module.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { parseLabels } from "../pages/enrol.js";
import type { Page } from "../visit.js";

const field = z.string().default("");
/** A browser sends each line break as CRLF. */
export const lines = field.transform((text) => text.replaceAll("\r\n", "\n"));

export const aimForm = z.object({
  aim: z.enum(["spoke", "labels", "all"]).default("spoke"),
  spoke: field,
  labels: lines,
});
export type AimForm = z.output<typeof aimForm>;

export const wordsOf = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);
export const pairsOf = (values: Record<string, string>): string[] =>
  Object.entries(values).map((pair) => pair.join("="));

/** An empty field is refused, since to the route it would mean every spoke. */
export function aimOf({ aim, spoke, labels }: AimForm): { labels: Record<string, string>; spokes?: string[] } {
  if (aim === "all") return { labels: {} };
  if (aim === "spoke" && wordsOf(spoke).length > 0) return { labels: {}, spokes: wordsOf(spoke) };
  if (aim === "labels" && labels.trim()) return { labels: parseLabels(labels) };
  const message = aim === "spoke" ? "No spoke is named." : "No label is given.";
  throw new Fault("usage", "bad_usage", message, "Choose spokes by ID or by label, or all of them.");
}

const Choice: FC<PropsWithChildren<{ form: AimForm; value: AimForm["aim"]; label: string }>> = (props) => (
  <>
    <label class="choice">
      <input type="radio" name="aim" value={props.value} checked={props.form.aim === props.value} />
      {props.label}
    </label>
    {props.children && <div class="of-choice">{props.children}</div>}
  </>
);

export async function aimFields(c: Page, form: AimForm): Promise<ReturnType<FC>> {
  const { spokes } = await c.var.client.get<{ spokes: SpokeHealth[] }>(fleetRoute);
  const ids = spokes.map(({ spoke_id }) => spoke_id).sort();
  return (
    <fieldset class="choosing">
      <legend>To</legend>
      <Choice form={form} value="spoke" label="Spokes by ID">
        <input
          name="spoke"
          value={form.spoke}
          list="spokes"
          aria-label="IDs"
          placeholder="One ID, or several"
          autocomplete="off"
        />
        <datalist id="spokes">
          {ids.map((id) => (
            <option value={id} />
          ))}
        </datalist>
      </Choice>
      <Choice form={form} value="labels" label="Spokes with these labels">
        <textarea name="labels" rows={2} aria-label="Labels" placeholder="fleet=north">
          {form.labels}
        </textarea>
      </Choice>
      <Choice form={form} value="all" label="All spokes" />
    </fieldset>
  );
}
