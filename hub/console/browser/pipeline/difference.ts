import { unifiedMergeView } from "@codemirror/merge";
import type { Extension } from "@codemirror/state";
import { EditorView } from "@codemirror/view";

const tint = (colour: string, percent: number): string =>
  `color-mix(in srgb, var(${colour}) ${percent}%, transparent) !important`;

/** Lines that go are struck through as well as tinted, for those who cannot tell the colours apart. */
const theme = EditorView.theme({
  ".cm-changedLine": { backgroundColor: tint("--good", 12) },
  ".cm-changedText": { background: tint("--good", 28) },
  ".cm-deletedChunk": { backgroundColor: tint("--bad", 11) },
  ".cm-deletedChunk .cm-deletedText": { background: tint("--bad", 26) },
  ".cm-deletedLine, .cm-deletedLine del": { textDecoration: "line-through !important" },
  ".cm-collapsedLines": { background: "var(--sunken) !important", color: "var(--muted) !important" },
  // Few fonts have the marks that would stand there.
  ".cm-collapsedLines::before, .cm-collapsedLines::after": { display: "none" },
});

/** Shows in an editor how its text differs from `original`. */
export const differenceFrom = (original: string, isFolded = false): Extension => [
  unifiedMergeView({ original, mergeControls: false, collapseUnchanged: isFolded ? {} : undefined }),
  theme,
];
