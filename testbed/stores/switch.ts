import { once } from "node:events";
import net from "node:net";
import type { Site } from "../harness/site.js";

/** A database's address, as a failover moves it: the connections that were open stay so, and carry nothing more. */
export class Switch {
  url = "";
  #port?: number;
  readonly #sockets = new Set<net.Socket>();

  static async before(site: Site, url: string): Promise<Switch> {
    const [own, address] = [new Switch(), new URL(url)];
    own.moveTo(url);
    const server = net.createServer({ allowHalfOpen: true }, (client) => own.#connect(client));
    await once(server.listen(0, "127.0.0.1"), "listening");
    site.onClose(() => {
      server.close();
      for (const socket of own.#sockets) socket.destroy();
    });
    address.port = `${(server.address() as net.AddressInfo).port}`;
    own.url = address.href;
    return own;
  }

  /** With no server, new connections hear nothing either. */
  moveTo(url?: string): void {
    this.#port = url ? Number(new URL(url).port) : undefined;
    for (const socket of this.#sockets) socket.unpipe().pause();
  }

  #connect(client: net.Socket): void {
    this.#sockets.add(client.on("error", () => {}));
    if (!this.#port) return;
    const server = net.connect({ port: this.#port, host: "127.0.0.1", allowHalfOpen: true });
    this.#sockets.add(server.on("error", () => {}));
    client.pipe(server).pipe(client);
  }
}
