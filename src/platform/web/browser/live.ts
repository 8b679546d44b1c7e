import { controls, purposeOf, retype, typedText } from "./controls.js";

const everyMs = 4000;
const patienceMs = 15_000;

function isSameThing(node: Element, fresh: Element): boolean {
  return node.tagName === fresh.tagName && (!node.matches(controls) || purposeOf(node) === purposeOf(fresh));
}

/** Changes only what differs, so that scrolling, focus and selected text stay. A control never takes on another job. */
function patch(node: Node, fresh: Node): void {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element && isSameThing(node, fresh))) {
    node.parentNode?.replaceChild(fresh.cloneNode(true), node);
    return;
  }
  if (node instanceof HTMLDetailsElement) fresh.toggleAttribute("open", node.open);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [have, want] = [[...node.childNodes], [...fresh.childNodes]];
  for (const [at, child] of want.entries()) {
    const old = have[at];
    if (old) patch(old, child);
    else node.append(child.cloneNode(true));
  }
  for (const extra of have.slice(want.length)) extra.remove();
}

/** Rows change places. The focus and typed text stay with their control, and go to no other if it is gone. */
function update(region: Element, fresh: Element): void {
  const focused = document.activeElement;
  const purpose = focused && region.contains(focused) && purposeOf(focused);
  const typed = typedText(region);
  patch(region, fresh);
  retype(region, typed);
  if (!purpose || focused.isConnected) return;
  const twin = [...region.querySelectorAll<HTMLElement>(controls)].find((one) => purposeOf(one) === purpose);
  twin?.focus({ preventScroll: true });
}

/** The page at `url`. If the session has ended, or the page is no more, the browser loads what there is instead. */
export async function fetchPage(url: string, init: RequestInit): Promise<Document | undefined> {
  const response = await fetch(url, init);
  const isGone = url === location.href && !init.method && [403, 404].includes(response.status);
  if (response.redirected || response.status === 401 || isGone) return void location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function mark(state: "live" | "stale"): void {
  const element = document.getElementById("live-mark");
  if (!element || element.className === state) return;
  element.className = state;
  element.textContent = state === "live" ? "Live" : "No answer, so this may be out of date. Trying again";
}

let latest = 0;

/** Brings each `[data-live]` element up to date with the page's own URL. */
export async function refresh(): Promise<void> {
  const turn = ++latest;
  const page = await fetchPage(location.href, { signal: AbortSignal.timeout(patienceMs) }).catch(() => undefined);
  if (turn !== latest) return;
  const regions = [...document.querySelectorAll("[data-live]")];
  const fresh = [...(page?.querySelectorAll("[data-live]") ?? [])];
  mark(fresh.length === regions.length ? "live" : "stale");
  if (fresh.length !== regions.length) return;
  for (const [at, region] of regions.entries()) update(region, fresh[at] as Element);
}

export async function keepLive(): Promise<void> {
  if (!document.getElementById("live-mark")) return;
  mark("live");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, everyMs));
    if (!document.hidden) await refresh();
  }
}
