import type { FC } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { decodeJoinCode } from "../../../protocol/join-code.js";
import { Card, Notice } from "../../../src/platform/web/parts.js";
import { type Enrolled, spokesRoute } from "../../fleet/registry/module.js";
import { Form, Layout } from "../layout.js";
import { type ConsoleApp, link, type Page, spokeLink } from "../visit.js";

/** One `key=value` a line. */
export function parseLabels(text = ""): Record<string, string> {
  const lines = text.split("\n").flatMap((line) => line.trim() || []);
  return Object.fromEntries(
    lines.map((line) => {
      const [, key, value] = /^(.+?)\s*=\s*(.+)$/.exec(line) ?? [];
      if (key && value) return [key, value];
      throw new Fault("usage", "bad_label", `${line} is not a label.`, "Write one `key=value` a line.");
    }),
  );
}

export const NameAndLabels: FC<{ name?: string; labels?: string }> = ({ name, labels }) => (
  <>
    <label>
      Name <small>For people. Optional.</small>
      <input name="name" value={name} />
    </label>
    <label>
      Labels <small>One key=value a line. Deploys, alerts and the search go by them.</small>
      <textarea name="labels" rows={3} spellcheck={false} placeholder="fleet=north">
        {labels}
      </textarea>
    </label>
  </>
);

export function joinPage(
  c: Page,
  title: string,
  lead: string,
  { spoke_id, join = "" }: Enrolled,
): Response | Promise<Response> {
  const { url } = decodeJoinCode(join);
  return c.html(
    <Layout c={c} title={title} section="Fleet" narrow>
      <h1>{title}</h1>
      <Card>
        <div class="pad stack" data-shown-once={spokeLink(spoke_id)}>
          <p>{lead}</p>
          <pre id="join" class="command">
            hubward init spoke --join {join}
          </pre>
          <div class="row">
            <button type="button" class="primary" data-copy="join" aria-live="polite" autofocus>
              Copy the command
            </button>
            <a class="button" href={spokeLink(spoke_id)}>
              Go to {spoke_id}
            </a>
          </div>
        </div>
        <footer>It holds the spoke's secret, and is shown only now. The device will look for this hub at {url}.</footer>
      </Card>
      {/^https?:\/\/(127\.|localhost|\[::1\])/.test(url) && (
        <Notice
          tone="warn"
          message="That address works only on the hub's own machine."
          remedy="For other devices, run `hubward config set url https://…` on the hub, restart it, and rotate this spoke's secret for a new command. Drives work either way."
        />
      )}
    </Layout>,
  );
}

function addPage(c: Page, given: Record<string, string> = {}, fault?: Fault): Response | Promise<Response> {
  return c.html(
    <Layout c={c} title="Add a spoke" section="Fleet" narrow>
      <h1>Add a spoke</h1>
      {fault && <Notice tone="bad" message={fault.message} remedy={fault.remedy} urgent />}
      <Form c={c} action={link("/add")} class="card pad stack">
        <label>
          ID <small>Permanent. It is the _spoke column of every row that the device sends.</small>
          <input
            name="id"
            value={given.id}
            placeholder="ship-1"
            autocapitalize="off"
            spellcheck={false}
            required
            autofocus
          />
        </label>
        <NameAndLabels name={given.name} labels={given.labels} />
        <label>
          Hub's address <small>Where the device will find this hub. Empty takes the hub's own setting.</small>
          <input type="url" name="url" value={given.url} placeholder="https://hub.example:8470" />
        </label>
        <div class="row">
          <button type="submit" class="primary">
            Add spoke
          </button>
          <a href={link()}>Cancel</a>
        </div>
      </Form>
      <small>
        To add many at once: <code>hubward spokes add --from fleet.csv</code>
      </small>
    </Layout>,
    fault?.status,
  );
}

export function addEnrolPages(app: ConsoleApp): void {
  app.get("/add", (c) => {
    c.var.client.require("POST", spokesRoute);
    return addPage(c);
  });

  app.post("/add", async (c) => {
    const { form, client } = c.var;
    try {
      const [spoke_id, name, url] = [form.id, form.name, form.url].map((text) => text?.trim() || undefined);
      const labels = parseLabels(form.labels);
      const spoke = await client.call<Enrolled>("POST", spokesRoute, { spoke_id, name, url, labels });
      return joinPage(
        c,
        `${spoke.spoke_id} is registered`,
        "Run this on the device, and then start its daemon.",
        spoke,
      );
    } catch (error) {
      return addPage(c, form, Fault.from(error));
    }
  });
}
