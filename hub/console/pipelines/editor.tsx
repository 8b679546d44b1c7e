import type { FC, PropsWithChildren } from "hono/jsx";
import type { Fault } from "../../../protocol/fault.js";
import { plural } from "../../../src/platform/text/format.js";
import { Card, Notice } from "../../../src/platform/web/parts.js";
import { Form, Layout } from "../layout.js";
import { aimFields } from "../orders/aim.js";
import { inForce, orderLink, rolloutsFor, versionsFor } from "../orders/versions.js";
import { link, type Page } from "../visit.js";
import { type Draft, starter } from "./draft.js";
import { EditorScript } from "./frame.js";

/** A browser drops a line break that comes first in a textarea. */
export const inTextarea = (text: string): string => `\n${text}`;

const RollOut: FC<PropsWithChildren<{ draft: Draft }>> = ({ draft, children }) => (
  <Card title="Roll out">
    <div class="pad stack">
      {children}
      <details open={Boolean(draft.waves)}>
        <summary>In waves</summary>
        <div class="stack">
          <label>
            Sizes of the first waves <small>The rest go last. A wave that refuses or turns unhealthy stops it.</small>
            <input name="waves" value={draft.waves} placeholder="1, 10%" autocomplete="off" />
          </label>
          <label>
            Watch each wave for <small>Empty is 10m.</small>
            <input name="watch" value={draft.watch} placeholder="10m" autocomplete="off" />
          </label>
        </div>
      </details>
      <details open={Boolean(draft.params || draft.spoke_params)}>
        <summary>Parameters</summary>
        <div class="stack">
          <label>
            For all of them <small>One name=value a line.</small>
            <textarea name="params" rows={2} placeholder="limit=50">
              {draft.params}
            </textarea>
          </label>
          <label>
            For each spoke <small>CSV, with a column id and one for each parameter.</small>
            <textarea name="spoke_params" rows={3} placeholder={"id,limit\ntrawler,70"}>
              {draft.spoke_params}
            </textarea>
          </label>
        </div>
      </details>
      <div class="row">
        <button type="submit" class="primary">
          Review the rollout
        </button>
      </div>
    </div>
  </Card>
);

/** `fault` is why the last thing asked was not done. */
export async function editorPage(c: Page, draft: Draft, fault?: Fault): Promise<Response> {
  const { name, base } = draft;
  const versions = base ? await versionsFor(c, name) : [];
  const running = inForce(base ? await rolloutsFor(c, name) : []);
  const earlier = versions.filter(
    ({ version, text }, at) => text !== null && (at === 0 || running.has(version) || String(version) === base),
  );
  const [compared] = running.keys();
  const from = versions.find(({ version }) => String(version) === base)?.text ?? starter;
  const title = base ? `Edit ${name}` : "New pipeline";
  return c.html(
    <Layout c={c} title={title} section="Pipelines">
      <Form c={c} action={link("/deploy")} id="pipeline" class="stack">
        <input type="hidden" name="base" value={base} data-posted={c.req.method === "POST" ? "" : undefined} />
        <div class="row">
          <h1>{title}</h1>
          {base && <span class="muted">from version {base}</span>}
          <span class="push" />
          {base && <a href={orderLink(name)}>Who has it</a>}
        </div>
        {fault && <Notice tone="bad" message={fault.message} remedy={fault.remedy} urgent />}
        <div class="beside">
          <section class="card">
            <header>
              {base ? (
                <input type="hidden" name="name" value={name} />
              ) : (
                <label class="choice">
                  Name <input name="name" value={name} required maxlength={64} autofocus autocomplete="off" />
                </label>
              )}
              {base && (
                <select id="against" aria-label="Show the difference from">
                  <option>Show no difference</option>
                  {earlier.map(({ version, text }) => (
                    <option data-text={text} selected={version === compared}>
                      Difference from version {version}
                      {running.has(version) && `, in force on ${plural(running.get(version) ?? 0, "spoke")}`}
                    </option>
                  ))}
                </select>
              )}
              <span id="verdict" role="status" />
            </header>
            <textarea
              name="text"
              aria-label="Pipeline"
              data-draft={`pipeline ${base && name}`}
              data-from={from}
              spellcheck={false}
            >
              {inTextarea(draft.text)}
            </textarea>
            <ul id="mistakes" aria-label="Mistakes" />
          </section>
          <Card title="Graph">
            <div id="graph" class="pad" />
          </Card>
          <Card title="Preview" aside={<small>Samples stand in for the sources. Nothing is stored or sent.</small>}>
            <div class="row pad sampling">
              <div id="samples" />
              <button type="button" id="run-preview">
                Preview
              </button>
              <p id="preview-state" class="muted" role="status" />
            </div>
            <div id="previewed" />
          </Card>
          <RollOut draft={draft}>{await aimFields(c, draft)}</RollOut>
        </div>
      </Form>
      <EditorScript />
    </Layout>,
    fault?.status ?? 200,
  );
}
