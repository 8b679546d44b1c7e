// The four requests that read, and their replies, over TCP and RTU. No request that writes can be made here.
import { hasBits, type Span } from "./registers.js";

/** The data that was asked for, or the code of an exception. */
export type Reply = Buffer | number;

export interface Request extends Span {
  unit: number;
  /** TCP's transaction identifier. */
  id: number;
}

const functions = { coil: 1, discrete: 2, holding: 3, input: 4 };
const exceptionFlag = 0x80;

export const dataBytes = ({ table, count }: Span): number => (hasBits(table) ? Math.ceil(count / 8) : count * 2);

export function crc(bytes: Buffer): number {
  let sum = 0xffff;
  for (const byte of bytes) {
    sum ^= byte;
    for (let bit = 0; bit < 8; bit++) sum = (sum >> 1) ^ (sum & 1 ? 0xa001 : 0);
  }
  return sum;
}

export function frameOf({ id, unit, table, address, count }: Request, isRtu: boolean): Buffer {
  const word = (value: number): number[] => [value >> 8, value & 0xff];
  const body = [unit, functions[table], ...word(address), ...word(count)];
  if (isRtu) return Buffer.from([...body, ...word(crc(Buffer.from(body))).reverse()]);
  return Buffer.from([...word(id), 0, 0, ...word(body.length), ...body]);
}

/** `body` starts with the function's code. Unset unless it has just the shape of an answer to `request`. */
export function replyIn(body: Buffer, request: Span): Reply | undefined {
  const [code, size] = [functions[request.table], dataBytes(request)];
  if (body.length === 2 && body[0] === (code | exceptionFlag)) return body[1];
  return body[0] === code && body[1] === size && body.length === size + 2 ? body.subarray(2) : undefined;
}

/** Looks past noise, other units' late replies, and the echo of the request that some adapters give. */
export function findRtuReply(heard: Buffer, request: Request): Reply | undefined {
  const echo = frameOf(request, true);
  for (let at = heard.indexOf(request.unit); at >= 0; at = heard.indexOf(request.unit, at + 1)) {
    const size = 5 + ((heard[at + 1] ?? 0) & exceptionFlag ? 0 : dataBytes(request));
    const frame = heard.subarray(at, at + size);
    if (frame.length < size || crc(frame) !== 0 || frame.subarray(0, echo.length).equals(echo)) continue;
    const reply = replyIn(frame.subarray(1, -2), request);
    if (reply !== undefined) return reply;
  }
  return undefined;
}

/** The first frame of a TCP stream, once all of it has come. */
export function firstTcpFrame(heard: Buffer): { id: number; unit?: number; body: Buffer; size: number } | undefined {
  if (heard.length < 6) return undefined;
  const size = 6 + heard.readUInt16BE(4);
  if (heard.readUInt16BE(2) !== 0 || size < 9 || size > 260) throw new Error("what it sends is not Modbus TCP");
  if (heard.length < size) return undefined;
  return { id: heard.readUInt16BE(0), unit: heard[6], body: heard.subarray(7, size), size };
}
