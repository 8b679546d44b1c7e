import type { Absent } from "../../hub/records/ledger/absent.js";
import { absentEntries } from "../../hub/records/ledger/absent.js";
import { decodeJoinCode } from "../../protocol/join-code.js";
import { tableOf } from "../../protocol/names.js";
import { joinHub } from "../../spoke/init.js";
import { diskBytes } from "./disk.js";
import { type Artifact, isIn, keyOf, type Rows } from "./model.js";
import { checkPromises, hashOf, hubKey, hubRows, outboxOf } from "./promises.js";
import { stillAwaited } from "./questions.js";
import { installPipeline, writeRows } from "./steps/data.js";
import { newDrive, roundTrip } from "./steps/drives.js";
import { checkOrders, ordersAwaited } from "./steps/orders.js";
import { liftPolicies } from "./steps/policies.js";
import { day, second } from "./steps/step.js";
import type { Device, World } from "./world.js";

const mostRounds = 8;
/** The refusals whose documented remedy is a new join code. */
const needsJoining = ["unknown_hub_key", "bad_mac"];

export async function startAll(world: World, chance = 1): Promise<void> {
  for (const machine of world.machines) {
    if (machine.node || !world.dice.chance(chance)) continue;
    if (machine === world.hub) world.hubModel.hashed.clear();
    await machine.start();
  }
}

async function joinAgain(world: World, id: string): Promise<void> {
  const answer = await world.hub.call<{ join: string }>(`sync-spokes/${id}/rotate`);
  for (const { machine } of world.devices.filter((device) => device.id === id)) {
    await machine.stop();
    await joinHub(machine.disk.root, machine.newSystem(), decodeJoinCode(answer?.body.join ?? ""));
    await machine.start();
  }
}

/** An artifact that both copies of are gone: the device's by the simulator or by retention, the hub's by the simulator. */
function isBeyondSaving(world: World, { id, machine }: Device, artifact: Artifact): boolean {
  if (hashOf(machine.disk.root, `data/${artifact.path}`) === artifact.sha256) return false;
  return artifact.goneFromSpoke === true || world.hubModel.taken.has(hubKey(id, artifact));
}

/** Why this device's artifacts are not all accounted for, if they are not. */
function unsettled(world: World, device: Device, absent?: Absent): string | undefined {
  const { id, model, machine } = device;
  const [outbox, rows] = [outboxOf(device), hubRows(world)];
  const gaps = world.hub.read<Artifact & { state: string }>("select * from gaps where spoke_id = ?", id);
  if (!outbox || !rows || !gaps) return "it or the hub is never at rest";
  const waiting = outbox.find(({ state }) => ["pending", "in_flight", "exported"].includes(state));
  if (waiting) return `${keyOf(waiting)} stays ${waiting.state}`;
  const held = new Set(rows.map((row) => hubKey(row.spoke_id, row)).filter((key) => !world.hubModel.damaged.has(key)));
  const reported = new Set(gaps.map(keyOf));
  for (const artifact of model.artifacts.values()) {
    if (held.has(hubKey(id, artifact))) continue;
    if (!isBeyondSaving(world, device, artifact)) return `${keyOf(artifact)} never reaches the hub`;
    // A restored hub cannot name what the device has pruned since. It counts the entries instead.
    if (absent?.lost && !outbox.some((row) => keyOf(row) === keyOf(artifact))) continue;
    if (artifact.isDeclared && !reported.has(keyOf(artifact))) return `${keyOf(artifact)} is lost in silence`;
  }
  const missing = gaps.find(({ state }) => state === "missing");
  if (missing && !model.hasForgotten) return `the hub waits for ${keyOf(missing)} for ever`;
  return machine.disk
    .files()
    .find((name) => name.endsWith(".wal"))
    ?.concat(" is never flushed");
}

async function checkTable(world: World, device: Device, table: string, rows: Rows): Promise<void> {
  const { id, model } = device;
  const sql = `SELECT n, count(*) FROM plant.${table} WHERE _spoke = '${id}' GROUP BY n`;
  const answer = await world.hub.call<{ data?: [number, number][] }>("query", { sql });
  const counts = new Map(answer?.body.data);
  const held = new Set(hubRows(world)?.map((row) => hubKey(row.spoke_id, row)));
  const hasLostFile = [...model.artifacts.values()].some((artifact) => {
    const key = hubKey(id, artifact);
    return tableOf(artifact.path) === `plant.${table}` && (!held.has(key) || world.hubModel.damaged.has(key));
  });
  for (let n = 0; n < rows.acknowledged; n++) {
    const count = counts.get(n) ?? 0;
    const isExcused = count === 0 ? hasLostFile || isIn(rows.mayBeLost, n) : isIn(rows.mayRepeat, n);
    if (count !== 1 && !isExcused) world.fail(`Row ${n} of ${id}'s ${table} is on the hub ${count} times.`);
    counts.delete(n);
  }
  if (counts.size > 0) world.fail(`${id}'s ${table} has rows that nobody wrote: ${[...counts.keys()]}.`);
}

