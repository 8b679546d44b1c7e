import type { FC } from "hono/jsx";
import { Fault } from "../../../protocol/fault.js";
import { decodeJoinCode } from "../../../protocol/join-code.js";
import { Notice } from "../../../src/platform/web/parts.js";
import { type Enrolled, spokesRoute } from "../../fleet/registry/module.js";
import { Form, Layout, ShownOnce } from "../layout.js";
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

export const HubAddress: FC<{ url?: string }> = ({ url }) => (
  <label>
    Hub's address <small>Where the device will find this hub. Empty takes the hub's own setting.</small>
    <input type="url" name="url" value={url} placeholder="https://hub.example:8470" />
  </label>
);

/** An Arc spoke takes no join code, so it is shown its `secret` instead. */
export async function joinPage(
  c: Page,
  title: string,
  lead: string,
  spoke: Enrolled,
  secret?: string,
): Promise<Response> {
  const { spoke_id, join = "" } = spoke;
  const { url } = decodeJoinCode(join);
  const onward = { label: `Go to ${spoke_id}`, href: spokeLink(spoke_id) };
  return c.html(
    <Layout c={c} title={title} section="Fleet" narrow>
      <h1>{title}</h1>
      {secret ? (
        <ShownOnce
          lead="The old one has stopped working. Put this one in Arc's settings."
          text={secret}
          what="secret"
          onward={onward}
        >
          It is shown only now.
        </ShownOnce>
      ) : (
        <ShownOnce lead={lead} text={`hubward init spoke --join ${join}`} what="command" onward={onward}>
          It holds the spoke's secret, and is shown only now. The device will look for this hub at {url}.
        </ShownOnce>
      )}
      {!secret && /^https?:\/\/(127\.|localhost|\[::1\])/.test(url) && (
        <Notice
          tone="warn"
          message="That address works only on the hub's own machine."
          remedy="For another device, rotate this spoke's secret under Manage, and give the address there. `hubward config set url https://…` sets it for all. Drives work either way."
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
        <HubAddress url={given.url} />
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
