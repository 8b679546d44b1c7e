import { Fault, type FaultBody } from "../../../protocol/fault.js";

export type Message =
  | { call: number; method: string; args: unknown[] }
  | { reply: number; value?: unknown; fault?: FaultBody }
  /** The child cannot go on, and asks to be ended. */
  | { fatal: FaultBody };

/** The methods of `T` as another process calls them. */
export type Args<T, Name extends keyof T> = T[Name] extends (...args: infer Given) => unknown ? Given : never;
export type Result<T, Name extends keyof T> = Promise<T[Name] extends (...args: never) => infer R ? Awaited<R> : never>;

export interface JobHooks {
  faultOf?(error: unknown): Fault;
  /** Called as a job starts. What it returns is called once the job is answered. */
  duringJob?(): () => void;
}

/** One end of the calls between a parent and its child. Each end offers `methods`, and may call the other's. */
export class Channel<Other> {
  readonly #waiting = new Map<number, { resolve(value: never): void; reject(fault: Fault): void }>();
  readonly #answering = new Set<Promise<void>>();
  #calls = 0;

  constructor(
    private readonly send: (message: Message) => void,
    private readonly methods: object | Promise<object>,
    private readonly hooks: JobHooks = {},
  ) {}

  call<Name extends keyof Other & string>(method: Name, ...args: Args<Other, Name>): Result<Other, Name> {
    return new Promise((resolve, reject) => {
      this.#waiting.set(++this.#calls, { resolve, reject });
      this.send({ call: this.#calls, method, args });
    });
  }

  receive(message: Message): void {
    if ("call" in message) {
      const answering = this.#answer(message).finally(() => this.#answering.delete(answering));
      this.#answering.add(answering);
    } else if ("reply" in message) {
      const call = this.#waiting.get(message.reply);
      this.#waiting.delete(message.reply);
      if (message.fault) call?.reject(Fault.fromJSON(message.fault));
      else call?.resolve(message.value as never);
    }
  }

  /** Fails the calls that have no answer yet. */
  fail(reason: Fault): void {
    for (const { reject } of this.#waiting.values()) reject(reason);
    this.#waiting.clear();
  }

  /** Resolves once the other end's calls have all been carried out. */
  async answered(): Promise<void> {
    await Promise.all(this.#answering);
  }

  async #answer({ call, method, args }: Extract<Message, { call: number }>): Promise<void> {
    const { faultOf = Fault.from, duringJob } = this.hooks;
    const done = duringJob?.();
    try {
      const methods = await this.methods;
      this.send({ reply: call, value: await Reflect.apply(Reflect.get(methods, method), methods, args) });
    } catch (error) {
      this.send({ reply: call, fault: faultOf(error).toJSON() });
    } finally {
      done?.();
    }
  }
}
