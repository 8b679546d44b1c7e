import type { StepState } from "../step.js";

/** These keys tell of columns, and nothing of rows. */
export const isAboutColumns = (key: string): boolean => ["columns seen", "types", "fields"].includes(key);

/** A step's state in one run, which knows what has changed since the last commit. */
export class TrackedState implements StepState {
  readonly #changed = new Set<string>();

  constructor(private readonly values = new Map<string, string>()) {}

  get<T>(key: string): T | undefined {
    const text = this.values.get(key);
    return text === undefined ? undefined : JSON.parse(text);
  }

  set(key: string, value: unknown): void {
    const text = JSON.stringify(value);
    if (text === this.values.get(key)) return;
    this.values.set(key, text);
    this.#changed.add(key);
  }

  delete(key: string): void {
    if (this.values.delete(key)) this.#changed.add(key);
  }

  keys(): string[] {
    return [...this.values.keys()];
  }

  takeChanges(): { key: string; value: string | null }[] {
    const changes = [...this.#changed].map((key) => ({ key, value: this.values.get(key) ?? null }));
    this.#changed.clear();
    return changes;
  }
}
