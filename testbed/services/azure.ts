import { randomBytes } from "node:crypto";
import { ContainerClient, ContainerSASPermissions, StorageSharedKeyCredential } from "@azure/storage-blob";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findNodeProgram } from "./programs.js";
import { Server } from "./server.js";

export interface AzureServer {
  /** The settings and secrets that put a hub's files in a fresh prefix of its container. */
  environment(): NodeJS.ProcessEnv;
  /** A shared access signature for the container, with permissions such as `rl`. */
  token(permissions: string): Promise<string>;
}

/** Azurite, Microsoft's emulator, with the account `plant` and its container `fleet`. */
export async function startAzurite(site: Site): Promise<AzureServer> {
  // The last version for Node 20. It is older than the SDK, whose version of the API it would refuse.
  const program = findNodeProgram("azurite-blob", "azurite@3.35.0");
  const [server, port, key] = [new Server(site, "SIGKILL", true), await freePort(), randomBytes(32).toString("base64")];
  const endpoint = `http://127.0.0.1:${port}/plant`;
  const container = new ContainerClient(`${endpoint}/fleet`, new StorageSharedKeyCredential("plant", key), {
    retryOptions: { maxTries: 1 },
  });
  const flags = ["--silent", "--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"];
  const command = [process.execPath, program, "--blobHost", "127.0.0.1", "--blobPort", `${port}`, ...flags];
  await server.start("env", [`AZURITE_ACCOUNTS=plant:${key}`, ...command], () => container.createIfNotExists());
  return {
    environment: () => ({
      HUBWARD_SECRET_AZURE_STORAGE_KEY: key,
      HUBWARD_STORAGE_URL: `azure://plant/fleet/${randomBytes(4).toString("hex")}`,
      HUBWARD_STORAGE_ENDPOINT: endpoint,
    }),
    async token(permissions) {
      const expiresOn = new Date(Date.now() + 3_600_000);
      const url = await container.generateSasUrl({
        permissions: ContainerSASPermissions.parse(permissions),
        expiresOn,
      });
      return new URL(url).search;
    },
  };
}