/** What a person does: carry a drive, and follow the remedies that the nodes print. */
async function attend(world: World, device: Device, round: number): Promise<void> {
  const { machine, model, id } = device;
  if (model.tables.written.sent > model.tables.written.acknowledged) await writeRows(device);
  if (device.isOffline) await roundTrip(world, device, newDrive(world));
  // Five damaged deliveries fail an artifact. A bit that flips in a frame's header leaves it unconfirmed, not mismatched.
  const damaged = world.counts.has("flipped bit") ? /SHA-256|did not confirm/ : /SHA-256/;
  for (const { path, state, last_error } of outboxOf(device) ?? []) {
    if (state === "failed" && damaged.test(last_error ?? "")) await machine.call("spoke-sync/ledger/requeue", { path });
  }
  const isRefused = needsJoining.includes(machine.node?.uplink.health.fault?.code ?? "");
  // By drive, the refusal is on the hub's screen.
  const mayBeRefused = device.isOffline && round === 2;
  const mayNeedJoining = world.hubModel.wasRestored || world.counts.has("secret rotated");
  if (round > 0 && mayNeedJoining && (isRefused || mayBeRefused)) await joinAgain(world, id);
}

/** Once the world has healed, only named losses keep an answer from being complete. */
async function becomeComplete(world: World, healedAt: number): Promise<void> {
  const { timeline, devices, hubModel } = world;
  // The hub waits for ever for what only a forgotten part of a ledger declared.
  if (hubModel.wasRestored || devices.some(({ model }) => model.hasForgotten)) return;
  const isDestroyed = (one: Artifact): unknown => one.goneFromSpoke && tableOf(one.path);
  const mayHaveLosses =
    hubModel.taken.size > 0 || devices.some(({ model }) => [...model.artifacts.values()].some(isDestroyed));
  const demand = { through: world.counts.has("clock jump") ? undefined : healedAt, mayHaveLosses };
  let problem = await stillAwaited(world, demand);
  for (let round = 1; problem && round < mostRounds; round++) {
    timeline.skip(day);
    await timeline.sleep(10 * second);
    for (const device of devices) await attend(world, device, round);
    await timeline.sleep(10 * second);
    problem = await stillAwaited(world, demand);
  }
  if (problem) world.fail(`The world has healed, and ${problem}`);
  else world.note("all is complete", "complete when healed");
}

/** Ends every fault, lets the daemons run, and demands that all is accounted for. */
export async function converge(world: World): Promise<void> {
  const { timeline, devices, hub } = world;
  world.note("the world heals");
  for (const machine of world.machines) {
    [machine.doom, machine.disk.free] = [undefined, diskBytes / 2];
  }
  for (const { link } of [...devices, ...(world.upstream ? [world.upstream] : [])])
    Object.assign(link, { isDown: false, weather: [], bytesPerMs: 10_000 });
  for (const device of world.hasTables ? devices : []) installPipeline(device);
  await liftPolicies(world);
  await startAll(world);
  const healedAt = hub.trueTime();
  let problem: string | undefined;
  for (let round = 0; round < mostRounds && !world.failure; round++) {
    // Long enough for any backoff at first, and then for a lost drive to be given up.
    timeline.skip(round < 2 ? day : 50 * day);
    await timeline.sleep(10 * second);
    for (const device of devices) await attend(world, device, round);
    if (world.hasTables) await timeline.sleep(35 * second);
    checkPromises(world);
    const absent = hub.node && (await absentEntries(hub.node.db));
    problem = devices.flatMap(
      (device) => unsettled(world, device, absent?.get(device.id))?.concat(` (${device.machine.name})`) ?? [],
    )[0];
    if (world.hasOrders) checkOrders(world);
    problem ??= await ordersAwaited(world);
    if (problem) world.log(`round ${round}: ${problem}`);
    else if (round > 0 || !(world.hasTables || world.hubModel.wasRestored)) break;
  }
  if (problem && world.isTraced) {
    for (const device of devices) world.log(`${device.machine.name}'s outbox: ${JSON.stringify(outboxOf(device))}`);
    for (const table of ["epochs", "gaps", "artifacts"])
      world.log(`${table}: ${JSON.stringify(hub.read(`select * from ${table}`))}`);
  }
  if (problem) return world.fail(`The fleet does not converge: ${problem}.`);
  for (const device of devices) {
    for (const [table, rows] of Object.entries(device.model.tables)) {
      if (rows.sent > 0) await checkTable(world, device, table, rows);
    }
  }
  if (world.hasTables) await becomeComplete(world, healedAt);
  const verified = await hub.call<{ problems: { subject: string; problem: string }[] }>("verify");
  const [finding] = verified?.body.problems ?? [];
  if (finding && world.hubModel.damaged.size === 0) world.fail(`verify: ${finding.subject}: ${finding.problem}`);
}
