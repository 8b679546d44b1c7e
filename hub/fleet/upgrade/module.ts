import { Readable } from "node:stream";
import { deltaName, signedRelease } from "../../../protocol/release/release.js";
import { defineModule } from "../../../src/platform/module.js";
import type { HubNode } from "../../receive/node.js";
import { type Aim, aim, spokesOf } from "../orders/aim.js";
import { type Given, giveOrder } from "../orders/give.js";
import { whyUnable } from "../orders/targets.js";
import { createPackages, keepPackages, keptPackages, readKeptPackage, sweepPackages, upgradeName } from "./packages.js";
import { type Survey, type UpgradeRequest, upgradeRequest } from "./requests.js";
import { upgradeRoute } from "./routes.js";

async function survey(node: HubNode, given: Aim): Promise<Survey> {
  const spokes = (await spokesOf(node, given)).map((spoke) => ({
    ...{ spoke: spoke.id, version: spoke.vitals?.version, package: spoke.vitals?.package },
    unable: whyUnable(spoke, { kind: "upgrade" }) !== undefined,
  }));
  return { spokes, kept: (await keptPackages(node)).map(({ listing }) => listing) };
}

async function upgrade(node: HubNode, body: UpgradeRequest, by: string): Promise<Given> {
  const { release, deltas, packages, dry_run } = body;
  // The hub has no say in which keys count, so it checks only the form.
  signedRelease.peek(Buffer.from(release), "The package's signature");
  const text = JSON.stringify({ release });
  const own = Object.fromEntries(
    deltas.flatMap(({ file, spokes }) =>
      spokes.map((spoke) => [spoke, { text, files: [{ name: deltaName, ...file }] }]),
    ),
  );
  if (!dry_run) await keepPackages(node, packages);
  return giveOrder(node, { name: upgradeName, kind: "upgrade", text, own, aim: body, dry_run }, by);
}

/** Upgrades for spokes. The command makes the deltas, since that takes more memory than a daemon should keep. */
export const upgrades = defineModule({
  name: "upgrade",
  migrations: [createPackages],
  open(node: HubNode) {
    const { api, loops } = node;
    const admin = { access: "admin", maxBodyBytes: 16 << 20 } as const;
    const surveying = { ...admin, summary: "Says which package each spoke has, and which the hub keeps.", body: aim };
    api.post(`${upgradeRoute}/survey`, surveying, ({ body }) => survey(node, body));
    const reading = { ...admin, summary: "Gives a package that the hub keeps." };
    api.get(`${upgradeRoute}/packages/:listing`, reading, async ({ c }) => {
      const chunks = await readKeptPackage(node, c.req.param("listing") ?? "");
      return new Response(Readable.toWeb(Readable.from(chunks)) as ReadableStream);
    });
    const giving = {
      ...admin,
      summary: "Has spokes install a signed package, from kept deltas.",
      body: upgradeRequest,
    };
    api.post(upgradeRoute, giving, ({ body, caller }) => upgrade(node, body, caller.name));

    const sweep = { job: "sweep the packages of upgrades", everyMs: 86_400_000, firstMs: 3_600_000 };
    return { run: (signal) => loops.repeat(sweep, signal, () => sweepPackages(node)) };
  },
});
