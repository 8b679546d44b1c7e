import type pg from "pg";
import { Fault } from "../../../protocol/fault.js";
import { briefly } from "./postgres-watch.js";

/** Uneven, so that no pooler's order of taking its connections gives each client its own. */
const turns = [0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0];

async function backendOf(client: pg.Client): Promise<number | undefined> {
  return (await client.query<{ pid: number }>("select pg_backend_pid() as pid")).rows[0]?.pid;
}

/**
 * Locks and settings belong to a session, and a pooler in transaction mode gives each session to many clients. It shows
 * itself when a client meets two of the server's processes, or two clients meet one. This leaves nothing in either.
 */
export async function requireOwnSessions(newClient: () => pg.Client, server: string): Promise<void> {
  const [one, other] = [newClient(), newClient()];
  const isShared = await briefly(one, async () => {
    const first = await backendOf(one);
    // PostgreSQL greets a client with the number of its process, and a pooler with one of its own making.
    if (first === (one as pg.Client & { processID?: number }).processID) return false;
    return briefly(other, async () => {
      const own = [first, await backendOf(other)];
      if (own[0] === own[1]) return true;
      for (const turn of turns) if ((await backendOf(turn === 0 ? one : other)) !== own[turn]) return true;
      return false;
    });
  });
  if (!isShared) return;
  const message = `${server} is a pooler in transaction or statement mode, behind which the hub's locks would not hold.`;
  const remedy = "Point state.url at PostgreSQL itself, or give the hub's database pool_mode = session in PgBouncer.";
  throw new Fault("usage", "bad_config", message, remedy);
}
