const everyMs = 4000;
const patienceMs = 15_000;

/** Changes only what differs, so that scrolling, focus and selected text stay. */
function patch(node: Node, fresh: Node): void {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element && fresh instanceof Element && node.tagName === fresh.tagName)) {
    node.parentNode?.replaceChild(fresh, node);
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [have, want] = [[...node.childNodes], [...fresh.childNodes]];
  for (const [at, child] of want.entries()) {
    const old = have[at];
    if (old) patch(old, child);
    else node.append(child);
  }
  for (const extra of have.slice(want.length)) extra.remove();
}

/** The page at `url`. If the session has ended, the browser goes to sign in again instead. */
export async function fetchPage(url: string, init: RequestInit): Promise<Document | undefined> {
  const response = await fetch(url, init);
  if (response.redirected || response.status === 401) return void location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function mark(state: "live" | "stale"): void {
  const element = document.getElementById("live-mark");
  if (!element || element.className === state) return;
  element.className = state;
  element.textContent = state === "live" ? "Live" : "Not updating: no answer. Trying again";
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
  const link = document.activeElement?.closest("[data-live] a")?.getAttribute("href");
  for (const [at, region] of regions.entries()) patch(region, fresh[at] as Element);
  // Rows change places, and the focus belongs with its row.
  if (link && document.activeElement?.getAttribute("href") !== link) {
    document.querySelector<HTMLElement>(`[data-live] a[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
  }
}

export async function keepLive(): Promise<void> {
  if (!document.getElementById("live-mark")) return;
  mark("live");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, everyMs));
    if (!document.hidden) await refresh();
  }
}
