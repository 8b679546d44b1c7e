// From the editor to the review to the rollout. Whatever fails on the way comes back to the editor, with the text.
import { z } from "zod";
import { Fault, parseOr } from "../../../protocol/fault.js";
import { badRequest } from "../../../src/platform/http/api.js";
import type { Given } from "../../fleet/orders/give.js";
import { deployRoute } from "../../fleet/orders/routes.js";
import { namesOf } from "../orders/states.js";
import { orderLink, versionsFor } from "../orders/versions.js";
import { done } from "../outcome.js";
import { type ConsoleApp, type Page, queryOf } from "../visit.js";
import { type Draft, draftForm, draftOf, filesOf, requestOf } from "./draft.js";
import { editorPage } from "./editor.js";
import { markOf, reviewPage } from "./review.js";

const choices = z.object({ name: z.string().max(200).optional(), version: z.coerce.number().int().optional() });

/** The version that the address names, or else the last with a text. */
async function draftFor(c: Page): Promise<Draft> {
  c.var.client.require("POST", deployRoute);
  const { name, version } = queryOf(c, choices);
  if (!name) return draftOf("");
  const versions = await versionsFor(c, name);
  const base = versions.find((one) => one.text !== null && one.version === (version ?? one.version));
  // A withdrawal from one spoke says nothing of where the next edit should go.
  if (base) return draftOf(name, base, version ? versions[0] : base);
  throw new Fault("not_found", "unknown_deploy", `${name} has no such version.`, "See the list of pipelines.");
}

function sayGiven(c: Page, { name, version, spokes }: Given): Response {
  const first = spokes.filter(({ wave = 1 }) => wave === 1);
  const later = first.length < spokes.length ? " The others follow in waves." : "";
  return done(c, orderLink(name, { given: version }), `Version ${version} is on its way to ${namesOf(first)}.${later}`);
}

async function rollOut(c: Page, draft: Draft, agreed?: string): Promise<Response> {
  const { client } = c.var;
  try {
    const versions = await versionsFor(c, draft.name);
    const files = filesOf(
      draft,
      versions.find(({ version }) => String(version) === draft.base),
    );
    const request = await requestOf(draft, files);
    const plan = await client.call<Given>("POST", deployRoute, { ...request, dry_run: true });
    // A second click finds that the first has done it.
    if (agreed && !plan.changed) return sayGiven(c, plan);
    if (agreed !== markOf(plan)) return await reviewPage(c, { draft, plan, versions, files, isStale: Boolean(agreed) });
    return sayGiven(c, await client.call<Given>("POST", deployRoute, request));
  } catch (error) {
    return editorPage(c, draft, Fault.from(error));
  }
}

export function addDeployPages(app: ConsoleApp): void {
  app.get("/deploy", async (c) => editorPage(c, await draftFor(c)));
  app.get("/deploy/back", async (c) => rollOut(c, await draftFor(c)));
  app.post("/deploy", (c) => {
    const { client, form } = c.var;
    client.require("POST", deployRoute);
    const draft = parseOr(draftForm, form, badRequest);
    return form.edits ? editorPage(c, draft) : rollOut(c, draft, form.agreed);
  });
}
