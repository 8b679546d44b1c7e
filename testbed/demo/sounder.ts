import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { eventually } from "../harness/processes.js";

export const alarmsQuery = "SELECT _spoke, time, depth_m, state FROM fleet.alarms ORDER BY time, state DESC";
const depths = [12.4, 8.1, 4.2, 3.9, 5.5, 7.5, 11];

const pipeline = (port: number): string => `steps:
  - read_socket: { url: "tcp://127.0.0.1:${port}", format: nmea }
  - alarm: { when: depth_m < 5, clear: depth_m > 6 }
  - write: { table: fleet.alarms, priority: urgent }
`;

/** Plays an echo sounder to a spoke, and waits until the hub has its alarm's start and end. */
export async function soundAlarm(dir: string, hubUrl: string, token: string): Promise<void> {
  const sounder = net.createServer((socket) => {
    socket.on("error", () => {}).unref();
    socket.write(depths.map((depth) => `$SDDPT,${depth},0.0\r\n`).join(""));
  });
  await once(sounder.listen(0, "127.0.0.1").unref(), "listening");
  fs.writeFileSync(path.join(dir, "pipelines/depth.yaml"), pipeline((sounder.address() as net.AddressInfo).port));
  const request = {
    method: "POST",
    headers: { authorization: `Bearer ${token}` },
    body: JSON.stringify({ sql: alarmsQuery }),
  };
  await eventually("the alarm", async () => {
    await setTimeout(200);
    const { data } = (await (await fetch(`${hubUrl}/api/v1/query`, request)).json()) as { data?: unknown[] };
    return data?.length === 2;
  });
}
