import { timeText } from "../chart/axes.js";
import { ResultRegion } from "./query/result.js";

const form = document.getElementById("explore") as HTMLFormElement;
const picker = document.getElementById("table-picker") as HTMLFormElement;
const range = form.querySelector("select") as HTMLSelectElement;
const [from, to] = form.querySelectorAll<HTMLInputElement>("[name=from], [name=to]") as unknown as [
  HTMLInputElement,
  HTMLInputElement,
];
const hidden = new Set(new URLSearchParams(location.search).getAll("hide"));
let shown = location.search;

function addressOf(): string {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== "") as string[][]);
  // Without it, the address would stand for the first few columns.
  if (!chosen.has("column")) chosen.set("column", "");
  for (const label of hidden) chosen.append("hide", label);
  return `?${chosen}`;
}

function record(): void {
  if (addressOf() !== location.search) history.pushState(null, "", addressOf());
  shown = location.search;
}

function show(): void {
  record();
  void result.load(location.href);
}

function setTimes(start: string, end: string): void {
  [from.value, to.value] = [start, end];
  (range.querySelector(start || end ? "[data-between]" : "[data-all]") as HTMLOptionElement).selected = true;
}

const result = new ResultRegion({
  hidden,
  onHide: record,
  onZoom(window) {
    setTimes(window ? timeText(window.from) : "", window ? timeText(window.to) : "");
    show();
  },
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show();
});

form.addEventListener("change", ({ target }) => {
  const isRange = target === range && !range.selectedOptions[0]?.matches("[data-between]");
  if (isRange) [from.value, to.value] = ["", ""];
  if (isRange || (target as HTMLInputElement).type === "checkbox") show();
});

form.addEventListener("input", ({ target }) => {
  if (target === from || target === to) return setTimes(from.value, to.value);
  const search = target as HTMLInputElement;
  if (search.type !== "search") return;
  for (const label of search.closest("fieldset")?.querySelectorAll("label") ?? [])
    label.hidden = !label.textContent?.toLowerCase().includes(search.value.toLowerCase());
});

// The arrow keys change a closed list at each press, so someone at a keyboard opens a table by Enter or the button.
let isByKeys = false;
picker.addEventListener("keydown", ({ key }) => {
  isByKeys = key !== "Enter";
});
picker.addEventListener("pointerdown", () => {
  isByKeys = false;
});
picker.addEventListener("change", () => isByKeys || picker.submit());

// The hub fills in the form from the address.
addEventListener("popstate", () => location.search !== shown && location.reload());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
void result.load(location.href);
