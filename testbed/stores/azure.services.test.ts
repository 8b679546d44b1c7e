import { afterAll, beforeAll, expect, test } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { Site } from "../harness/site.js";
import { type AzureServer, startAzurite } from "../services/azure.js";
import { bucketContract } from "./bucket-contract.js";
import { contract } from "./contract.js";

const servers = new Site();
let azure: AzureServer;
beforeAll(async () => {
  azure = await startAzurite(servers);
});
afterAll(() => servers.close());

contract(async () => azure.environment());
bucketContract(() => azure.environment());

test.for([
  ["rwdl", true],
  ["rwd", false],
  ["rl", false],
])("`doctor` says whether a token with the permissions %s will do, and never shows it", async ([permissions, ok]) => {
  const token = await azure.token(permissions);
  const env = { ...azure.environment(), HUBWARD_SECRET_AZURE_SAS_TOKEN: token };
  const { store } = (await startHub(testSite(), { system: { env } })).node;
  const checks = await store.service.doctor();
  expect(checks).toMatchObject([{ ok }]);
  expect(JSON.stringify(checks)).not.toContain("sig=");
  expect(store.uriOf("a")).toMatch(/^abfss:\/\/fleet@plant\.dfs\.core\.windows\.net\/\w+\/a$/);
});
