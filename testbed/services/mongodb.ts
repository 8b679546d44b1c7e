import fs from "node:fs";
import path from "node:path";
import { MongoClient } from "mongodb";
import { eventually, freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface MongodbMember {
  /** As `host:port`. */
  host: string;
  /** Its data files. */
  folder: string;
  start(): Promise<void>;
  stop(): Promise<void>;
}

export interface MongodbServer {
  /** In the database `plant`, and as `root` where logins are on. */
  url: string;
  client: MongoClient;
  /** The first is the primary. */
  members: MongodbMember[];
}

async function startMember(site: Site, flags: (server: Server) => string[]): Promise<MongodbMember> {
  const program = findProgram({ name: "mongod", conda: "mongodb" });
  const server = new Server(site, "SIGKILL", true);
  const [port, folder] = [await freePort(), path.join(server.folder, "data")];
  fs.mkdirSync(folder);
  const args = [
    ...[`--dbpath=${folder}`, `--port=${port}`, "--bind_ip=127.0.0.1", "--nounixsocket"],
    ...["--wiredTigerCacheSizeGB=0.25", "--setParameter=diagnosticDataCollectionEnabled=false"],
    ...["--setParameter=enableTestCommands=1", ...flags(server)],
  ];
  const start = (): Promise<void> => server.start(program, args, port);
  await start();
  return { host: `127.0.0.1:${port}`, folder, start, stop: () => server.stop() };
}

/** A replica set whose oplog keeps about 1 MB. With no `size` it is a standalone server. */
export async function startMongodb(site: Site, { size = 1, logins = false } = {}): Promise<MongodbServer> {
  function flags(server: Server): string[] {
    const key = server.put("key", "a2V5IG9mIHRoZSBzZXQ");
    fs.chmodSync(key, 0o600);
    const replica = ["--replSet=set", "--oplogSize=1", "--syncdelay=1"];
    return [...(size > 0 ? replica : []), ...(logins ? [`--keyFile=${key}`] : [])];
  }
  const members = await Promise.all(Array.from({ length: size || 1 }, () => startMember(site, flags)));
  const first = await MongoClient.connect(`mongodb://${members[0]?.host}/admin?directConnection=true`);
  try {
    const list = members.map(({ host }, _id) => ({ _id, host, priority: _id === 0 ? 1 : 0 }));
    if (size > 0) await first.db().command({ replSetInitiate: { _id: "set", members: list } });
    await eventually("a primary", async () => (await first.db().command({ hello: 1 })).isWritablePrimary);
    if (logins) await first.db().command({ createUser: "root", pwd: "root-password", roles: ["root"] });
  } finally {
    await first.close();
  }
  const hosts = members.map(({ host }) => host);
  const url = logins ? `mongodb://root:root-password@${hosts}/plant?authSource=admin` : `mongodb://${hosts}/plant`;
  const client = await MongoClient.connect(url, { appName: "application" });
  site.onClose(() => client.close());
  return { url, client, members };
}
