const realSetImmediate = setImmediate;

interface Event {
  at: number;
  /** The world stands still until a promise that it returns has settled. */
  run(): unknown;
}

/** Virtual time. Events run one at a time, each once all that the last one set off has come to rest. */
export class Timeline {
  /** Milliseconds since the start. */
  now = 0;
  events = 0;
  /** The next is last. */
  readonly #queue: Event[] = [];

  /** Returns what cancels it. */
  after(ms: number, run: Event["run"]): () => void {
    const event = { at: this.now + Math.max(0, ms || 0), run };
    this.#queue.splice(this.#queue.findLastIndex(({ at }) => at > event.at) + 1, 0, event);
    return () => {
      const index = this.#queue.indexOf(event);
      if (index >= 0) this.#queue.splice(index, 1);
    };
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Passes over a stretch of time, as a suspended machine does: each timer in it fires once, late. */
  skip(ms: number): void {
    this.now += ms;
  }

  /** Runs events until `script` has ended. */
  async run<T>(script: Promise<T>): Promise<T> {
    let ended = false;
    const end = (): void => {
      ended = true;
    };
    script.then(end, end);
    for (;;) {
      await new Promise((resolve) => realSetImmediate(resolve));
      if (ended) return script;
      const event = this.#queue.pop();
      if (!event || event.at === Number.POSITIVE_INFINITY) throw new Error("Everything waits, and nothing is due.");
      this.now = Math.max(this.now, event.at);
      this.events++;
      await event.run();
    }
  }
}
