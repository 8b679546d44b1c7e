import type { Checked } from "../../pipelines/checked.js";
import { element } from "../dom.js";

const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;
/** These can be read only whole. */
const binary = /\.(parquet|arrow|feather|xlsx|zip|tar|tgz|gz|json|msgpack)$/i;

function base64Of(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

/** A file of lines that is too large gives its first whole ones. */
async function sampleOf(file: File, most: number): Promise<Uint8Array> {
  if (file.size <= most) return new Uint8Array(await file.arrayBuffer());
  const start = new Uint8Array(await file.slice(0, most).arrayBuffer());
  const end = start.lastIndexOf(10) + 1;
  if (binary.test(file.name) || end === 0)
    throw new Error(`${file.name} is over ${(most / 1e6).toFixed(1)} MB, and cannot be cut. Choose a smaller sample.`);
  // In UTF-16LE a line break has a second byte.
  return start.subarray(0, start[end] === 0 && end % 2 === 1 ? end + 1 : end);
}

/** The card in which samples are chosen, and each step's rows are shown. */
export class Preview {
  /** By step. A choice outlasts a moment in which its step cannot be read. */
  readonly #inputs = new Map<string, HTMLInputElement>();
  #sources: string[] = [];
  #most = 0;
  #turn = 0;

  constructor(private readonly ask: (more: object) => Promise<Response>) {
    byId("run-preview").addEventListener("click", () => void this.#run());
  }

  offer({ sources, graph, mostSampleBytes }: Checked): void {
    this.#most = mostSampleBytes;
    if (!graph || String(sources) === String(this.#sources)) return;
    const gone = this.#sources.filter((step) => !sources.includes(step));
    const labels = sources.map((step) => {
      // A step that has been renamed keeps its sample.
      const renamed = this.#inputs.has(step) ? undefined : gone.shift();
      const input =
        this.#inputs.get(renamed ?? step) ?? element("input", { type: "file", onchange: () => this.#run() });
      this.#inputs.delete(renamed ?? step);
      this.#inputs.set(step, input);
      return element("label", {}, `Sample for ${step}`, input);
    });
    this.#sources = sources;
    byId("samples").replaceChildren(...labels);
  }

  markOutdated(): void {
    this.#turn++;
    if (!byId("previewed").hasChildNodes() && !byId("preview-state").textContent) return;
    byId("previewed").classList.add("outdated");
    byId("preview-state").textContent = "The text has changed since this preview.";
  }

  async #run(): Promise<void> {
    const turn = ++this.#turn;
    const [shown, state] = [byId("previewed"), byId("preview-state")];
    shown.classList.add("outdated");
    state.textContent = "Running…";
    try {
      const chosen = this.#sources.flatMap((step) =>
        [...(this.#inputs.get(step)?.files ?? [])].map((file) => ({ step, file })),
      );
      if (chosen.length === 0) throw new Error("Choose a sample file first.");
      const cuts: string[] = [];
      const samples: object[] = [];
      // The small ones first, so that the large one has the room that they leave.
      let room = this.#most;
      for (const [at, { step, file }] of chosen.sort((a, b) => a.file.size - b.file.size).entries()) {
        const bytes = await sampleOf(file, Math.floor(room / (chosen.length - at)));
        room -= bytes.length;
        if (bytes.length < file.size)
          cuts.push(`Only the first ${(bytes.length / 1e6).toFixed(1)} MB of ${file.name} were sent.`);
        samples.push({ step, name: file.name, bytes: base64Of(bytes) });
      }
      const markup = await (await this.ask({ samples })).text();
      if (turn !== this.#turn) return;
      shown.innerHTML = markup;
      shown.classList.remove("outdated");
      state.textContent = cuts.join(" ");
    } catch (error) {
      if (turn === this.#turn) state.textContent = (error as Error).message;
    }
  }
}
