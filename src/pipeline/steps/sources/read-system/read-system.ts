import fs from "node:fs";
import os from "node:os";
import { Fault, messageOf } from "../../../../../protocol/fault.js";
import { batchOfRows } from "../../../../table/batch.js";
import type { Type, Value } from "../../../../table/types.js";
import type { Step, StepContext } from "../../../step.js";

const cpuSampleMs = 200;

function cpuTimes(): { idle: number; total: number } {
  const times = os.cpus().map((cpu) => cpu.times);
  const sum = (of: (time: (typeof times)[number]) => number): number => times.reduce((all, time) => all + of(time), 0);
  return {
    idle: sum((time) => time.idle),
    total: sum(({ user, nice, sys, idle, irq }) => user + nice + sys + idle + irq),
  };
}

/** Bytes since boot over every interface but loopback. Only Linux tells. */
function networkBytes(): [received: Value, sent: Value] {
  if (!fs.existsSync("/proc/net/dev")) return [null, null];
  const rows = fs
    .readFileSync("/proc/net/dev", "utf8")
    .split("\n")
    .filter((line) => /^\s*(?!lo:)\S+:/.test(line));
  const counters = rows.map((line) =>
    line
      .slice(line.indexOf(":") + 1)
      .trim()
      .split(/\s+/),
  );
  const sum = (index: number): bigint => counters.reduce((all, fields) => all + BigInt(fields[index] ?? 0), 0n);
  return [sum(0), sum(8)];
}

export function open({ disk }: { disk?: string }, context: StepContext): Step {
  const { clock } = context.system;
  return {
    async read() {
      const before = cpuTimes();
      await clock.sleep(cpuSampleMs);
      const after = cpuTimes();
      const busy = 1 - (after.idle - before.idle) / (after.total - before.total);
      const space = await fs.promises.statfs(disk ?? context.run.dir, { bigint: true }).catch((error: unknown) => {
        throw new Fault("usage", "no_disk", messageOf(error), "Set `disk` to a folder on the filesystem to measure.");
      });
      const [received, sent] = networkBytes();
      const sample: [string, Type, Value][] = [
        ["time", "timestamp", BigInt(Math.floor(clock.now())) * 1000n],
        ["host", "text", os.hostname()],
        ["cpu_percent", "double", Number.isFinite(busy) ? Math.round(busy * 1000) / 10 : null],
        ["load_1m", "double", os.loadavg()[0] ?? null],
        ["memory_used_bytes", "integer", BigInt(os.totalmem() - os.freemem())],
        ["memory_total_bytes", "integer", BigInt(os.totalmem())],
        ["disk_free_bytes", "integer", space.bavail * space.bsize],
        ["disk_total_bytes", "integer", space.blocks * space.bsize],
        ["network_received_bytes", "integer", received],
        ["network_sent_bytes", "integer", sent],
        ["uptime_seconds", "integer", BigInt(Math.floor(os.uptime()))],
      ];
      context.covered("system");
      await context.emit(
        batchOfRows(
          sample.map(([name, type]) => [name, type] as const),
          [sample.map(([, , value]) => value)],
        ),
      );
    },
  };
}
