import fs from "node:fs";
import path from "node:path";
import { Duplex } from "node:stream";
import type { LinuxPortBinding } from "@serialport/bindings-cpp";
import { codeOf, Fault, messageOf } from "../../../../../protocol/fault.js";
import { driver } from "../../../../platform/driver.js";
import type { PortOptions } from "./options.js";

export const defaultBaud = 9600;

function faultOf(device: string, error: unknown): Fault {
  const why = messageOf(error).replace(/^Error:? |, cannot open .*/g, "");
  const fault = (problem: string, remedy: string): Fault =>
    new Fault("unavailable", "source_down", `${device} cannot be read: ${problem}.`, remedy);
  if (/cannot lock/i.test(why)) return fault("it is in use", "Stop the program or pipeline that has it open.");
  if (/denied|not permitted/i.test(why))
    return fault(why, "Put Hubward's user in the port's group, often dialout. Under systemd, also see DeviceAllow.");
  return fault(why, "Check that it is plugged in. Its name in /dev/serial/by-id stays the same when it comes back.");
}

/** The library's own `read` tries again without end when a port gives no bytes, as one that was unplugged does. */
async function readSome(binding: LinuxPortBinding, buffer: Buffer): Promise<number> {
  if (!binding.poller) return (await binding.read(buffer, 0, buffer.length)).bytesRead;
  for (;;) {
    const failure = await new Promise((resolve) => binding.poller.once("readable", resolve));
    try {
      return failure || binding.fd === null ? 0 : fs.readSync(binding.fd, buffer);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
    }
  }
}

/** A locked serial port. It fails when the device goes away, and closes when `signal` aborts. */
export async function openPort(options: PortOptions, dir: string, signal: AbortSignal): Promise<Duplex> {
  const { device, baud = defaultBaud, data_bits = 8, parity = "none", stop_bits = 1 } = options;
  const { autoDetect } = await driver("@serialport/bindings-cpp", import("@serialport/bindings-cpp"));
  const file = process.platform === "win32" ? device : path.resolve(dir, device);
  const binding = (await autoDetect()
    .open({ path: file, baudRate: baud, dataBits: data_bits, parity, stopBits: stop_bits })
    .catch((error: unknown) => Promise.reject(faultOf(device, error)))) as LinuxPortBinding;
  const buffer = Buffer.alloc(4096);
  const fail = (error: unknown): void => void port.destroy(faultOf(device, error));
  const port = new Duplex({
    signal,
    read: () =>
      void readSome(binding, buffer).then(
        (size) => (size > 0 ? port.push(Buffer.from(buffer.subarray(0, size))) : fail("it has gone away")),
        fail,
      ),
    write: (bytes: Buffer, _, done) => void binding.write(bytes).then(() => done(), fail),
    destroy: (error, done) =>
      void binding
        .close()
        .catch(() => {})
        .then(() => done(error)),
  });
  // Whoever reads or asks next finds it in `errored`.
  return port.on("error", () => {});
}

/** Resolves once its lock is free. */
export async function closePort(port: Duplex): Promise<void> {
  if (!port.closed) await new Promise((closed) => port.destroy().once("close", closed));
}
