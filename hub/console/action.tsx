// An action that cannot simply be undone says what it will do on a page of its own, and then what it did.
import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { Fault } from "../../protocol/fault.js";
import type { Method } from "../../src/platform/http/api.js";
import { Notice, Prose } from "../../src/platform/web/parts.js";
import { Form, Hidden, Layout } from "./layout.js";
import { done } from "./outcome.js";
import type { ConsoleApp, Page } from "./visit.js";

export type Fields = Record<string, string | undefined>;

export interface Plan {
  /** A question that names the thing: "Disable ferry?" */
  title: string;
  /** What will happen, a sentence or two each. */
  effects: string[];
  /** What will be lost or locked out. */
  warning?: string;
  button: string;
  /** The facts that the words rest on. If they differ when the button is pressed, the page is shown again. */
  basis?: string;
  /** More to read, or to fill in under the names in `Action.asks`. */
  more?: Child;
}

export interface Action {
  /** The route that does the work. Whoever may not call it does not get the page. */
  needs: [Method, string];
  section: string;
  /** The fields that `Plan.more` asks for. The others pass through unseen. */
  asks?: string[];
  /** Where Cancel leads, and where the outcome is shown. */
  back(c: Page, fields: Fields): string;
  /** Changes nothing. */
  plan(c: Page, fields: Fields): Promise<Plan>;
  /** Returns what it did, in words, or a page of its own. */
  run(c: Page, fields: Fields): Promise<string | Response>;
}

/** Leads to an action's page. A POST form gets there too, with a field named `review`. */
export const ActionButton: FC<PropsWithChildren<{ to: string; fields?: Fields; danger?: boolean }>> = (props) => (
  <form method="get" action={props.to}>
    <Hidden fields={props.fields ?? {}} />
    <button type="submit" class={props.danger ? "danger" : undefined}>
      {props.children}
    </button>
  </form>
);

async function planPage(c: Page, action: Action, fields: Fields, plan: Plan, fault?: Fault): Promise<Response> {
  const own = ["csrf", "basis", "review", ...(action.asks ?? [])];
  const passed = Object.fromEntries(Object.entries(fields).filter(([name]) => !own.includes(name)));
  return c.html(
    <Layout c={c} title={plan.title} section={action.section} narrow>
      <h1>{plan.title}</h1>
      {fault && <Notice tone="bad" message={fault.message} remedy={fault.remedy} urgent />}
      <Form c={c} action={new URL(c.req.url).pathname} class="card pad stack">
        <Hidden fields={{ ...passed, basis: plan.basis }} />
        {plan.warning && <Notice tone="warn" message={plan.warning} />}
        <ul class="effects">
          {plan.effects.map((text) => (
            <li>
              <Prose text={text} />
            </li>
          ))}
        </ul>
        {plan.more}
        <div class="row">
          <button type="submit" class={plan.warning ? "primary danger" : "primary"}>
            {plan.button}
          </button>
          <a class="button" href={action.back(c, fields)}>
            Cancel
          </a>
        </div>
      </Form>
    </Layout>,
    fault?.status,
  );
}

function outdated(): Fault {
  const message = "Nothing was done, because things have changed since you opened this page.";
  return new Fault("conflict", "plan_changed", message, "Read what it will do now.");
}

/** GET shows the plan, and POST carries it out. A refusal shows the plan again, with what was typed. */
export function addAction(app: ConsoleApp, path: string, action: Action): void {
  app.on(["GET", "POST"], path, async (c) => {
    c.var.client.require(...action.needs);
    const isPost = c.req.method === "POST";
    const fields: Fields = isPost ? c.var.form : c.req.query();
    const plan = await action.plan(c, fields);
    if (!isPost || fields.review !== undefined) return planPage(c, action, fields, plan);
    try {
      if (fields.basis !== plan.basis) throw outdated();
      const result = await action.run(c, fields);
      return typeof result === "string" ? done(c, action.back(c, fields), result) : result;
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      return planPage(c, action, fields, plan, error);
    }
  });
}
