import fs from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { command } from "../harness/commands.js";
import { parquet } from "../harness/sql.js";
import { exportTo, fleet, importFrom } from "./fixture.js";

test.each([{}, { encrypt: true }, { format: "arc" }])(
  "whatever the umask, any user can read a drive and write its acks (%o)",
  async (options) => {
    const umask = process.umask(0o077);
    onTestFinished(() => void process.umask(umask));
    const { hub, spoke, drive } = await fleet();
    spoke.put("plant/pumps/2026/01/02/03/a.parquet", await parquet("SELECT 1 AS n"));
    await command(spoke.dir, ["drive", "init", drive()]);
    await exportTo(spoke, path.join(drive(), "north/ships"), options);
    await importFrom(hub, drive());
    const names = ["", ...fs.readdirSync(drive(), { recursive: true })];
    expect(names.some((name) => /ack\.\w+$/.test(name))).toBe(true);
    for (const name of names) {
      const stat = fs.statSync(path.join(drive(), name));
      expect([name, stat.mode & 0o777]).toEqual([name, stat.isDirectory() ? 0o777 : 0o644]);
    }
    expect(fs.statSync(hub.data("ship/plant/pumps/2026/01/02/03/a.parquet")).mode & 0o077).toBe(0);
  },
);
