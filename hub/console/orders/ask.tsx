// Asking spokes for their logs, doctor or status, and reading what they answered.
import { z } from "zod";
import { Fault, parseOr } from "../../../protocol/fault.js";
import { artifactPath } from "../../../protocol/names.js";
import { askSubject } from "../../../protocol/orders.js";
import { badRequest } from "../../../src/platform/http/api.js";
import { formatBytes } from "../../../src/platform/text/format.js";
import { Card, Empty } from "../../../src/platform/web/parts.js";
import type { Given } from "../../fleet/orders/give.js";
import { ordersRoute } from "../../fleet/orders/routes.js";
import { addAction } from "../action.js";
import { Layout } from "../layout.js";
import { done } from "../outcome.js";
import { type ConsoleApp, type Page, queryOf } from "../visit.js";
import { operationsLink } from "../watch/frame.js";
import { aimFields, aimForm, aimOf } from "./aim.js";
import { namesOf } from "./states.js";
import { orderLink, rolloutsFor } from "./versions.js";

export const askRoute = `${ordersRoute}/ask`;

const askForm = aimForm.extend({ for: askSubject.default("logs") });
const whose = z.object({ name: z.string().min(1), spoke: z.string().min(1) });
const subjects = { logs: "Recent logs", doctor: "What doctor says", status: "Status" };
/** An answer is far smaller, but its spoke may name any artifact of its own. */
const mostShownBytes = 2_000_000;

/** Unset if it has not arrived. */
async function textOf(c: Page, spoke: string, artifact: string): Promise<string | undefined> {
  const route = `/api/v1/artifacts/${[spoke, ...artifact.split("/")].map(encodeURIComponent).join("/")}`;
  const response = await c.var.client.fetch("GET", route).catch((error: unknown) => {
    if (Fault.from(error).kind !== "not_found") throw error;
  });
  if (!response?.body) return undefined;
  let bytes = Buffer.alloc(0);
  for await (const piece of response.body) {
    bytes = Buffer.concat([bytes, piece]);
    if (bytes.length > mostShownBytes) return `${bytes}\n(Cut after ${formatBytes(bytes.length)}.)`;
  }
  return bytes.toString();
}

export function addAskPages(app: ConsoleApp): void {
  addAction(app, "/order/ask", {
    needs: ["POST", askRoute],
    section: "Operations",
    asks: Object.keys(askForm.shape),
    back: () => operationsLink("orders"),
    async plan(c, fields) {
      const form = parseOr(askForm, fields, badRequest);
      return {
        title: "Ask spokes",
        effects: [
          "Each answers at its next contact or drive, if its `deploy.allow` has `logs`.",
          "The answer is an artifact, and counts against the link's budget.",
        ],
        button: "Ask",
        more: (
          <>
            <fieldset class="choosing">
              <legend>For</legend>
              {Object.entries(subjects).map(([value, label]) => (
                <label class="choice">
                  <input type="radio" name="for" value={value} checked={form.for === value} />
                  {label}
                </label>
              ))}
            </fieldset>
            {await aimFields(c, form)}
          </>
        ),
      };
    },
    async run(c, fields) {
      const form = parseOr(askForm, fields, badRequest);
      const { name, spokes } = await c.var.client.call<Given>("POST", askRoute, { for: form.for, ...aimOf(form) });
      return done(c, orderLink(name), `Asked ${namesOf(spokes)}. The answers will show here.`);
    },
  });

  app.get("/order/answer", async (c) => {
    const { name, spoke } = queryOf(c, whose);
    const artifact = (await rolloutsFor(c, name)).find((one) => one.spoke === spoke)?.result?.artifact;
    // The spoke chose this text, and it goes into an address.
    const isPath = typeof artifact === "string" && artifactPath.safeParse(artifact).success;
    const text = isPath ? await textOf(c, spoke, artifact) : undefined;
    const title = `${spoke}'s answer to ${name}`;
    return c.html(
      <Layout c={c} title={title} section="Operations">
        <div class="row">
          <h1>{title}</h1>
          <a class="push" href={orderLink(name)}>
            All answers
          </a>
        </div>
        <Card title={isPath && <code>{artifact}</code>}>
          {text === undefined ? (
            <Empty
              title={isPath ? "The answer is still on its way" : "It has not answered the last asking"}
              hint="It comes with the spoke's next contact or drive."
            />
          ) : (
            <div class="pad">
              <pre class="excerpt" tabindex={0}>
                {text}
              </pre>
            </div>
          )}
        </Card>
      </Layout>,
    );
  });
}
