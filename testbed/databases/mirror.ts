import { expect } from "vitest";
import { testSite } from "../harness/fixture.js";
import { startHub } from "../harness/nodes.js";
import { textRows } from "../live/fixture.js";
import { type Device, startDevice } from "../pipelines/fixture.js";
import { reading, runOrThrow } from "./cases.js";

type Rows = (string | null)[][];

export interface Mirror {
  device: Device;
  /** Runs and syncs, and compares these columns of the hub's `_current` with the source's `rows`. */
  expectCurrent(columns: string[], rows: Rows, story?: string): Promise<void>;
  /** Syncs, and gives the gaps that the hub names in an answer from `_current`. */
  gaps(): Promise<object[]>;
  /** How many snapshots the log has. */
  snapshots(): Promise<number>;
}

/** A spoke that captures a table, and its hub. */
export async function startMirror(options: object): Promise<Mirror> {
  const hub = await startHub(testSite());
  const device = await startDevice({ hub });
  device.define("p", reading(options));
  const sorted = (rows: Rows): string[] => rows.map((row) => JSON.stringify(row)).sort();
  return {
    device,
    async expectCurrent(columns, rows, story) {
      await runOrThrow(device);
      await device.call("POST", "/api/v1/spoke-sync/run");
      // A column that no change has had yet is not on the hub.
      const all = `SELECT * FROM t.out_current UNION ALL BY NAME SELECT ${columns.map((name) => `NULL AS ${name}`)} WHERE false`;
      expect(sorted(await textRows(hub, `SELECT ${columns} FROM (${all})`)), story).toEqual(sorted(rows));
    },
    async gaps() {
      await device.call("POST", "/api/v1/spoke-sync/run");
      const body = { sql: "SELECT count(*) FROM t.out_current" };
      return (await hub.call<{ completeness: { gaps: object[] } }>("POST", "/api/v1/query", body)).completeness.gaps;
    },
    snapshots: async () =>
      (await device.rows("t.out")).filter((row) => row._op === "truncate" && row._seq === "0").length,
  };
}

/** Picks from lists, the same way for the same seed. */
export const picker =
  (random: () => number) =>
  <T>(list: T[]): T =>
    list[Math.floor(random() * list.length)] as T;

/** `HUBWARD_SEEDS=50` tries more. */
export const seeds = Array.from({ length: Number(process.env.HUBWARD_SEEDS ?? 1) }, (_, at) => 7919 * (at + 1));
