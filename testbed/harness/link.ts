import { once } from "node:events";
import net from "node:net";

export interface LinkShape {
  /** Each way, shared by all connections. */
  bitsPerSecond?: number;
  roundTripMs?: number;
  /** Drops every connection each time this many more bytes have gone up. */
  cutEveryBytes?: number;
  /** Passes nothing more up once this many bytes have gone, and leaves connections open. */
  silentAfterBytes?: number;
  /** Swallows all that comes back. */
  dropReplies?: boolean;
  /** Refuses connections. */
  down?: boolean;
}

/** One direction of the link. */
interface Wire {
  /** When the last byte accepted will have left. */
  freeAt: number;
  bytes: number;
}

/** What a sender may have waiting for the wire, like a modem's buffer. */
const queueMs = 40;
const sliceMs = 10;

/** A TCP proxy on loopback that behaves like a slow, long or broken link. Change `shape` at any time. */
export class Link {
  readonly up: Wire = { freeAt: 0, bytes: 0 };
  readonly down: Wire = { freeAt: 0, bytes: 0 };
  cuts = 0;
  connections = 0;
  #bytesAtCut = 0;
  readonly #sockets = new Set<net.Socket>();
  readonly #server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => this.#connect(client));

  private constructor(
    private readonly targetPort: number,
    public shape: LinkShape,
  ) {}

  static async to(target: string | number, shape: LinkShape = {}): Promise<Link> {
    const link = new Link(typeof target === "number" ? target : Number(new URL(target).port), shape);
    await once(link.#server.listen(0, "127.0.0.1"), "listening");
    return link;
  }

  get port(): number {
    return (this.#server.address() as net.AddressInfo).port;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  /** Bytes carried, both ways. */
  get bytes(): number {
    return this.up.bytes + this.down.bytes;
  }

  cut(): void {
    this.cuts++;
    this.#bytesAtCut = this.up.bytes;
    for (const socket of this.#sockets) socket.destroy();
  }

  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#server.close(), "close");
  }

  #connect(client: net.Socket): void {
    if (this.shape.down) return void client.destroy();
    this.connections++;
    const server = net.connect({ port: this.targetPort, host: "127.0.0.1", allowHalfOpen: true, noDelay: true });
    for (const socket of [client, server]) {
      this.#sockets.add(socket);
      socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
    }
    // TCP's handshake takes a round trip before the first byte.
    const openAt = performance.now() + (this.shape.roundTripMs ?? 0);
    void this.#carry(client, server, this.up, openAt);
    void this.#carry(server, client, this.down, openAt);
  }

  async #carry(from: net.Socket, to: net.Socket, wire: Wire, openAt: number): Promise<void> {
    let delivered = Promise.resolve();
    const deliver = (at: number, act: () => void): void => {
      delivered = delivered.then(() => until(at)).then(act);
    };
    const oneWayMs = (): number => (this.shape.roundTripMs ?? 0) / 2;
    try {
      await until(openAt);
      for await (const chunk of from.iterator({ destroyOnReturn: false })) {
        for (let rest: Buffer = chunk; rest.length > 0 && !to.destroyed; ) {
          const perMs = (this.shape.bitsPerSecond ?? Number.POSITIVE_INFINITY) / 8000;
          const piece = rest.subarray(0, Math.min(Math.ceil(perMs * sliceMs), rest.length));
          rest = rest.subarray(piece.length);
          wire.freeAt = Math.max(wire.freeAt, performance.now()) + piece.length / perMs;
          deliver(wire.freeAt + oneWayMs(), () => this.#arrive(piece, to, wire));
          await until(wire.freeAt - queueMs);
        }
        await (this.shape.roundTripMs ? undefined : delivered);
        if (to.writableNeedDrain) await drained(to);
        if (to.destroyed) break;
      }
      deliver(performance.now() + oneWayMs(), () => (to.destroyed ? from.destroy() : to.end()));
    } catch {
      deliver(performance.now() + oneWayMs(), () => to.destroy());
    }
  }

  #arrive(piece: Buffer, to: net.Socket, wire: Wire): void {
    const { cutEveryBytes = Number.POSITIVE_INFINITY, silentAfterBytes = Number.POSITIVE_INFINITY } = this.shape;
    if (to.destroyed || (wire === this.down && this.shape.dropReplies)) return;
    const beforeCut = wire === this.up ? this.#bytesAtCut + cutEveryBytes - wire.bytes : Number.POSITIVE_INFINITY;
    const beforeSilence = wire === this.up ? silentAfterBytes - wire.bytes : Number.POSITIVE_INFINITY;
    const passed = piece.subarray(0, Math.max(0, Math.min(piece.length, beforeCut, beforeSilence)));
    wire.bytes += passed.length;
    to.write(passed);
    if (passed.length >= beforeCut) this.cut();
  }
}

function until(at: number): Promise<void> | undefined {
  const ms = at - performance.now();
  return ms > 0 ? new Promise((resolve) => setTimeout(resolve, ms)) : undefined;
}

function drained(socket: net.Socket): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      socket.off("drain", done).off("close", done);
      resolve();
    };
    socket.on("drain", done).on("close", done);
  });
}
