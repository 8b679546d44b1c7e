import type { Socket } from "node:net";
import type pg from "pg";

/** A server's process, told from any other that has had its number. */
export const sessionId = "pid || ' ' || extract(epoch from backend_start)";

export const connectWithinMs = 10_000;
const lookEveryMs = 1000;
/** A statement that has been silent for this long is asked after. */
const silenceMs = 4000;
/** By then the server has ended a silent session itself. */
const forgetAfterMs = 90_000;

/** Sessions that are at work, or have only just finished. The others wait for a client that cannot hear them. */
const working = `select ${sessionId} as id from pg_stat_activity where ${sessionId} = any($1)
  and (wait_event_type is distinct from 'Client' or state_change > clock_timestamp() - interval '2s')`;
/** One that has begun a statement since it was given up is another client's, by way of a pooler. */
const ending = `select pg_terminate_backend(pid)
  from pg_stat_activity join unnest($1::text[], $2::float8[]) as lost (id, ms) on id = ${sessionId}
  where query_start < clock_timestamp() - ms * interval '1ms'`;

interface Waiting {
  client: pg.Client;
  silentSince: number;
  bytesRead: number;
}

const socketOf = (client: pg.Client): Socket => client.connection.stream as Socket;

/** Closes without waiting for the server, which fails whatever is under way. */
export function hangUp(client: pg.Client): void {
  socketOf(client).destroy(new Error("it does not answer"));
}

/** Runs `work` on a connection of its own, which is cut if it all takes too long. */
export async function briefly<T>(client: pg.Client, work: () => Promise<T>): Promise<T> {
  const timer = setTimeout(() => hangUp(client), connectWithinMs);
  try {
    await client.on("error", () => {}).connect();
    return await work();
  } finally {
    clearTimeout(timer);
    void client.end();
    socketOf(client).unref();
  }
}

/**
 * Finds connections that a failover has left open and dead, which TCP takes minutes to do. A time limit would also end
 * a migration or a wait for a lock, so it asks the server, on a new connection, whether a silent statement is running.
 */
export class Watch {
  /** With each one's `sessionId`. */
  readonly #clients = new Map<pg.Client, string>();
  readonly #waiting = new Set<Waiting>();
  /** When each session was given up. If only the path to the server has changed, they still hold their locks. */
  readonly #lost = new Map<string, number>();
  readonly #timer = setInterval(() => this.#look(), lookEveryMs).unref();
  #isAsking = false;

  constructor(private readonly newClient: () => pg.Client) {}

  has(client: pg.Client): boolean {
    return this.#clients.has(client);
  }

  add(client: pg.Client, session: string): void {
    this.#clients.set(client, session);
    client.once("end", () => this.#clients.delete(client));
  }

  during<T>(client: pg.Client, statement: Promise<T>): Promise<T> {
    const waiting = { client, silentSince: performance.now(), bytesRead: socketOf(client).bytesRead };
    this.#waiting.add(waiting);
    return statement.finally(() => this.#waiting.delete(waiting));
  }

  /** After the pools have ended. A goodbye that nobody hears must not keep the process alive. */
  close(): void {
    clearInterval(this.#timer);
    for (const client of this.#clients.keys()) socketOf(client).unref();
  }

  #isSilent(waiting: Waiting): boolean {
    const { bytesRead } = socketOf(waiting.client);
    if (bytesRead !== waiting.bytesRead) Object.assign(waiting, { bytesRead, silentSince: performance.now() });
    return this.#waiting.has(waiting) && performance.now() - waiting.silentSince >= silenceMs;
  }

  async #look(): Promise<void> {
    for (const [session, at] of this.#lost) if (performance.now() - at > forgetAfterMs) this.#lost.delete(session);
    const silent = [...this.#waiting].filter((waiting) => this.#isSilent(waiting));
    if (this.#isAsking || silent.length + this.#lost.size === 0) return;
    this.#isAsking = true;
    const sessions = silent.map(({ client }) => this.#clients.get(client) ?? "");
    const alive = await this.#ask(sessions);
    this.#isAsking = false;
    for (const [at, waiting] of silent.entries()) {
      // One that has been cut already says nothing about those that have been opened since.
      if (!this.#isSilent(waiting) || socketOf(waiting.client).destroyed) continue;
      if (alive.includes(sessions[at] ?? "")) waiting.silentSince = performance.now();
      else this.#giveUpAll();
    }
  }

  /** Which of these sessions are at work. It ends the lost ones on its way. */
  #ask(sessions: string[]): Promise<string[]> {
    const client = this.newClient();
    return briefly(client, async () => {
      const lost = [...this.#lost];
      if (lost.length > 0) {
        await client.query(ending, [lost.map(([session]) => session), lost.map(([, at]) => performance.now() - at)]);
        this.#lost.clear();
      }
      return (await client.query<{ id: string }>(working, [sessions])).rows.map(({ id }) => id);
    }).catch(({ severity, code = "" }: Partial<pg.DatabaseError>) => {
      // A server that only has no room for one more connection is still there.
      return severity && !code.startsWith("57") ? sessions : [];
    });
  }

  /** They share one path, and finding each out in its turn would take minutes. */
  #giveUpAll(): void {
    for (const [client, session] of this.#clients) {
      this.#lost.set(session, performance.now());
      hangUp(client);
    }
  }
}
