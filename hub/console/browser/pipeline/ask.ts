import type { Editor } from "../editor.js";

/** Sends the editor's text to the hub. It throws words for the person. */
export async function askAbout(
  form: HTMLFormElement,
  editor: Editor,
  question: "check" | "preview",
  more: object = {},
): Promise<Response> {
  const fields = new FormData(form);
  const response = await fetch(`${form.getAttribute("action")}/${question}`, {
    method: "PUT",
    headers: { "hubward-csrf": String(fields.get("csrf")) },
    body: JSON.stringify({ ...Object.fromEntries(fields), text: editor.text(), ...more }),
    redirect: "manual",
  }).catch(() => undefined);
  if (!response) throw new Error("The hub does not answer. Your text is kept.");
  if (response.ok) return response;
  if (response.type === "opaqueredirect" || response.status === 401 || response.status === 403)
    throw new Error("The session has ended. Load the page again to sign in; your text is kept.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  throw new Error(page.querySelector(".empty h2")?.textContent ?? `The hub answered ${response.status}.`);
}
