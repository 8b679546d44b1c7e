import { autocompletion, closeCompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, isolateHistory } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { button, element } from "./dom.js";
import { editorTheme } from "./editor-theme.js";
import { Shelf } from "./shelf.js";

export interface EditorOptions {
  /** The language, a linter, and so on. */
  extensions: Extension;
  onChange?(text: string): void;
}

export interface Editor {
  view: EditorView;
  text(): string;
  /** One step that Undo takes back. */
  setText(text: string): void;
  /** The text is now kept elsewhere, so it needs no draft. */
  markSaved(): void;
}

/** What someone typed, and the page's text that they began from. */
interface Draft {
  from: string;
  text: string;
}

/** Chromium gives text that is typed over a selection an inline style, which the content policy refuses. */
const typeOverSelection = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    // The editor would hear of a selection that was only just made too late.
    document.dispatchEvent(new Event("selectionchange"));
    if (inputType !== "insertText" || data === null || view.state.selection.main.empty) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
    return true;
  },
});

/**
 * Puts an editor in place of a textarea, which stays in its form and always holds the text. Tab leaves the editor, and
 * Ctrl Enter submits the form. With `data-draft="KEY"`, what is typed comes back after a reload or a new sign-in.
 */
export function enhance(textarea: HTMLTextAreaElement, { extensions, onChange }: EditorOptions): Editor {
  const { draft: key } = textarea.dataset;
  const drafts = key ? new Shelf<Draft>(`hubward draft ${key}`, 20) : undefined;
  let from = textarea.defaultValue.replace(/\r\n?/g, "\n");
  const isOwn = (draft: Draft): boolean => draft.from === from;
  const keep = (text: string): void => drafts?.replace(isOwn, ...(text === from || !text ? [] : [{ from, text }]));
  drafts?.replace((draft) => draft.text === from);
  // Someone may have typed before this script came.
  if (textarea.value === from) textarea.value = drafts?.read().find(isOwn)?.text ?? from;

  // In a shadow root CodeMirror adopts its style sheets, which the Content-Security-Policy allows.
  const host = element("div", { className: "editor" });
  const root = host.attachShadow({ mode: "open", delegatesFocus: true });
  const hadFocus = textarea.autofocus || document.activeElement === textarea;
  textarea.after(host);
  Object.assign(textarea, { hidden: true, required: false }).style.display = "none";

  const submit = (): boolean => {
    closeCompletion(view);
    textarea.form?.requestSubmit();
    return true;
  };
  const view = new EditorView({
    root,
    parent: root,
    doc: textarea.value,
    extensions: [
      extensions,
      keymap.of([{ key: "Mod-Enter", run: submit, stopPropagation: true }, ...defaultKeymap, ...historyKeymap]),
      [history(), lineNumbers(), bracketMatching(), autocompletion({ icons: false }), editorTheme, typeOverSelection],
      EditorView.editable.of(!textarea.readOnly),
      EditorView.contentAttributes.of({ "aria-label": textarea.ariaLabel ?? textarea.name, tabindex: "0" }),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (!docChanged) return;
        textarea.value = state.doc.toString();
        keep(textarea.value);
        onChange?.(textarea.value);
      }),
    ],
  });
  if (hadFocus) view.focus();

  const editor: Editor = {
    view,
    text: () => textarea.value,
    setText: (insert) =>
      view.dispatch({
        changes: { from: 0, to: view.state.doc.length, insert },
        annotations: isolateHistory.of("full"),
      }),
    markSaved() {
      drafts?.replace(isOwn);
      from = textarea.value;
    },
  };

  const offer = (words: string, choices: Record<string, () => void>): void => {
    const bar = element("div", { className: "row draft", role: "status" }, element("span", {}, words));
    for (const [label, act] of Object.entries(choices)) {
      const choose = (): void => {
        act();
        bar.remove();
        view.focus();
      };
      bar.append(button(label, choose, "quiet"));
    }
    host.before(bar);
  };
  const [latest] = drafts?.read() ?? [];
  if (drafts?.read().some(isOwn)) offer("Your unsaved text is back.", { Discard: () => editor.setText(from) });
  else if (latest) {
    const discard = (): void => drafts?.replace((draft) => draft.from === latest.from);
    const restore = (): void => {
      discard();
      editor.setText(latest.text);
    };
    offer("You have unsaved text from earlier.", { Restore: restore, Discard: discard });
  }
  return editor;
}
