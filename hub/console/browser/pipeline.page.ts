import { yaml } from "@codemirror/lang-yaml";
import { indentUnit } from "@codemirror/language";
import { type Diagnostic, lintKeymap, setDiagnostics } from "@codemirror/lint";
import { Compartment, type Text } from "@codemirror/state";
import { keymap } from "@codemirror/view";
import type { Checked } from "../pipelines/checked.js";
import { button, element } from "./dom.js";
import { enhance } from "./editor.js";
import { askAbout } from "./pipeline/ask.js";
import { differenceFrom } from "./pipeline/difference.js";
import { forgetDraft, keepFields } from "./pipeline/fields.js";
import { Preview } from "./pipeline/preview.js";

const pauseMs = 350;
const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;

function placeOf(doc: Text, line: number, column = 1): { from: number; to: number } {
  const { from, to } = doc.line(Math.min(line, doc.lines));
  return { from: Math.max(from, Math.min(from + column - 1, to - 1)), to };
}

function edit(form: HTMLFormElement): void {
  const compared = new Compartment();
  let pause: number | undefined;
  let turn = 0;
  const changed = (): void => {
    turn++;
    say("Checking…", "off");
    preview.markOutdated();
    clearTimeout(pause);
    pause = setTimeout(check, pauseMs);
  };
  const textarea = form.elements.namedItem("text") as HTMLTextAreaElement;
  // A text that comes back from a review is still a draft of the version that it began as.
  Object.assign(textarea, { defaultValue: textarea.dataset.from, value: textarea.value });
  const editor = enhance(textarea, {
    extensions: [yaml(), indentUnit.of("  "), keymap.of(lintKeymap), compared.of([])],
    onChange: changed,
  });
  const { view } = editor;
  keepFields(form, textarea.dataset.draft ?? "");
  const preview = new Preview((more) => askAbout(form, editor, "preview", more));

  function say(words: string, tone: string): void {
    Object.assign(byId("verdict"), { textContent: words, className: `badge ${tone}` });
  }

  function goTo(line: number, column?: number): void {
    view.dispatch({ selection: { anchor: placeOf(view.state.doc, line, column).from }, scrollIntoView: true });
    view.focus();
  }

  function show({ problems, graph }: Checked): void {
    const marks = problems.map(
      ({ line, column, message, remedy }): Diagnostic => ({
        ...placeOf(view.state.doc, line, column),
        severity: "error",
        message: `${message} ${remedy}`,
      }),
    );
    view.dispatch(setDiagnostics(view.state, marks));
    const items = problems.map(({ line, column, message, remedy }) => {
      const words = element("span", {}, element("strong", {}, message), ` ${remedy}`);
      return element(
        "li",
        {},
        button(`Line ${line}`, () => goTo(line, column), "quiet"),
        words,
      );
    });
    byId("mistakes").replaceChildren(...items);
    const { length } = problems;
    say(length === 0 ? "No mistakes" : `${length} mistake${length > 1 ? "s" : ""}`, length === 0 ? "good" : "bad");
    // While the text is not YAML, the last graph stays, dimmed.
    byId("graph").classList.toggle("outdated", !graph && length > 0);
    if (graph) byId("graph").innerHTML = graph;
    else if (length === 0) byId("graph").replaceChildren(element("p", { className: "muted" }, "It has no steps."));
  }

  async function check(): Promise<void> {
    const own = turn;
    try {
      const checked: Checked = await (await askAbout(form, editor, "check")).json();
      if (own !== turn) return;
      show(checked);
      preview.offer(checked);
    } catch (error) {
      if (own !== turn) return;
      say("Not checked", "warn");
      byId("mistakes").replaceChildren(element("li", {}, (error as Error).message));
    }
  }

  const against = document.querySelector<HTMLSelectElement>("#against");
  const compare = (): void => {
    const original = against?.selectedOptions[0]?.dataset.text;
    // A merge view keeps its first original, so the old one is taken out first.
    view.dispatch({ effects: compared.reconfigure([]) });
    if (original !== undefined) view.dispatch({ effects: compared.reconfigure(differenceFrom(original)) });
  };
  against?.addEventListener("change", compare);
  for (const field of form.querySelectorAll("[name=name], [name$=params]")) field.addEventListener("input", changed);
  byId("graph").addEventListener("click", ({ target }) => {
    const line = (target as Element).closest<SVGElement>("[data-line]")?.dataset.line;
    if (line) goTo(Number(line));
  });
  compare();
  void check();
}

const form = document.querySelector<HTMLFormElement>("#pipeline");
if (form) edit(form);

const { given, name } = document.querySelector<HTMLElement>("[data-given]")?.dataset ?? {};
if (given && name) forgetDraft(name, given);

for (const textarea of document.querySelectorAll<HTMLTextAreaElement>("textarea[data-shown]")) {
  const { original } = textarea.dataset;
  enhance(textarea, { extensions: [yaml(), original === undefined ? [] : differenceFrom(original, true)] });
}
