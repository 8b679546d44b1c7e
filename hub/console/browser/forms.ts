// What every form of the console gets: it is sent once, and its text outlasts the end of a session.
import { retype, typedText } from "../../../src/platform/web/browser/controls.js";

/** The browser does not say when a visitor has stopped a page from loading. */
const patienceMs = 30_000;
const storageKey = "hubward-typed";
const isSignIn = (url: string): boolean => /\/console\/sign-in(\?|$)/.test(url);

let sent: { what: string; at: number } | undefined;

/** A second request would cancel the first one's answer, which may hold a secret. A download is `data-repeatable`. */
function sendOnce(event: SubmitEvent): void {
  const [form, { submitter }] = [event.target as HTMLFormElement, event];
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if ((submitter ?? form).closest("[data-repeatable]")) return;
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const what = JSON.stringify([action, ...new FormData(form, submitter)]);
  if (sent?.what === what && event.timeStamp - sent.at < patienceMs) event.preventDefault();
  else sent = { what, at: event.timeStamp };
}

function keepTextThroughSignIn(): void {
  if (isSignIn(location.href)) return;
  if (isSignIn(document.referrer)) retype(document, JSON.parse(sessionStorage.getItem(storageKey) ?? "{}"));
  sessionStorage.removeItem(storageKey);
  addEventListener("pagehide", () => sessionStorage.setItem(storageKey, JSON.stringify(typedText(document))));
}

/** Reloading must not make another secret, or tell of an action again. */
function tidyAddress(): void {
  const url = new URL(document.querySelector<HTMLElement>("[data-shown-once]")?.dataset.shownOnce ?? "", location.href);
  if (url.searchParams.has("proof")) for (const name of ["done", "proof"]) url.searchParams.delete(name);
  if (url.href !== location.href.replace(/#.*/, "")) history.replaceState(null, "", url);
}

export function guardForms(): void {
  // On the window, it comes after a page's own listeners.
  addEventListener("submit", sendOnce);
  addEventListener("pageshow", () => {
    sent = undefined;
  });
  tidyAddress();
  keepTextThroughSignIn();
}
