import { randomBytes } from "node:crypto";
import { CreateBucketCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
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
  // A clean stop takes half a minute, and only a restart needs one.
  const server = new Server(site, "SIGKILL", true);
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
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const credentials = { accessKeyId: keys.id, secretAccessKey: keys.secret };
  const client = new S3Client({
    endpoint,
    credentials,
    region: "us-east-1",
    forcePathStyle: true,
    defaultsMode: "standard",
  });
  site.onClose(() => client.destroy());
  async function takesWrites(): Promise<unknown> {
    // After a restart the bucket is there already.
    await client.send(new CreateBucketCommand({ Bucket: "fleet" })).catch(() => {});
    return client.send(new PutObjectCommand({ Bucket: "fleet", Key: "probe", Body: randomBytes(4096) }));
  }
  const start = (): Promise<void> => server.start(program, args, takesWrites);
  await start();
  const environment = (): NodeJS.ProcessEnv => ({
    ...secrets,
    AWS_EC2_METADATA_DISABLED: "true",
    HUBWARD_STORAGE_URL: `s3://fleet/${randomBytes(4).toString("hex")}`,
    HUBWARD_STORAGE_ENDPOINT: endpoint,
  });
  return { endpoint, keys, environment, start, stop: () => server.stop("SIGTERM") };
}
