// A browser's own download gives no reason when it fails, so the page takes the file in, and then hands it over.
import { formatBytes } from "../../../../src/platform/text/format.js";
import { button, element } from "../dom.js";
import { partHeader, resultIn } from "./result.js";
import { notice, Waiting } from "./waiting.js";

const longestFault = 16_000;

async function receive(url: string, body: URLSearchParams, waiting: Waiting): Promise<Node[]> {
  const mark = `hubward-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  body.set("mark", mark);
  const response = await fetch(url, { method: "POST", body, headers: partHeader, signal: waiting.signal });
  if (response.redirected) location.reload();
  if (response.redirected) return [];
  if (!response.ok) return resultIn(new DOMParser().parseFromString(await response.text(), "text/html"));

  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.length;
      waiting.progress = `· ${formatBytes(bytes)}`;
      controller.enqueue(chunk);
    },
  });
  // Browsers keep a large blob on disk.
  const file = await new Response(response.body?.pipeThrough(counter)).blob();
  const [, fault] = (await file.slice(-longestFault).text()).split(mark);
  if (fault) {
    const { message, remedy } = JSON.parse(fault);
    return [
      notice("bad", `The download failed after ${formatBytes(bytes)}, and no file was saved. ${message}`, remedy),
    ];
  }
  const [, name = "query"] = /filename="(.*)"/.exec(response.headers.get("content-disposition") ?? "") ?? [];
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const lacks = name.includes("incomplete") ? "Its tables have gaps. Run the query to see which." : "";
  return [notice(lacks ? "warn" : "good", `Downloaded ${name}, ${formatBytes(file.size)}.`, lacks)];
}

/** Shows a download's progress in `status`, and then its outcome. */
export async function download(url: string, body: URLSearchParams, status: HTMLElement): Promise<void> {
  const fields = [...body].map(([name, value]) => element("input", { type: "hidden", name, value }));
  const waiting = new Waiting("Downloading…");
  for (const old of status.querySelectorAll(":scope > :not(.waiting)")) old.remove();
  status.append(waiting.view);
  const outcome = await receive(url, body, waiting).catch(() => {
    if (waiting.signal.aborted) return [notice("off", "The download was cancelled.")];
    const cause = "The connection to the hub was lost, or this browser has no room for a file so large.";
    const failed = notice("bad", "The download failed, and no file was saved.", cause);
    const direct = element("form", { method: "post", action: url }, ...fields);
    direct.append(button("Download straight to disk", () => direct.submit()));
    failed.append(direct);
    return [failed];
  });
  waiting.cancel();
  waiting.view.replaceWith(...outcome);
}
