import { z } from "zod";
import { plainText } from "../../../protocol/names.js";
import { orderLimits, orderName, orderTopics } from "../../../protocol/orders.js";
import { bodyOf, tooLarge } from "../../../src/platform/http/body.js";
import { defineModule } from "../../../src/platform/module.js";
import { isoTime } from "../../../src/platform/text/format.js";
import type { HubNode } from "../../receive/node.js";
import { surveyPart } from "../health/module.js";
import { deploy, deployRequest } from "./deploy.js";
import { askFor, fetchesFor } from "./fetch/by-path.js";
import { askForStretch, spellOutStretches, stretchesFor, stretchRequest } from "./fetch/by-time.js";
import { keepFile, sweepFiles } from "./files.js";
import { deploysFor, enclosuresFor, ordersFor } from "./orders.js";
import { ask, askRequest, send, sendRequest, withdraw, withdrawRequest } from "./requests.js";
import { deployRoute, orderFilesRoute, ordersRoute } from "./routes.js";
import { addFetchByTime, addOrderKinds, createDeployTables, deployDb } from "./schema.js";
import { filesNeeded, rollouts } from "./status.js";
import { Waves } from "./waves.js";

const sweepEveryMs = 3_600_000;
const wavesEveryMs = 2000;

function addGivingRoutes(node: HubNode, waves: Waves): void {
  const { api } = node;
  const admin = (summary: string) => ({ summary, access: "admin" as const, maxBodyBytes: 16 << 20 });
  api.post(
    deployRoute,
    { ...admin("Assigns a pipeline, sync rules or settings to spokes."), body: deployRequest },
    (call) => deploy(node, call.body, call.caller.name),
  );
  api.post(orderFilesRoute, admin("Keeps a file for an order, and gives its hash and size."), ({ c }) => {
    if (Number(c.req.header("content-length")) > orderLimits.fileBytes) throw tooLarge(orderLimits.fileBytes);
    return keepFile(node, bodyOf(c));
  });
  api.post(`${ordersRoute}/send`, { ...admin("Sends a kept file to spokes' inboxes."), body: sendRequest }, (call) =>
    send(node, call.body, call.caller.name),
  );
  api.post(`${ordersRoute}/ask`, { ...admin("Asks spokes for logs, doctor or status."), body: askRequest }, (call) =>
    ask(node, call.body, call.caller.name),
  );
  const withdrawing = admin("Takes an order back from spokes, with what it put there.");
  api.post(`${ordersRoute}/withdraw`, { ...withdrawing, body: withdrawRequest }, (call) =>
    withdraw(node, call.body, call.caller.name),
  );
  const body = z.strictObject({ name: orderName });
  api.post(`${ordersRoute}/continue`, { ...admin("Lets a rollout's next wave go now."), body }, (call) =>
    waves.continue(call.body.name),
  );
  api.post(`${ordersRoute}/stop`, { ...admin("Holds back a rollout's later waves."), body }, (call) =>
    waves.stop(call.body.name, call.caller.name),
  );
}

function addReadingRoutes(node: HubNode, waves: Waves): void {
  const { api } = node;
  const query = z.object({ name: orderName.optional() });
  const summary = "Says how far each spoke has come with each order.";
  api.get(deployRoute, { summary, access: "read", query }, async ({ query: { name } }) => {
    await waves.look();
    return { rollouts: await rollouts(node, name), waves: await waves.underWay(name) };
  });
  api.get(
    `${deployRoute}/history`,
    { summary: "Lists every order given, newest first.", access: "admin", query },
    async (call) => {
      const all = deployDb(node.db)
        .selectFrom("deployments")
        .select(["name", "version", "kind", "text", "labels", "spokes", "params", "files", "created_at", "created_by"])
        .orderBy("id", "desc");
      const rows = await (call.query.name ? all.where("name", "=", call.query.name) : all).limit(1000).execute();
      const parsed = (text: string | null): unknown => (text === null ? undefined : JSON.parse(text));
      return {
        deployments: rows.map((row) => ({
          ...{ ...row, labels: parsed(row.labels), spokes: parsed(row.spokes), params: parsed(row.params) },
          ...{ files: parsed(row.files), created_at: isoTime(row.created_at) },
        })),
      };
    },
  );
}

function addFetchRoutes(node: HubNode): void {
  const { api } = node;
  const asking = { summary: "Asks a spoke for an artifact that it holds back.", access: "admin" } as const;
  const body = z.strictObject({ artifact: plainText(1200) });
  api.post("/api/v1/fetch", { ...asking, body }, (call) => askFor(node, call.body.artifact));
  const byTime = { summary: "Asks spokes for what they hold back of a stretch of time.", access: "admin" } as const;
  api.post("/api/v1/fetch/stretch", { ...byTime, body: stretchRequest }, (call) => askForStretch(node, call.body));
}

/** Orders for spokes, and requests for what they hold back. Both ride in receipts. */
export const deploying = defineModule({
  name: "deploy",
  migrations: [createDeployTables, addFetchByTime, addOrderKinds],
  needs: { survey: surveyPart },
  open(node: HubNode, _settings, { survey }) {
    const { notices, loops } = node;
    const waves = new Waves(node, survey);
    notices.provide(orderTopics.orders, async (spoke, _heard, epoch) => {
      await waves.beforeContact();
      return ordersFor(node, spoke, epoch);
    });
    notices.provide(orderTopics.deploy, async (spoke, heard) => {
      if (orderTopics.orders in heard) return undefined;
      await waves.beforeContact();
      return deploysFor(node, spoke);
    });
    notices.enclose((spoke) => enclosuresFor(node, spoke));
    notices.provide(orderTopics.fetch, async (spoke, heard) => {
      if (!(orderTopics.stretches in heard)) await spellOutStretches(node, spoke);
      return fetchesFor(node, spoke, heard[orderTopics.fetch] ?? "");
    });
    notices.provide(orderTopics.stretches, (spoke) => stretchesFor(node, spoke));

    addGivingRoutes(node, waves);
    addReadingRoutes(node, waves);
    addFetchRoutes(node);
    return {
      async run(signal) {
        const sweep = { job: "sweep the files of orders", everyMs: sweepEveryMs, firstMs: 60_000 };
        await Promise.all([
          loops.repeat({ job: "follow rollouts", everyMs: wavesEveryMs }, signal, () => waves.look()),
          loops.repeat(sweep, signal, () => sweepFiles(node, () => filesNeeded(node))),
        ]);
      },
    };
  },
});
