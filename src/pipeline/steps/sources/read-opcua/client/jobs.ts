// What the daemon asks of the OPC UA client. Each job names a session by a number that the daemon chose.
import { stopping } from "../../../../../platform/children/child.js";
import type { Browsed } from "../../../../listening/source.js";
import type { OpcuaOptions } from "../options.js";
import { browse } from "./browse.js";
import { Connection } from "./connection.js";
import { type Facts, type News, Subscription } from "./subscription.js";

const open = new Map<number, { connection: Connection; subscription: Subscription }>();

async function using<T>(
  id: number,
  work: (connection: Connection, subscription: Subscription) => Promise<T>,
): Promise<T> {
  const { connection, subscription } = open.get(id) ?? {};
  if (!connection || !subscription) throw stopping();
  return work(connection, subscription).catch((error: unknown) => Promise.reject(connection.faultOf(error)));
}

export const jobs = {
  open(id: number, options: OpcuaOptions, dir: string): Promise<void> {
    const connection = new Connection(options, dir);
    open.set(id, { connection, subscription: new Subscription(connection, options) });
    return using(id, () => connection.open());
  },
  subscribe: (id: number): Promise<Facts> => using(id, (_, subscription) => subscription.start()),
  next: (id: number): Promise<News> => using(id, (_, subscription) => subscription.next()),
  browse: (id: number, from: string | undefined): Promise<Browsed> =>
    using(id, (connection) => browse(connection, from)),
  async close(id: number): Promise<void> {
    const closing = open.get(id)?.connection.close();
    open.delete(id);
    await closing;
  },
};
export type Jobs = typeof jobs;
