// MySQL's binary form of JSON, printed as the server prints it. Going through objects would reorder keys and round decimals.

const literals = ["null", "true", "false"];
const [literal, int16, uint16, int32, uint32, int64, uint64, double, string, opaque] = [
  4, 5, 6, 7, 8, 9, 10, 11, 12, 15,
];
/** The types of column whose values can be in a document. */
const [timestamp, date, time, datetime, decimal] = [7, 10, 11, 12, 246];

const pad = (value: bigint | number, digits = 2): string => `${value}`.padStart(digits, "0");

/** `packed` has 6 bits of seconds, 6 of minutes, and the hours above them. */
export const clockText = (packed: bigint): string =>
  `${pad(packed >> 12n)}:${pad((packed >> 6n) & 63n)}:${pad(packed & 63n)}`;

function temporalText(type: number, signed: bigint): string {
  const packed = signed < 0n ? -signed : signed;
  const [whole, fraction] = [packed >> 24n, pad(packed & 0xff_ffffn, 6)];
  if (type === time) return `${signed < 0n ? "-" : ""}${clockText(whole)}.${fraction}`;
  const months = whole >> 22n;
  const day = `${pad(months / 13n, 4)}-${pad(months % 13n)}-${pad((whole >> 17n) & 31n)}`;
  return type === date ? day : `${day} ${clockText(whole & 0x1_ffffn)}.${fraction}`;
}

/** After its precision and scale come groups of up to nine digits, with every bit flipped if it is negative. */
function decimalText(stored: Buffer): string {
  const [precision = 0, scale = 0, first = 0] = stored;
  const isNegative = first < 128;
  const bytes = Buffer.from(stored.subarray(2).map((byte, at) => byte ^ (isNegative ? 255 : 0) ^ (at === 0 ? 128 : 0)));
  const nines = (digits: number): number[] => Array(Math.floor(digits / 9)).fill(9);
  const whole = precision - scale;
  let [at, text] = [0, ""];
  for (const digits of [whole % 9, ...nines(whole), ...nines(scale), scale % 9].filter(Boolean)) {
    const size = Math.min(4, Math.ceil(digits / 2));
    text += pad(bytes.readUIntBE(at, size), digits);
    at += size;
  }
  return `${isNegative ? "-" : ""}${BigInt(text.slice(0, whole))}${scale > 0 ? `.${text.slice(whole)}` : ""}`;
}

function doubleText(value: number): string {
  const [mantissa = "", power] = Math.abs(value).toExponential().split("e");
  const [digits, point] = [mantissa.replace(".", ""), Number(power) + 1];
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  if (point < -14 || (point > 15 && digits.length <= point)) return `${sign}${mantissa}e${point - 1}`;
  if (point <= 0) return `${sign}0.${"0".repeat(-point)}${digits}`;
  return `${sign}${digits.slice(0, point).padEnd(point, "0")}.${digits.slice(point) || "0"}`;
}

/** Bytes after their length, which takes seven bits of each of its own bytes. */
function counted(bytes: Buffer): Buffer {
  for (let at = 0, length = 0; ; at++) {
    const byte = bytes.readUInt8(at);
    length += (byte & 127) * 128 ** at;
    if (byte < 128) return bytes.subarray(at + 1, at + 1 + length);
  }
}

function opaqueText(type: number, bytes: Buffer): string {
  if (type === decimal) return decimalText(bytes);
  if ([timestamp, date, time, datetime].includes(type)) return `"${temporalText(type, bytes.readBigInt64LE())}"`;
  return JSON.stringify(`base64:type${type}:${bytes.toString("base64").replace(/.{76}(?=.)/g, "$&\n")}`);
}

/** A count and a size, then where each key is, then each value's type with the value itself or where it is. */
function containerText(type: number, bytes: Buffer): string {
  const [isObject, size] = [type < 2, type % 2 === 0 ? 2 : 4];
  const count = bytes.readUIntLE(0, size);
  const values = 2 * size + (isObject ? count * (size + 2) : 0);
  const items = Array.from({ length: count }, (_, index) => {
    const entry = values + index * (size + 1);
    const inner = bytes.readUInt8(entry);
    const isInline = inner >= literal && inner <= (size === 2 ? uint16 : uint32);
    const value = valueText(inner, bytes.subarray(isInline ? entry + 1 : bytes.readUIntLE(entry + 1, size)));
    if (!isObject) return value;
    const key = 2 * size + index * (size + 2);
    const start = bytes.readUIntLE(key, size);
    return `${JSON.stringify(bytes.toString("utf8", start, start + bytes.readUInt16LE(key + size)))}: ${value}`;
  });
  return isObject ? `{${items.join(", ")}}` : `[${items.join(", ")}]`;
}

function valueText(type: number, bytes: Buffer): string {
  if (type < literal) return containerText(type, bytes);
  if (type === literal) return `${literals[bytes.readUInt8()]}`;
  if (type === int16 || type === int32) return `${bytes.readIntLE(0, type === int16 ? 2 : 4)}`;
  if (type === uint16 || type === uint32) return `${bytes.readUIntLE(0, type === uint16 ? 2 : 4)}`;
  if (type === int64) return `${bytes.readBigInt64LE()}`;
  if (type === uint64) return `${bytes.readBigUInt64LE()}`;
  if (type === double) return doubleText(bytes.readDoubleLE());
  if (type === string) return JSON.stringify(counted(bytes).toString());
  if (type === opaque) return opaqueText(bytes.readUInt8(), counted(bytes.subarray(1)));
  throw new Error(`a JSON value has the unknown type ${type}`);
}

export const jsonText = (bytes: Buffer): string =>
  bytes.length === 0 ? "null" : valueText(bytes.readUInt8(), bytes.subarray(1));
