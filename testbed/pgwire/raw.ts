import net from "node:net";
import { counted, cString, field, frame, frameEnd, int16, int32 } from "../../src/sql/results/postgres/frames.js";

/** A first message, which has no type. */
export const opening = (...parts: Buffer[]): Buffer => frame("?", ...parts).subarray(1);

export const startup = (...pairs: string[]): Buffer => opening(int32(3 << 16), ...[...pairs, ""].map(cString));

export const parse = (name: string, sql: string, types: number[] = []): Buffer =>
  frame("P", cString(name), cString(sql), counted(types.map(int32)));

/** The values and the rows are both in binary. */
export function bind(portal: string, statement: string, values: (Buffer | null)[] = []): Buffer {
  const binary = counted([int16(1)]);
  return frame("B", cString(portal), cString(statement), binary, counted(values.map(field)), binary);
}

export const execute = (portal: string, most = 0): Buffer => frame("E", cString(portal), int32(most));

export function messagesIn(bytes: Buffer): { type: string; body: Buffer }[] {
  const messages = [];
  for (let at = 0; at < bytes.length; at = frameEnd(bytes, at))
    messages.push({ type: bytes.toString("latin1", at, at + 1), body: bytes.subarray(at + 5, frameEnd(bytes, at)) });
  return messages;
}

/** Sends bytes as they are. Resolves with all that came back, once the hub has closed the connection. */
export function exchange(port: number, ...bytes: Buffer[]): Promise<Buffer> {
  const parts: Buffer[] = [];
  const socket = net.connect(port, "127.0.0.1").on("data", (part) => parts.push(part));
  socket.on("error", () => {}).write(Buffer.concat(bytes));
  return new Promise((resolve) => socket.on("close", () => resolve(Buffer.concat(parts))));
}
