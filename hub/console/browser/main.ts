import { keepLive, refresh } from "../../../src/platform/web/browser/live.js";
import { guardForms } from "./forms.js";

// Every page works without this script. It adds the keys, copying and live updates.

const search = document.querySelector<HTMLFormElement>("[data-search]");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function switchTheme(): void {
  const { dataset } = document.documentElement;
  dataset.theme = (dataset.theme ? dataset.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
  document.cookie = `hubward_theme=${dataset.theme}; path=/console; max-age=31536000; samesite=lax`;
}

/** The clipboard needs HTTPS. Without it the text is left selected. */
async function copy(button: HTMLElement, source: HTMLElement): Promise<void> {
  getSelection()?.selectAllChildren(source);
  const isCopied = await navigator.clipboard?.writeText(source.textContent ?? "").then(
    () => true,
    () => false,
  );
  button.textContent = isCopied ? "Copied" : "Selected: press Ctrl C";
}

document.addEventListener("click", ({ target }) => {
  const button = (target as Element).closest("button");
  const source = document.getElementById(button?.dataset.copy ?? "");
  if (button?.id === "theme") switchTheme();
  if (button && source) void copy(button, source);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || !search || (event.target as Element).matches("input, textarea")) return;
  event.preventDefault();
  search.querySelector<HTMLElement>("[type=search]")?.focus();
});

let typing: number | undefined;
search?.addEventListener("input", () => {
  const pairs = [...new FormData(search)].filter(([, value]) => value !== "") as [string, string][];
  history.replaceState(null, "", `?${new URLSearchParams(pairs)}`);
  clearTimeout(typing);
  typing = setTimeout(refresh, 150);
});

guardForms();
void keepLive();
