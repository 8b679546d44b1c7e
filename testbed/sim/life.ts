export const haltedMessage = "This process has been killed.";

/** One process, from its start to its end. After that nothing that it waits for ever comes. */
export class Life {
  isOver = false;
  readonly #cleanups = new Set<() => void>();

  /** Returns what takes the cleanup back. */
  onEnd(cleanup: () => void): () => void {
    this.#cleanups.add(cleanup);
    return () => void this.#cleanups.delete(cleanup);
  }

  end(): void {
    this.isOver = true;
    for (const cleanup of this.#cleanups) cleanup();
    this.#cleanups.clear();
  }

  /** Code that was in mid-stride at the end runs on until its next wait. This keeps it from doing anything. */
  refuseIfOver(): void {
    if (this.isOver) throw new Error(haltedMessage);
  }

  /** For an onlooker: the result, or `undefined` if the process ends first. */
  outcomeOf<T>(work: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const forget = this.onEnd(() => resolve(undefined));
      if (this.isOver) resolve(undefined);
      work.then(resolve, reject).finally(forget);
    });
  }
}
