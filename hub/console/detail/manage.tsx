import type { Child } from "hono/jsx";
import { Card } from "../../../src/platform/web/parts.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import type { Enrolled } from "../../fleet/registry/module.js";
import { spokesRoute } from "../../fleet/registry/module.js";
import { Form } from "../layout.js";
import { joinPage, NameAndLabels, parseLabels } from "../pages/enrol.js";
import type { ConsoleApp, Page } from "../visit.js";
import { spokeLink } from "../visit.js";
import { labelsOf } from "./facts.js";
import type { Tab } from "./frame.js";
import { spokeRoute } from "./frame.js";

export const manageTab: Tab = async (c, spoke) => {
  const { spoke_id: id, enabled } = spoke;
  const action = (title: string, about: string, verb: string, button: string, confirm?: string): Child => (
    <Form c={c} action={spokeLink(id, verb)} class="row action pad" confirm={confirm}>
      <div>
        <strong>{title}</strong>
        <small>{about}</small>
      </div>
      <button type="submit" class={confirm ? "danger" : undefined}>
        {button}
      </button>
    </Form>
  );
  return (
    <div class="halves">
      <Form c={c} action={spokeLink(id, "describe")} class="card pad stack">
        <NameAndLabels name={spoke.name} labels={labelsOf(spoke).join("\n")} />
        <div>
          <button type="submit" class="primary">
            Save
          </button>
        </div>
      </Form>
      <Card>
        {!spoke.via &&
          action(
            "Rotate its secret",
            "The new one reaches the device by link or drive. The old one works until then.",
            "rotate",
            "Rotate",
          )}
        {!spoke.via &&
          action(
            "Replace the device",
            "For a dead card. The history stays, and what never arrived is listed as lost.",
            "replace",
            "Replace",
            `Refuse the present device of ${id} for good?`,
          )}
        {enabled
          ? action(
              "Disable",
              "Its deliveries are refused at once. It keeps its data meanwhile.",
              "disable",
              "Disable",
              `Refuse deliveries from ${id}?`,
            )
          : action("Enable", "Its deliveries are taken again.", "enable", "Enable")}
        {spoke.key_fingerprint && (
          <footer>
            Its key: <code>{spoke.key_fingerprint}</code>
          </footer>
        )}
      </Card>
    </div>
  );
};

/** What the forms on a spoke's page do. */
export function addSpokeActions(app: ConsoleApp): void {
  const registered = (id: string): string => `${spokesRoute}/${encodeURIComponent(id)}`;
  /** `work` returns a page, or the address to go on to. */
  const on = (verb: string, work: (c: Page, id: string) => Promise<string | Response>): void => {
    app.post(`/spokes/:id/${verb}`, async (c) => {
      const result = await work(c, c.req.param("id") ?? "");
      return typeof result === "string" ? c.redirect(result, 303) : result;
    });
  };

  for (const verb of ["enable", "disable"]) {
    on(verb, (c, id) => c.var.client.call("POST", `${registered(id)}/${verb}`).then(() => spokeLink(id, "manage")));
  }
  on("acknowledge", (c, id) => c.var.client.call("POST", `${spokeRoute(id)}/acknowledge`).then(() => spokeLink(id)));
  on("rotate", async (c, id) => {
    const lead = "A device that has delivered before takes it up by itself. Otherwise, run this there.";
    return joinPage(c, `${id} has a new secret`, lead, await c.var.client.call("POST", `${registered(id)}/rotate`));
  });
  on("replace", async (c, id) => {
    const enrolled = await c.var.client.call<Enrolled>("POST", `${registered(id)}/replace`);
    return joinPage(c, `${id} waits for its new device`, "Run this on the new device.", enrolled);
  });
  on("describe", async ({ var: { client, form } }, id) => {
    const before = await client.get<SpokeHealth>(spokeRoute(id));
    const cleared = Object.fromEntries(Object.keys(before.labels).map((key) => [key, ""]));
    await client.call("PATCH", registered(id), {
      name: form.name?.trim() || id,
      labels: { ...cleared, ...parseLabels(form.labels) },
    });
    return spokeLink(id, "manage");
  });
  on("settle", async ({ var: { client, form } }, id) => {
    await client.call("POST", "/api/v1/conflicts/resolve", { artifact: `${id}/${form.path}`, keep: form.keep });
    return spokeLink(id, "conflicts");
  });
  on("fetch", async ({ var: { client, form } }, id) => {
    await client.call("POST", "/api/v1/fetch", { artifact: `${id}/${form.path}` });
    return spokeLink(id, "gaps", { asked: 1 });
  });
}
