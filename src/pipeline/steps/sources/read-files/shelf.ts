// The files that a rerun may read. It does one run after another, and must not list or open them all for each.
import { Content } from "../../../files/content.js";
import { type Listed, linkFault, listFiles } from "../../../files/list.js";
import type { StepContext } from "../../../step.js";

const freshMs = 30_000;
const shelves = new Map<string, Shelf>();

export class Shelf {
  /** By path, as a read names it. */
  readonly files: Map<string, Listed>;
  readonly #heads = new Map<string, Buffer | undefined>();
  readonly #listedAt: number;

  private constructor(files: Listed[], { run, redact, system }: StepContext) {
    this.files = new Map(files.filter((file) => !linkFault(file, run)).map((file) => [redact(file.path), file]));
    this.#listedAt = system.clock.elapsed();
  }

  /** Only what the version in force may read: the device's fence has passed its glob, and no other. */
  static async of(glob: string, context: StepContext): Promise<Shelf> {
    const { run, system } = context;
    for (const [key, shelf] of shelves) if (system.clock.elapsed() - shelf.#listedAt > freshMs) shelves.delete(key);
    const key = `${run.id} ${glob}`;
    const shelf = shelves.get(key) ?? new Shelf(await listFiles(glob, run.dir, true), context);
    shelves.set(key, shelf);
    return shelf;
  }

  async headOf({ path }: Listed, encoding?: string): Promise<Buffer | undefined> {
    const key = `${encoding} ${path}`;
    if (!this.#heads.has(key)) {
      const content = await Content.open(path, encoding).catch(() => undefined);
      await content?.close();
      this.#heads.set(key, content && Buffer.from(content.head));
    }
    return this.#heads.get(key);
  }
}
