// What a rollout will do, before it does it.
import type { FC } from "hono/jsx";
import { sha256 } from "../../../protocol/crypto.js";
import type { OrderFile } from "../../../protocol/orders.js";
import { plural } from "../../../src/platform/text/format.js";
import { Card, Notice, Table } from "../../../src/platform/web/parts.js";
import type { Given } from "../../fleet/orders/give.js";
import { None } from "../detail/facts.js";
import { Form, Hidden, Layout } from "../layout.js";
import { pairsOf } from "../orders/aim.js";
import { namesOf } from "../orders/states.js";
import { inForce, rolloutsFor, type Version } from "../orders/versions.js";
import { link, type Page } from "../visit.js";
import type { Draft } from "./draft.js";
import { inTextarea } from "./editor.js";
import { EditorScript } from "./frame.js";

export interface Review {
  draft: Draft;
  /** The dry run. */
  plan: Given;
  versions: Version[];
  files: OrderFile[];
  /** The plan has changed since it was last shown. */
  isStale?: boolean;
}

/** A rollout is made only if it is still the one that was shown. */
export const markOf = (plan: Given): string =>
  sha256(JSON.stringify([plan.version, plan.spokes.map(({ spoke, wave }) => [spoke, wave])]));

const Text: FC<{ title: string; text: string; original?: string }> = ({ title, text, original }) => (
  <Card title={title}>
    {text === original ? (
      <p class="pad muted">The text is the same.</p>
    ) : (
      <div class="shown">
        <textarea readonly data-shown data-original={original} aria-label={title} rows={12}>
          {inTextarea(text)}
        </textarea>
      </div>
    )}
  </Card>
);

/** Says so if the text did not begin as the latest version, whose changes it then undoes. */
function overtaken({ name, base, text }: Draft, versions: Version[]): string | undefined {
  const [latest] = versions;
  if (!latest || String(latest.version) === base) return undefined;
  if (!base) return `There is a ${name} already, and this takes its place.`;
  if (versions.find(({ version }) => String(version) === base)?.text === text) return undefined;
  return `This began as version ${base}. ${latest.created_by} has since given version ${latest.version}.`;
}

export async function reviewPage(c: Page, { draft, plan, versions, files, isStale }: Review): Promise<Response> {
  const { name, text, base } = draft;
  const chosen = new Set(plan.spokes.map(({ spoke }) => spoke));
  const all = await rolloutsFor(c, name);
  const rollouts = all.filter(({ spoke }) => chosen.has(spoke));
  const runs = new Map(rollouts.map(({ spoke, running }) => [spoke, running]));
  const isBack = versions.some((one, at) => at > 0 && String(one.version) === base && one.text === text);
  const spokes = plural(chosen.size, "spoke");
  const [title, action] = isBack
    ? [`Roll ${name} back to version ${base} on ${spokes}?`, "Roll back"]
    : [`Roll ${name} out to ${spokes}?`, "Roll out"];
  const waves = Math.max(...plan.spokes.map(({ wave = 1 }) => wave));
  const others = all.filter(({ spoke, wanted }) => !chosen.has(spoke) && wanted !== undefined);
  const effects = [
    `It becomes version ${plan.version}, and takes the place of what they have.`,
    `Each takes it at its next contact or drive${waves > 1 ? `, in ${waves} waves` : ""}.`,
    draft.aim !== "spoke" && `So does any spoke that ${draft.aim === "all" ? "joins" : "gets these labels"} later.`,
    files.length > 0 && `It carries ${files.map((file) => file.name).join(", ")}, as in version ${base}.`,
    isBack && "Rows that later versions wrote or skipped stay so, until a rerun reads them again.",
    others.length > 0 && `Nothing changes for ${namesOf(others)}.`,
  ];
  const warning = overtaken(draft, versions);
  const compared = [...inForce(rollouts)].flatMap(([version, count]) => {
    const original = versions.find((one) => one.version === version)?.text;
    return original
      ? { title: `Difference from version ${version}, in force on ${plural(count, "spoke")}`, original }
      : [];
  });
  return c.html(
    <Layout c={c} title={title} section="Pipelines">
      <h1>{title}</h1>
      {isStale && (
        <Notice
          tone="warn"
          message="Nothing was done: the spokes or versions changed meanwhile."
          remedy="This is what it would do now."
          urgent
        />
      )}
      {warning && <Notice tone="warn" message={warning} remedy="Look at the difference before you go on." />}
      <Form c={c} action={link("/deploy")} class="card pad row action">
        <Hidden fields={draft} />
        <div>
          {plan.changed ? effects.filter(Boolean).join(" ") : `Nothing has changed since version ${plan.version}.`}
        </div>
        <button type="submit" name="edits" value="yes">
          Back to the editor
        </button>
        {plan.changed && (
          <button type="submit" name="agreed" value={markOf(plan)} class="primary">
            {action}
          </button>
        )}
      </Form>
      <div class="halves">
        <Card title={spokes}>
          <div class="long" tabindex={0}>
            <Table class="list" head={["Spoke", "Has now", "Parameters"]}>
              {plan.spokes.map(({ spoke, params, wave, note }) => (
                <tr>
                  <th scope="row">
                    <strong>{spoke}</strong>
                    {wave && <small>wave {wave}</small>}
                  </th>
                  <td data-label="Has now">{runs.get(spoke) ? `version ${runs.get(spoke)}` : <None />}</td>
                  <td data-label="Parameters" class="wrap">
                    {pairsOf(params).join(" ") || <None />}
                    {note && <div class="toned warn">{note}</div>}
                  </td>
                </tr>
              ))}
            </Table>
          </div>
        </Card>
        <div class="stack">
          {compared.map((one) => (
            <Text text={text} {...one} />
          ))}
          {compared.length === 0 && <Text title="Its text" text={text} />}
        </div>
      </div>
      <EditorScript />
    </Layout>,
  );
}
