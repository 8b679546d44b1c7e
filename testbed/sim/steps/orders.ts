// Orders from the hub. The link's faults and the drives lose them, repeat them, and bring them out of order.
import type { Rollout } from "../../../hub/fleet/orders/status.js";
import { sha256 } from "../../../protocol/crypto.js";
import { hashOf } from "../promises.js";
import type { Device, World } from "../world.js";
import { newDrive, returnTo, visitDevice, visitHub } from "./drives.js";
import type { Step } from "./step.js";

const fileNames = ["model", "tables/tags"];

export function allowOrders({ machine }: Device): void {
  machine.env.HUBWARD_DEPLOY_ALLOW = "settings,files,logs";
}

async function sendFile({ hub, dice, orderedFiles }: World): Promise<void> {
  const name = dice.pick(fileNames) ?? "";
  const content = `${orderedFiles.length} ${dice.bytes(Math.floor(dice.magnitude(30_000))).toString("hex")}`;
  orderedFiles.push(sha256(content));
  const kept = await hub.call("orders/files", content);
  if (kept?.status === 200) await hub.call("orders/send", { labels: {}, file: { name, ...kept.body } });
}

/** The ack stays on a drive that is in no hurry, so that later orders overtake it. */
async function startLateDrive(world: World, device: Device): Promise<void> {
  const drive = newDrive(world);
  await visitDevice(world, drive, device);
  await visitHub(world, drive);
}

export const orderSteps: Step[] = [
  { name: "file ordered", weight: 4, always: true, take: sendFile },
  {
    name: "settings ordered",
    weight: 2,
    take({ hub, dice }) {
      const text = JSON.stringify({ settings: { sync: { max_backoff: `${dice.between(10, 40)}s` } } });
      return hub.call("deploys", { name: "tuning", labels: {}, text });
    },
  },
  { name: "status asked for", weight: 2, take: ({ hub }) => hub.call("orders/ask", { for: "status", labels: {} }) },
  {
    name: "file withdrawn",
    weight: 0.7,
    take: ({ hub, dice }) => hub.call("orders/withdraw", { name: `file:${dice.pick(fileNames)}`, labels: {} }),
  },
  { name: "orders on a slow drive", weight: 2, always: true, take: startLateDrive },
  {
    name: "an ack comes late, or again",
    weight: 3,
    always: true,
    take(world, device) {
      const drive = world.dice.pick(world.drives);
      return drive && returnTo(world, drive, device);
    },
  },
];

/** A file is whole and never gives way to an earlier one, and no errand is done twice. */
export function checkOrders(world: World): void {
  for (const { machine, model } of world.devices) {
    for (const name of fileNames) {
      const hash = hashOf(machine.disk.root, `inbox/${name}`);
      if (hash === undefined) continue;
      const [now, before = 0] = [world.orderedFiles.indexOf(hash), model.inbox.get(name)];
      if (now < 0) world.fail(`${machine.name}'s inbox/${name} is no file that was sent.`);
      const mayGoBack = model.hasForgotten || world.hubModel.wasRestored;
      if (now < before && !mayGoBack) world.fail(`${machine.name}'s inbox/${name} has gone back to an earlier one.`);
      model.inbox.set(name, now);
    }
    const answers = [...model.artifacts.values()].flatMap(({ path }) => /^answers\/\w+-\d+/.exec(path) ?? []);
    if (new Set(answers).size < answers.length && !model.hasForgotten)
      world.fail(`${machine.name} has answered twice.`);
  }
}

/** What the hub says has been done, has been. Returns what is still to be done, if anything is. */
export async function ordersAwaited(world: World): Promise<string | undefined> {
  const { hub, hubModel, devices } = world;
  // Two devices answer for one spoke, or the hub has forgotten its own orders.
  if (!world.hasOrders || hubModel.wasRestored || world.counts.has("spoke cloned")) return undefined;
  const answer = await hub.node?.api.app.request("/api/v1/deploys", {}, { local: true });
  const { rollouts = [] } = ((await answer?.json()) ?? {}) as { rollouts?: Rollout[] };
  const given = hub.read<{ name: string; text: string | null; files: string | null }>(
    "select * from deployments order by id",
  );
  if (!given) return "the hub is never at rest";
  for (const { id, machine } of devices) {
    const open = rollouts.find(({ spoke, state }) => spoke === id && state !== "applied");
    if (open) return `${open.name} stays ${open.state} on ${id}: ${open.error}`;
    for (const { name, text, files } of new Map(given.map((one) => [one.name, one])).values()) {
      const wanted: unknown = JSON.parse(files ?? "[]")[0]?.sha256;
      if (name.startsWith("file:") && hashOf(machine.disk.root, `inbox/${name.slice(5)}`) !== wanted) {
        return `${id} does not have the last ${name}`;
      }
      const backoff = name === "tuning" && Number.parseInt(JSON.parse(text ?? "").settings.sync.max_backoff, 10);
      if (backoff && machine.node?.uplink.settings.max_backoff !== backoff * 1000)
        return `${id} lacks the last settings`;
    }
  }
  return undefined;
}
