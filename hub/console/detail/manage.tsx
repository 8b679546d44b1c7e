import type { Child } from "hono/jsx";
import type { Fault } from "../../../protocol/fault.js";
import { Card, Notice } from "../../../src/platform/web/parts.js";
import type { SpokeHealth } from "../../fleet/health/survey.js";
import { ActionButton } from "../action.js";
import { Form, Hidden } from "../layout.js";
import { NameAndLabels, parseLabels } from "../pages/enrol.js";
import { type Page, spokeLink } from "../visit.js";
import { registeredRoute } from "./credentials.js";
import { labelsOf } from "./facts.js";

/** With `fault`, the form shows what was sent. */
export async function manageTab(c: Page, spoke: SpokeHealth, fault?: Fault): Promise<Child> {
  const { spoke_id: id, enabled, via } = spoke;
  const typed = fault
    ? c.var.form
    : { name: spoke.name, labels: labelsOf(spoke).join("\n"), shown: Object.keys(spoke.labels).join() };
  const row = (title: string, about: string, control: Child): Child => (
    <div class="row action pad">
      <div>
        <strong>{title}</strong>
        <small>{about}</small>
      </div>
      {control}
    </div>
  );
  const button = (verb: string, label: string): Child => (
    <ActionButton to={spokeLink(id, verb)} danger={verb !== "rotate"}>
      {label}…
    </ActionButton>
  );
  return (
    <div class="halves">
      <Form c={c} action={spokeLink(id, "manage")} class="card pad stack">
        {fault && <Notice tone="bad" message={fault.message} remedy={fault.remedy} urgent />}
        <Hidden fields={{ shown: typed.shown }} />
        <NameAndLabels name={typed.name} labels={typed.labels} />
        <div>
          <button type="submit" class="primary">
            Save
          </button>
        </div>
      </Form>
      <Card>
        {!via && [
          row("Rotate its secret", "As a routine, or for a new join command.", button("rotate", "Rotate")),
          row("Revoke its secret", "For a secret that has leaked.", button("revoke", "Revoke")),
          row("Replace the device", "For a dead card, or a stolen device.", button("replace", "Replace")),
        ]}
        {enabled
          ? row("Disable", "To refuse its deliveries for a while.", button("disable", "Disable"))
          : row(
              "Enable",
              "Its deliveries are taken again.",
              <Form c={c} action={spokeLink(id, "enable")}>
                <button type="submit">Enable</button>
              </Form>,
            )}
        {!via && row("Remove", "For a spoke that is no longer needed.", button("remove", "Remove"))}
        {(spoke.key_fingerprint || spoke.url) && (
          <footer>
            {spoke.key_fingerprint && (
              <p>
                Its key: <code>{spoke.key_fingerprint}</code>
              </p>
            )}
            {spoke.url && <p>Its join commands point at {spoke.url}</p>}
          </footer>
        )}
      </Card>
    </div>
  );
}

/** Only a label that the form showed is taken away, so one that somebody else has added meanwhile stays. */
export async function saveDescription({ var: { client, form } }: Page, id: string): Promise<void> {
  const cleared = Object.fromEntries((form.shown?.match(/[^,]+/g) ?? []).map((key) => [key, ""]));
  const labels = { ...cleared, ...parseLabels(form.labels) };
  await client.call("PATCH", registeredRoute(id), { name: form.name?.trim() || id, labels });
}
