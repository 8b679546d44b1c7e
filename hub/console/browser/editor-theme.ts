import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import type { Extension } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const tint = (colour: string, percent: number): string => `color-mix(in srgb, var(${colour}) ${percent}%, transparent)`;

/** Every colour is one of the page's, so the editor follows it from light to dark. */
export const editorTheme: Extension = [
  EditorView.theme({
    "&": { maxHeight: "var(--editor-most, 70vh)", borderRadius: "inherit", color: "var(--text)" },
    "&.cm-focused": { outline: "2px solid var(--accent)", outlineOffset: "0" },
    ".cm-scroller": { font: "var(--editor-size, 13.5px) / 1.55 var(--mono)", borderRadius: "inherit" },
    ".cm-content, .cm-gutter": { minHeight: "var(--editor-least, 150px)" },
    ".cm-content": { padding: "12px 0", caretColor: "var(--text)" },
    ".cm-gutters": { border: "0", paddingLeft: "6px", background: "var(--surface)", color: "var(--muted)" },
    "&.cm-focused .cm-matchingBracket": { background: tint("--accent", 22) },
    ".cm-placeholder": { color: "var(--muted)" },
    ".cm-tooltip, .cm-panels": { border: "1px solid var(--edge)", background: "var(--surface)", color: "var(--text)" },
    ".cm-tooltip": { borderRadius: "8px", overflow: "hidden", boxShadow: "0 4px 14px #0003" },
    ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)" },
    ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 10px" },
    ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--on-accent)" },
    ".cm-completionDetail": { marginLeft: "1.5em", fontStyle: "normal", opacity: "0.75" },
    ".cm-lintRange-error": { background: tint("--bad", 16), textDecoration: "underline wavy var(--bad)" },
    ".cm-diagnostic-error": { borderLeftColor: "var(--bad)" },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: [tags.keyword, tags.definition(tags.propertyName)], color: "var(--info)" },
      { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--accent)" },
      { tag: tags.string, color: "var(--good)" },
      { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
      { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
    ]),
  ),
];
