import { columnsOf } from "../../../../../table/batch.js";
import type { CaptureRun } from "../changes/capture.js";
import { type Stamp, stamped } from "../changes/change-log.js";
import type { ReadOptions } from "../definition.js";
import { type Element, elementAt } from "./bson.js";
import { Documents } from "./documents.js";
import { identityOf } from "./json.js";

/** Writes documents as rows of a change log, a batch at a time. */
export class DocumentLog {
  readonly #documents: Documents;
  readonly #stamps: Stamp[] = [];
  readonly #keys: (string | null)[] = [];

  constructor(
    private readonly run: CaptureRun,
    options: ReadOptions,
  ) {
    this.#documents = new Documents(options, run.context.state);
  }

  get unseen(): string[] {
    return this.#documents.unseen;
  }

  async add(stamp: Stamp, document: Element[]): Promise<void> {
    const id = elementAt(document, "_id");
    this.#stamps.push(stamp);
    this.#keys.push(id ? `[${identityOf(id)}]` : null);
    if (this.#documents.add(document)) await this.flush();
  }

  async flush(): Promise<void> {
    if (this.#stamps.length === 0) return;
    await this.run.emit(stamped(columnsOf(this.#documents.take()), this.#stamps.splice(0), this.#keys.splice(0)));
  }
}
