import { sha256 } from "../../../protocol/crypto.js";
import { timeOfRow } from "../model.js";
import { bySteadyName } from "../platform/files.js";
import type { Device, World } from "../world.js";
import { day, type Step, second } from "./step.js";

const rowsInBatch = 3;
const numbers = (from: number): number[] => Array.from({ length: rowsInBatch }, (_, at) => from + at);

function put(world: World, { machine, model }: Device, path: string): void {
  const { dice } = world;
  // Above 256 KiB the hub stages a file, where it journals a smaller one.
  const bytes = dice.bytes(dice.chance(0.12) ? dice.between(100_000, 500_000) : dice.magnitude(30_000) - 1);
  if (machine.isFull) return;
  for (const old of model.artifacts.values()) if (old.path === path) old.goneFromSpoke = true;
  machine.disk.put(`data/${path}`, bytes);
  model.add({ path, sha256: sha256(bytes) });
  world.note(`${machine.name}: data/${path} gets ${bytes.length} bytes`, "file");
}

export function putFiles(world: World, device: Device): void {
  for (let left = world.dice.magnitude(4); left > 0; left--) {
    const folder = world.dice.pick(["", "camera/", "camera/2030/01/", "logs/"]);
    put(world, device, `${folder}${world.dice.bytes(4).toString("hex")}.bin`);
  }
}

/** Sends a batch, or the last one again under its key if that had no answer. */
export async function writeRows({ machine, model }: Device): Promise<void> {
  const rows = model.tables.written;
  const body = numbers(rows.acknowledged).map((n) => `written n=${n}i ${timeOfRow(n)}000000\n`);
  rows.sent = rows.acknowledged + rowsInBatch;
  const headers = { "idempotency-key": `${rows.acknowledged}` };
  const answer = await machine.call("write/line-protocol?db=plant", body.join(""), headers);
  if (answer?.status !== 204) return;
  for (const n of numbers(rows.acknowledged)) rows.takenAt[n] = machine.trueTime();
  rows.acknowledged = rows.sent;
}

/** The hub's rollup keeps each row's number, so that it can be checked as its source is. */
export const rollupPipeline = JSON.stringify({
  on_arrival: "plant.written",
  steps: [
    {
      rollup: {
        ...{ source: "plant.written", every: "1h", table: "plant.hourly" },
        query: "SELECT time_bucket(INTERVAL 1 HOUR, time) AS time, _spoke AS ship, n FROM plant.written",
      },
    },
  ],
});

/** A broken pipeline filters by a column that its source does not have. */
export function installPipeline({ machine, sensors }: Device, isBroken = false): void {
  const filters = isBroken ? [{ filter: "absent > 0" }] : [];
  const steps = [
    { read_files: { glob: bySteadyName(`${sensors.root}/pumps.csv`) } },
    ...filters,
    { write: { table: "plant.logged" } },
  ];
  if (!sensors.has("pumps.csv")) sensors.put("pumps.csv", "time,n\n");
  machine.disk.put("pipelines/pumps.yaml", JSON.stringify({ every: "1h", steps }));
}

function appendRows({ machine, model, sensors }: Device): void {
  const rows = model.tables.logged;
  for (const n of numbers(rows.sent)) {
    sensors.put("pumps.csv", `${new Date(timeOfRow(n)).toISOString()},${n}\n`, "a");
    rows.takenAt[n] = machine.trueTime();
  }
  rows.acknowledged = rows.sent += rowsInBatch;
}

export async function logRows(device: Device): Promise<void> {
  appendRows(device);
  await device.machine.call("pipelines/pumps/runs", { wait: true });
}

/** Has the device find and send what it has, now. */
export async function deliver({ machine, isOffline }: Device): Promise<void> {
  await machine.call(isOffline ? "write/line-protocol/flush" : "spoke-sync/run");
}

export const dataSteps: Step[] = [
  { name: "files", weight: 8, always: true, take: putFiles },
  { name: "write", weight: 8, always: true, tables: true, take: (_, device) => writeRows(device) },
  { name: "pipeline run", weight: 5, tables: true, take: (_, device) => logRows(device) },
  { name: "rows wait for a run", weight: 2, tables: true, take: (_, device) => appendRows(device) },
  {
    name: "pipeline edited",
    weight: 1,
    tables: true,
    take: ({ dice }, device) => device.machine.isFull || installPipeline(device, dice.chance(0.6)),
  },
  { name: "sync", weight: 4, take: (_, device) => deliver(device) },
  { name: "compaction", weight: 2, tables: true, take: ({ hub }) => hub.call("compact") },
  { name: "wait", weight: 5, always: true, take: ({ dice, timeline }) => timeline.sleep(dice.magnitude(20) * second) },
  {
    name: "days pass",
    weight: 4,
    always: true,
    take: ({ dice, timeline }) => timeline.skip(dice.between(0, 12 * day)),
  },
  {
    name: "overwrite",
    weight: 1,
    take(world, device) {
      const old = world.dice.pick([...device.model.artifacts.values()].filter(({ path }) => path.endsWith(".bin")));
      if (old) put(world, device, old.path);
    },
  },
];
