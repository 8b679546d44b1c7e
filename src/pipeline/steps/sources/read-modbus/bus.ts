import { once } from "node:events";
import net from "node:net";
import type { Duplex } from "node:stream";
import { Fault, messageOf } from "../../../../../protocol/fault.js";
import type { Node } from "../../../../platform/module.js";
import { Mutex } from "../../../../platform/system/mutex.js";
import { closePort, defaultBaud, openPort } from "../read-serial/port.js";
import type { ModbusOptions } from "./options.js";
import type { Span } from "./registers.js";
import { dataBytes, findRtuReply, firstTcpFrame, frameOf, type Reply, type Request, replyIn } from "./wire.js";

const connectMs = 10_000;
const mostHeardBytes = 1024;

interface Asked {
  request: Request;
  reply?: Reply;
  /** Aborts when there is nothing more to wait for. */
  over: AbortController;
}

/** The connection or serial line that some units share. It gives each request its own reply, or none. */
export class Bus {
  /** An RTU reply does not say what it answers, so only one request can be open. */
  readonly isRtu: boolean;
  readonly name: string;
  readonly #turns = new Mutex();
  readonly #connecting = new Mutex();
  readonly #asked = new Map<number, Asked>();
  /** The time that one byte takes, with its start, parity and stop bits. */
  readonly #byteMs: number;
  #stream?: Duplex;
  #heard: Buffer = Buffer.alloc(0);
  #lastId = 0;
  #isClosed = false;

  constructor(
    private readonly options: ModbusOptions,
    private readonly node: Pick<Node, "dir" | "system">,
    private readonly signal: AbortSignal,
  ) {
    this.isRtu = options.device !== undefined || options.framing === "rtu";
    this.name = options.device ?? options.url ?? "";
    this.#byteMs = options.device ? 11_000 / (options.baud ?? defaultBaud) : 0;
  }

  /** Unset if no fitting reply came in time. It throws when the bus itself has failed. */
  read(unit: number, span: Span): Promise<Reply | undefined> {
    return this.isRtu ? this.#turns.run(() => this.#ask(unit, span)) : this.#ask(unit, span);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#connecting.run(async () => this.#stream && closePort(this.#stream));
  }

  async #ask(unit: number, span: Span): Promise<Reply | undefined> {
    const { clock } = this.node.system;
    const stream = await this.#connecting.run(() => this.#open());
    if (this.isRtu) {
      // Frames are told apart by three and a half bytes of silence.
      await clock.sleep(Math.max(2, Math.ceil(3.5 * this.#byteMs)) + 1);
      this.#heard = Buffer.alloc(0);
    }
    this.#lastId = (this.#lastId + 1) & 0xffff;
    const asked: Asked = { request: { ...span, unit, id: this.#lastId }, over: new AbortController() };
    this.#asked.set(asked.request.id, asked);
    if (stream.destroyed) asked.over.abort();
    else stream.write(frameOf(asked.request, this.isRtu));
    await clock.sleep(this.options.timeout + (13 + dataBytes(span)) * this.#byteMs, asked.over.signal);
    // Timers come before input, so a busy daemon would otherwise miss a reply that came in time.
    if (!asked.over.signal.aborted) await new Promise(setImmediate);
    this.#asked.delete(asked.request.id);
    if (asked.reply === undefined && stream.destroyed)
      throw this.#faultOf(stream.errored ?? "it closed the connection");
    return asked.reply;
  }

  /** Many devices close a connection that is idle between polls. That is no outage. */
  async #open(): Promise<Duplex> {
    const { options, signal } = this;
    if (this.#isClosed || signal.aborted) throw this.#faultOf("it was stopped");
    if (this.#stream?.writable) return this.#stream;
    if (this.#stream) await closePort(this.#stream);
    const { device } = options;
    const stream = device ? await openPort({ ...options, device }, this.node.dir, signal) : await this.#connect();
    [this.#stream, this.#heard] = [stream, Buffer.alloc(0)];
    return stream
      .on("data", (bytes: Buffer) => {
        try {
          this.#hear(bytes);
        } catch (error) {
          stream.destroy(error as Error);
        }
      })
      .on("close", () => {
        for (const { over } of this.#asked.values()) over.abort();
      });
  }

  async #connect(): Promise<Duplex> {
    const { hostname, port } = new URL(this.name);
    const host = hostname.replace(/^\[|\]$/g, "");
    const socket = net.connect({ host, port: Number(port), noDelay: true, timeout: connectMs });
    // The `signal` option would leave a listener behind for each connection.
    const stop = (): void => void socket.destroy(new Error("it was stopped"));
    this.signal.addEventListener("abort", stop);
    socket.on("close", () => this.signal.removeEventListener("abort", stop)).on("error", () => {});
    socket.on("timeout", () => socket.destroy(new Error(`no answer in ${connectMs / 1000} s`)));
    await once(socket, "connect").catch((error: unknown) => Promise.reject(this.#faultOf(error)));
    return socket.setTimeout(0);
  }

  #hear(bytes: Buffer): void {
    this.#heard = Buffer.concat([this.#heard, bytes]);
    const answer = (asked: Asked, reply: Reply | undefined): void => {
      asked.reply ??= reply;
      if (reply !== undefined) asked.over.abort();
    };
    if (this.isRtu) {
      this.#heard = this.#heard.subarray(-mostHeardBytes);
      for (const asked of this.#asked.values()) answer(asked, findRtuReply(this.#heard, asked.request));
      return;
    }
    for (let frame = firstTcpFrame(this.#heard); frame; frame = firstTcpFrame(this.#heard)) {
      this.#heard = this.#heard.subarray(frame.size);
      const asked = this.#asked.get(frame.id);
      // A gateway can pass on another unit's late reply under this request's identifier. 0 and 255 name no unit.
      const isOwn =
        [asked?.request.unit, frame.unit].some((unit) => unit === 0 || unit === 255) ||
        frame.unit === asked?.request.unit;
      if (asked && isOwn) answer(asked, replyIn(frame.body, asked.request));
    }
  }

  #faultOf(error: unknown): Fault {
    if (error instanceof Fault) return error;
    const remedy = "Check the cable, the address and the device. A plain serial server needs `framing: rtu`.";
    return new Fault("unavailable", "source_down", `${this.name} cannot be read: ${messageOf(error)}.`, remedy);
  }
}
