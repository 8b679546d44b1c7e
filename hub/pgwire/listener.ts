import { once } from "node:events";
import net from "node:net";
import tls from "node:tls";
import { Fault, messageOf } from "../../protocol/fault.js";
import { readCertificate } from "../../src/platform/settings/certificate.js";
import { frame, int32 } from "../../src/sql/results/postgres/frames.js";
import { Answers, type Hub } from "./answers.js";
import { Listings } from "./catalog/listing.js";
import { CatalogProcesses } from "./catalog/processes.js";
import { Connection } from "./connection.js";
import { Session } from "./session.js";
import { Client } from "./sign-in.js";
import { Variables } from "./variables.js";
import { errorResponse, sqlError } from "./wire/errors.js";
import { greet } from "./wire/greeting.js";
import { Wire } from "./wire/wire.js";

const signInMs = 10_000;
const mostStrangers = 256;

/** Accepts PostgreSQL's clients, and keeps their number and their time before sign-in within bounds. */
export class Listener {
  address?: string;
  readonly #wires = new Set<Wire>();
  /** Those that have not signed in, oldest first. */
  readonly #strangers = new Set<Wire>();
  /** By the key that cancels their query. */
  readonly #signedIn = new Map<string, { token: string; connection: Connection }>();
  readonly #catalog: CatalogProcesses;
  readonly #listings = new Listings();

  constructor(
    private readonly hub: Hub,
    private readonly mostForToken: number,
  ) {
    this.#catalog = new CatalogProcesses(hub.engine);
  }

  get connections(): number {
    return this.#signedIn.size;
  }

  async run(listen: { host: string; port: number }, signal: AbortSignal): Promise<void> {
    const { node } = this.hub.engine;
    const certificate = readCertificate(node.dir, node.settings);
    const context = certificate && tls.createSecureContext(certificate);
    const serving = new Set<Promise<void>>();
    const server = net.createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
      const served = this.#serve(new Wire(socket), context).finally(() => serving.delete(served));
      serving.add(served);
    });
    await once(server.listen(listen), "listening").catch((cause: unknown) => {
      const remedy = "Stop what uses that address, or change `pgwire.listen`.";
      throw new Fault("usage", "cannot_listen", messageOf(cause), remedy, { cause });
    });
    server.on("error", (err) => node.log.warn({ err }, "cannot accept a PostgreSQL client"));
    const { address, port } = server.address() as net.AddressInfo;
    this.address = `${net.isIPv6(address) ? `[${address}]` : address}:${port}`;
    node.log.info({ address: this.address }, "listening for PostgreSQL clients");
    if (!signal.aborted) await once(signal, "abort");
    server.close();
    for (const wire of this.#wires) wire.destroy();
    await Promise.all([...serving, this.#catalog.close()]);
  }

  #sessionsOf(token: string): Session[] {
    return [...this.#signedIn.values()].flatMap((one) => (one.token === token ? one.connection.session : []));
  }

  /** The longest wait at the address with the most of them gives way, so that a flood shuts out no other machine. */
  #makeRoom(): void {
    const counts = new Map<string | undefined, number>();
    for (const { address } of this.#strangers) counts.set(address, (counts.get(address) ?? 0) + 1);
    const most = Math.max(...counts.values());
    const oldest = [...this.#strangers].find(({ address }) => counts.get(address) === most) as Wire;
    this.#strangers.delete(oldest);
    oldest.destroy();
  }

  async #serve(wire: Wire, context: tls.SecureContext | undefined): Promise<void> {
    const { clock, random } = this.hub.engine.node.system;
    if (this.#strangers.size >= mostStrangers) this.#makeRoom();
    this.#wires.add(wire);
    this.#strangers.add(wire);
    const known = new AbortController();
    void clock.sleep(signInMs, known.signal).then(() => known.signal.aborted || wire.destroy());
    const key = Buffer.concat([int32(random(4).readUInt32BE() >>> 1), random(4)]);
    try {
      const greeting = await greet(wire, context);
      if ("cancels" in greeting) return this.#signedIn.get(greeting.cancels)?.connection.cancel();
      const client = new Client(this.hub, greeting.password, wire.address);
      const { name: token } = await client.signIn();
      if (this.#sessionsOf(token).length >= this.mostForToken) {
        const message = `The token ${token} has ${this.mostForToken} connections already.`;
        throw sqlError("53300", message, "Close some, or raise pgwire.connections.");
      }
      const variables = new Variables(greeting.parameters);
      const answers = new Answers(this.hub, this.#catalog, this.#listings, client, variables);
      const connection = new Connection(
        wire,
        new Session(wire, answers, variables, () => this.#sessionsOf(token)),
        clock,
      );
      known.abort();
      this.#strangers.delete(wire);
      this.#signedIn.set(key.toString("hex"), { token, connection });
      wire.send(frame("R", int32(0)), ...variables.reports(), frame("K", key));
      await connection.serve();
    } catch (error) {
      wire.send(errorResponse(Fault.from(error), "FATAL"));
    } finally {
      known.abort();
      this.#signedIn.delete(key.toString("hex"));
      this.#strangers.delete(wire);
      this.#wires.delete(wire);
      wire.end();
    }
  }
}
