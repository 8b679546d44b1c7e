import fs from "node:fs";
import path from "node:path";
import { freePort } from "../harness/processes.js";
import type { Site } from "../harness/site.js";
import { findProgram } from "./programs.js";
import { Server } from "./server.js";

/** By unit, table and address. Any other address is refused, and any other unit is silent. */
export type Memory = Record<number, Partial<Record<"hr" | "ir" | "co" | "di", Record<number, number[]>>>>;

export interface ModbusDevice {
  url: string;
  set(memory: Memory): void;
  /** Each as `unit function address count`. */
  requests(): string[];
  stop(): Promise<void>;
  start(): Promise<void>;
}

const script = `
import asyncio, json, sys
from pymodbus.datastore import ModbusServerContext, ModbusSlaveContext, ModbusSparseDataBlock
from pymodbus.server.async_io import ModbusSerialServer, ModbusTcpServer
from pymodbus.transaction import ModbusRtuFramer, ModbusSocketFramer

class Unit(ModbusSlaveContext):
    def __init__(self, id):
        super().__init__(zero_mode=True)
        self.id = id
    def validate(self, function, address, count=1):
        print(self.id, function, address, count, file=open("requests", "a"))
        tables = json.load(open("memory.json"))[self.id]
        for name in ["hr", "ir", "co", "di"]:
            self.store[name[0]] = ModbusSparseDataBlock({int(at): values for at, values in tables.get(name, {}).items()})
        return super().validate(function, address, count)

async def main(place, framing):
    context = ModbusServerContext({int(id): Unit(id) for id in json.load(open("memory.json"))}, single=False)
    framer = ModbusRtuFramer if framing == "rtu" else ModbusSocketFramer
    if place.isdigit():
        server = ModbusTcpServer(context, framer, address=("127.0.0.1", int(place)), allow_reuse_address=True, ignore_missing_slaves=True)
    else:
        server = ModbusSerialServer(context, framer, port=place, ignore_missing_slaves=True)
        await server.start()
    open("requests", "a").close()
    await server.serve_forever()

asyncio.run(main(*sys.argv[1:]))
`;

/** Debian's pymodbus, on TCP or on the serial port `device`. */
export async function startModbus(
  site: Site,
  memory: Memory,
  { device, framing = device ? "rtu" : "tcp" }: { device?: string; framing?: string } = {},
): Promise<ModbusDevice> {
  findProgram({ name: "pymodbus.server", debian: "python3-pymodbus python3-serial-asyncio" });
  const server = new Server(site, "SIGKILL", true);
  const port = await freePort();
  const log = path.join(server.folder, "requests");
  const set = (now: Memory): void =>
    fs.renameSync(server.put("next.json", JSON.stringify(now)), path.join(server.folder, "memory.json"));
  const args = [server.put("device.py", script), device ?? String(port), framing];
  const start = (): Promise<void> => {
    fs.rmSync(log, { force: true });
    return server.start("/usr/bin/python3", args, device ? async () => fs.existsSync(log) : port);
  };
  set(memory);
  await start();
  const requests = (): string[] => fs.readFileSync(log, "utf8").split("\n").filter(Boolean);
  return { url: `tcp://127.0.0.1:${port}`, set, requests, start, stop: () => server.stop() };
}
