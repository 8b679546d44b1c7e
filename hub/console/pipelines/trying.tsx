// What the editor's script asks for: the mistakes and graph of a text, and its preview.
import type { FC } from "hono/jsx";
import { z } from "zod";
import { sameMac } from "../../../protocol/crypto.js";
import { Fault, parseJsonOr } from "../../../protocol/fault.js";
import { badRequest } from "../../../src/platform/http/api.js";
import { readBody } from "../../../src/platform/http/body.js";
import { formatCount, plural } from "../../../src/platform/text/format.js";
import { Notice } from "../../../src/platform/web/parts.js";
import { checkRoute, previewRoute } from "../data/pipeline-routes.js";
import { Graph } from "../detail/graph.js";
import { forgedRequest } from "../sign-in.js";
import type { ConsoleApp, Page } from "../visit.js";
import type { Checked } from "./checked.js";
import { draftForm, paramsOf } from "./draft.js";
import type { Examined } from "./examine.js";
import type { Previewed } from "./preview.js";
import { mostPreviewBytes, mostSampleBytes, takesSample } from "./samples.js";

const asked = draftForm.extend({ samples: z.unknown().optional() });

/** A sample is larger than a form may be, so the script sends JSON, which is read only for one who may. */
async function pass<T>(c: Page, route: string): Promise<T> {
  if (!sameMac(c.req.header("hubward-csrf") ?? "", c.var.csrf)) throw forgedRequest();
  c.var.client.require("POST", route);
  const { samples, ...draft } = parseJsonOr(asked, (await readBody(c, mostPreviewBytes)).toString(), badRequest);
  const { params, spoke_params: own } = await paramsOf(draft);
  const values = { ...params, ...(own[draft.spoke.trim()] ?? Object.values(own)[0]) };
  return c.var.client.call("POST", route, { name: draft.name || undefined, text: draft.text, params: values, samples });
}

const StepRows: FC<{ step: Previewed["steps"][number]; isOpen: boolean }> = ({ step, isOpen }) =>
  "skipped" in step ? (
    <div class="step muted">
      <strong>{step.id}</strong> Not run. {step.skipped}
    </div>
  ) : (
    <details class="step" open={isOpen || step.rejected > 0}>
      <summary>
        <strong>{step.id}</strong> {plural(step.rows_out, "row")}
        {step.rows_out > step.rows.length && (
          <span class="muted">, of which the first {step.rows.length} are here</span>
        )}
        {step.rejected > 0 && <span class="toned warn">, {formatCount(step.rejected)} rejected</span>}
      </summary>
      {step.reasons.map((reason) => (
        <p class="toned warn">{reason}</p>
      ))}
      {step.rows.length > 0 && (
        <div class="scroll" tabindex={0}>
          <table>
            <thead>
              <tr>
                {step.columns.map(({ name, type }) => (
                  <th scope="col">
                    {name} <small>{type}</small>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {step.rows.map((row) => (
                <tr>
                  {row.map((cell) => (
                    <td>{cell ?? <span class="muted">null</span>}</td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
    </details>
  );

export function addTrying(app: ConsoleApp): void {
  app.put("/deploy/check", async (c) => {
    const { problems, steps } = await pass<Examined>(c, checkRoute);
    const boxes = steps.map(({ id, kind, from, line, problems }) => ({
      ...{ id, from, line, tone: problems > 0 ? ("bad" as const) : undefined },
      note: problems > 0 ? plural(problems, "mistake") : id === kind ? `line ${line}` : `${kind}, line ${line}`,
    }));
    const graph = steps.length > 0 ? await (<Graph boxes={boxes} flow="down" />).toString() : undefined;
    const sources = steps.filter(takesSample).map(({ id }) => id);
    return c.json({ problems, graph, sources, mostSampleBytes } satisfies Checked);
  });

  app.put("/deploy/preview", async (c) => {
    try {
      const { steps, notes } = await pass<Previewed>(c, previewRoute);
      const last = steps.findLast((step) => !("skipped" in step));
      return c.html(
        <>
          {notes.length > 0 && <Notice tone="warn" message="While it ran" remedy={notes.join("\n")} />}
          {steps.map((step) => (
            <StepRows step={step} isOpen={step === last} />
          ))}
        </>,
      );
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      const remedy = error.code === "bad_pipeline" ? "Correct the text, and preview again." : error.remedy;
      return c.html(<Notice tone="bad" message={error.message} remedy={remedy} urgent />);
    }
  });
}
