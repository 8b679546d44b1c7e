import { randomBytes } from "node:crypto";
import { S3Client } from "../../hub/store/s3/client.js";
import { Secrets } from "../../src/platform/settings/secrets.js";
import { realSystem } from "../../src/platform/system/system.js";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

export interface S3Server {
  endpoint: string;
  keys: { id: string; secret: string };
  /** The settings and secrets that put a hub's files in a fresh prefix of its bucket. */
  environment(): NodeJS.ProcessEnv;
  stop(): Promise<void>;
  start(): Promise<void>;
}

/** SeaweedFS, with the bucket `fleet`. */
export async function startS3(site: Site): Promise<S3Server> {
  const program = findProgram({ name: "weed", conda: "seaweedfs" });
  const server = new Server(site, "SIGTERM", true);
  const keys = { id: "hubward", secret: randomBytes(16).toString("hex") };
  const identity = {
    name: "hub",
    credentials: [{ accessKey: keys.id, secretKey: keys.secret }],
    actions: ["Admin", "Read", "Write", "List"],
  };
  const ports = new Map<string, number>();
  for (const part of ["master", "volume", "filer", "s3"]) {
    for (const flag of [`${part}.port`, `${part}.port.grpc`]) ports.set(flag, await freePort());
  }
  const args = [
    ...["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"],
    ...["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.preStopSeconds=0", "-s3", "-s3.port.iceberg=0"],
    `-s3.config=${server.put("s3.json", JSON.stringify({ identities: [identity] }))}`,
    ...[...ports].map(([flag, port]) => `-${flag}=${port}`),
  ];
  const endpoint = `http://127.0.0.1:${ports.get("s3.port")}`;
  const secrets = { HUBWARD_SECRET_S3_ACCESS_KEY_ID: keys.id, HUBWARD_SECRET_S3_SECRET_ACCESS_KEY: keys.secret };
  const system = { ...realSystem, env: secrets };
  const client = new S3Client(
    { system, secrets: new Secrets(server.folder, system) },
    { url: "s3://fleet", endpoint, region: "us-east-1" },
  );
  async function takesWrites(): Promise<unknown> {
    await client.call({ method: "PUT", body: Buffer.alloc(0), expect: [409] });
    return client.call({ method: "PUT", key: "probe", body: randomBytes(4096) });
  }
  const start = (): Promise<void> => server.start(program, args, takesWrites);
  await start();
  const environment = (): NodeJS.ProcessEnv => ({
    ...secrets,
    HUBWARD_STORAGE_URL: `s3://fleet/${randomBytes(4).toString("hex")}`,
    HUBWARD_STORAGE_ENDPOINT: endpoint,
  });
  return { endpoint, keys, environment, start, stop: () => server.stop() };
}
