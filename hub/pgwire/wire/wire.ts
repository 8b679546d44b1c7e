import type net from "node:net";
import tls from "node:tls";
import { sqlError, violation } from "./errors.js";

/** Reading stops this far ahead. It does not stop sooner, so that a client that leaves in mid-query is noticed. */
const aheadBytes = 1 << 14;
const batchBytes = 1 << 16;
const lingerMs = 2000;

const gone = (): Error => sqlError("08006", "The connection is closed.");

/** One client's socket, with bounded buffers both ways. */
export class Wire {
  readonly address: string | undefined;
  readonly #closed = new AbortController();
  readonly closed = this.#closed.signal;
  #socket: net.Socket;
  #received: Buffer[] = [];
  #receivedBytes = 0;
  #wanted = 0;
  #unsent: Uint8Array[] = [];
  #unsentBytes = 0;
  #wake = (): void => {};

  constructor(socket: net.Socket) {
    this.address = socket.remoteAddress;
    this.#socket = this.#watch(socket);
  }

  #watch(socket: net.Socket): net.Socket {
    socket.on("data", (chunk: Buffer) => {
      this.#received.push(chunk);
      this.#receivedBytes += chunk.length;
      if (this.#receivedBytes >= this.#wanted + aheadBytes) socket.pause();
      this.#wake();
    });
    socket.on("drain", () => this.#wake());
    socket.on("error", () => socket.destroy());
    return socket.on("close", () => {
      this.#closed.abort();
      this.#wake();
    });
  }

  async #until(isMet: () => boolean): Promise<void> {
    while (!isMet()) {
      if (this.closed.aborted) throw gone();
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  async read(length: number): Promise<Buffer> {
    if (this.#receivedBytes < length) {
      this.#wanted = length;
      await this.flush();
      this.#socket.resume();
      await this.#until(() => this.#receivedBytes >= length);
      this.#wanted = 0;
    }
    const all = this.#received.length === 1 ? (this.#received[0] as Buffer) : Buffer.concat(this.#received);
    this.#receivedBytes -= length;
    this.#received = this.#receivedBytes > 0 ? [all.subarray(length)] : [];
    return all.subarray(0, length);
  }

  /** Reads a length and as many bytes. One over `most` is refused before any of them is waited for. */
  async readBody(most: number): Promise<Buffer> {
    const length = (await this.read(4)).readInt32BE() - 4;
    if (length < 0) throw violation("a length is negative");
    if (length > most) throw sqlError("54000", `A message of ${length} bytes is over the limit of ${most}.`);
    return this.read(length);
  }

  async readMessage(most: number): Promise<{ type: string; body: Buffer }> {
    const type = (await this.read(1)).toString("latin1");
    return { type, body: await this.readBody(most) };
  }

  /** The bytes leave with the next flush, or when there is nothing more to read. */
  send(...messages: Uint8Array[]): void {
    this.#unsent.push(...messages);
    for (const { length } of messages) this.#unsentBytes += length;
  }

  #write(): void {
    if (this.#unsentBytes > 0 && this.#socket.writable) this.#socket.write(Buffer.concat(this.#unsent));
    [this.#unsent, this.#unsentBytes] = [[], 0];
  }

  /** Waits until the client has taken what was sent. */
  async flush(): Promise<void> {
    this.#write();
    await this.#until(() => !this.#socket.writableNeedDrain);
    if (this.closed.aborted) throw gone();
  }

  async flushIfFull(): Promise<void> {
    if (this.#unsentBytes >= batchBytes) await this.flush();
  }

  /** Answers a request for TLS with yes. */
  encrypt(secureContext: tls.SecureContext): void {
    // Anyone on the way could have put them there, and they would pass for encrypted.
    if (this.#receivedBytes > 0) throw violation("plain bytes follow the request for TLS");
    this.send(Buffer.from("S"));
    this.#write();
    const plain = this.#socket.removeAllListeners("data");
    this.#socket = this.#watch(new tls.TLSSocket(plain, { isServer: true, secureContext }));
  }

  end(): void {
    this.#write();
    this.#socket.removeAllListeners("data").resume().end();
    setTimeout(() => this.destroy(), lingerMs).unref();
  }

  destroy(): void {
    this.#socket.destroy();
  }
}
