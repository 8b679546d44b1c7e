import type { Page } from "playwright-core";

/** Pages that differ only in their spoke, or in the values of their choices, are of one kind. */
function kindOf(url: URL): string {
  const parts = url.pathname.replace(/^\/console/, "").replace(/^\/spokes\/[^/]+/, "/spoke");
  return [...parts.split("/").filter(Boolean), ...[...url.searchParams.keys()].sort()].join("-") || "fleet";
}

/** Where the page's links lead, and those of its forms that change nothing. */
function targetsOn(page: Page): Promise<string[]> {
  return page.evaluate(`[
    ...[...document.querySelectorAll("a[href]:not([download])")].map((a) => a.href),
    ...[...document.querySelectorAll("form[method=get][action]")].map(
      (form) => new URL(form.getAttribute("action") + "?" + new URLSearchParams(new FormData(form)), location).href,
    ),
  ]`);
}

/** Opens one page of each kind that can be reached from these, nearest first, and yields its name and HTTP status. */
export async function* crawl(page: Page, first: string[]): AsyncGenerator<{ name: string; status?: number }> {
  const queue = first.map((address) => new URL(address, page.url()));
  const seen = new Set<string>();
  for (const url of queue) {
    const name = kindOf(url).replace(/[^\w-]/g, "_");
    if (seen.has(name) || !url.pathname.startsWith("/console")) continue;
    seen.add(name);
    // Going to a download would throw.
    const answer = await page.request.get(url.href);
    if (!answer.headers()["content-type"]?.startsWith("text/html")) continue;
    await page.goto(url.href.replace(/#.*/, ""));
    queue.push(...(await targetsOn(page)).map((address) => new URL(address)));
    yield { name, status: answer.status() };
  }
}
