import { setDiagnostics } from "@codemirror/lint";
import { EditorView } from "@codemirror/view";
import { isoTime } from "../../../src/platform/text/format.js";
import { queryAddress } from "../query/address.js";
import { element } from "./dom.js";
import { enhance } from "./editor.js";
import { download } from "./query/download.js";
import { QueryHistory } from "./query/history.js";
import { sqlLanguage } from "./query/language.js";
import { fetchResult, ResultRegion } from "./query/result.js";
import { notice } from "./query/waiting.js";

/** What an entry in the browser's history stands for. */
type Step = { sql: string; view: string; from: string; to: string; hasRun?: boolean };

const form = document.getElementById("query") as HTMLFormElement;
const textarea = form.querySelector("textarea") as HTMLTextAreaElement;
const field = (name: string): HTMLInputElement => form.querySelector(`input[name=${name}]`) as HTMLInputElement;
const status = element("div", { id: "status", className: "stack" });
const hidden = new Set<string>();

const editor = enhance(textarea, {
  extensions: [sqlLanguage(JSON.parse(textarea.dataset.tables ?? "[]")), EditorView.lineWrapping],
});
const past = new QueryHistory(textarea.dataset.draft ?? "", start);
const result = new ResultRegion({
  hidden,
  // It is the query behind the chart that is zoomed, whatever has been typed since.
  onZoom: (window) => run({ ...shown, from: isoTime(window?.from) ?? "", to: isoTime(window?.to) ?? "" }),
});
let shown: Step = {
  sql: textarea.defaultValue,
  view: field("view").value,
  from: field("from").value,
  to: field("to").value,
};

/** Puts a step into the address, where a reload or a new sign-in finds it. A text too long for that stays a draft. */
function record({ hasRun, ...step }: Step, how: "pushState" | "replaceState"): void {
  const address = queryAddress(step);
  history[how]({ ...step, hasRun }, "", address);
  if (address && step.sql === editor.text()) editor.markSaved();
  shown = step;
}

function markMistake(sql: string, where: HTMLElement): void {
  const { at, message = "" } = where.querySelector<HTMLElement>(".failure")?.dataset ?? {};
  const from = Math.min(Number(at), sql.trimEnd().length);
  const to = from + (/^("[^"]*"|\w+|\S)/.exec(sql.slice(from))?.[0].length ?? 0);
  const marks = at !== undefined && sql === editor.text() ? [{ from, to, message, severity: "error" as const }] : [];
  editor.view.dispatch(
    setDiagnostics(editor.view.state, marks),
    marks[0] ? { selection: { anchor: from }, scrollIntoView: true } : {},
  );
}

function bodyOf(more: Record<string, string>): URLSearchParams {
  return new URLSearchParams({ ...(Object.fromEntries(new FormData(form)) as Record<string, string>), ...more });
}

async function load({ hasRun: _, ...step }: Step): Promise<void> {
  for (const old of status.querySelectorAll(":scope > :not(.waiting)")) old.remove();
  await result.load(form.action, { method: "POST", body: bodyOf(step) });
  if (shown.sql === step.sql) markMistake(step.sql, result.element);
}

function run(step: Step): void {
  const isSame = (["sql", "view", "from", "to"] as const).every((key) => step[key] === shown[key]);
  record({ ...step, hasRun: true }, isSame ? "replaceState" : "pushState");
  void load(step);
}

/** Puts another text into the editor. What was there goes to the history. */
function start(sql: string): void {
  const old = editor.text();
  if (old.trim() && old !== sql) {
    if (old !== shown.sql) record({ ...shown, sql: old }, "pushState");
    past.add(old);
    status.replaceChildren(notice("info", "Your earlier text is in History. Back brings it here again."));
  }
  editor.setText(sql);
  record({ sql, view: shown.view, from: "", to: "" }, "pushState");
  result.clear();
  editor.view.focus();
}

form.addEventListener("submit", (event) => {
  const [sql, submitter] = [editor.text(), event.submitter as HTMLButtonElement | null];
  const { name = "", value = "" } = submitter ?? {};
  const step = sql === shown.sql ? shown : { sql, view: shown.view, from: "", to: "" };
  if (sql !== shown.sql) hidden.clear();
  past.add(sql);
  if (name === "save" || name === "replace") return record(step, "replaceState");
  event.preventDefault();
  if (name !== "format") return run(name === "view" ? { sql, view: value, from: "", to: "" } : step);
  void download(submitter?.formAction ?? "", bodyOf({ format: value }), status).then(() => markMistake(sql, status));
});

form.querySelector("[name=name]")?.addEventListener("keydown", (event) => {
  if ((event as KeyboardEvent).key !== "Enter") return;
  event.preventDefault();
  form.requestSubmit(form.querySelector<HTMLElement>("[name=save]"));
});

document.addEventListener("click", (event) => {
  const { insert, start: sql } = (event.target as Element).closest<HTMLElement>("a, button")?.dataset ?? {};
  if (insert) {
    editor.view.dispatch(editor.view.state.replaceSelection(insert));
    editor.view.focus();
  }
  if (!sql || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  start(sql);
});

for (const list of document.querySelectorAll<HTMLElement>("[data-columns]")) {
  const entry = list.closest("details");
  entry?.addEventListener("toggle", async () => {
    if (entry.open) list.replaceChildren(...(await fetchResult(list.dataset.columns ?? "")));
  });
}

addEventListener("popstate", ({ state }: { state: Step | null }) => {
  if (!state) return;
  if (editor.text() !== shown.sql) past.add(editor.text());
  if (state.sql !== shown.sql || editor.text() === shown.sql) editor.setText(state.sql);
  record(state, "replaceState");
  status.replaceChildren();
  if (state.hasRun) void load(state);
  else result.clear();
});

form.after(status);
document.getElementById("aside")?.append(past.view);
if (editor.text() === shown.sql) {
  // An address with no query in it opens where the visitor left off.
  if (textarea.dataset.sample !== undefined) editor.setText(past.latest ?? shown.sql);
  record({ ...shown, sql: editor.text() }, "replaceState");
} else history.replaceState(shown, "");
markMistake(editor.text(), result.element);
