// The ustar header, for plain files with short names only. General libraries take ten times as long for each, which
// shows with thousands of small artifacts, and they accept extensions that a pack must not have.

export const blockBytes = 512;
const field = { name: 0, mode: 100, size: 124, mtime: 136, checksum: 148, type: 156, magic: 257, prefix: 345 };
const largestOctalSize = 8 ** 11 - 1;

const template = Buffer.alloc(blockBytes);
template.write(`0000644\0${"0000000\0".repeat(2)}${"00000000000\0".repeat(2)}`, field.mode);
template.write("0", field.type);
template.write("ustar\x0000", field.magic);

/** The sum of the bytes, with those of the checksum itself taken as spaces. */
function checksumOf(block: Buffer): number {
  let sum = 8 * 0x20;
  for (let at = 0; at < blockBytes; at = at === field.checksum - 1 ? field.type : at + 1) sum += block[at] as number;
  return sum;
}

export function headerOf(name: string, size: number): Buffer {
  const block = Buffer.from(template);
  block.write(name, field.name, 100);
  if (size <= largestOctalSize) block.write(size.toString(8).padStart(11, "0"), field.size);
  else {
    // GNU's form for 8 GiB and up: a set top bit, then the number in binary.
    block.writeUInt32BE(0x8000_0000, field.size);
    block.writeBigUInt64BE(BigInt(size), field.size + 4);
  }
  return sealed(block);
}

function sealed(block: Buffer): Buffer {
  block.write(`${checksumOf(block).toString(8).padStart(6, "0")}\0 `, field.checksum);
  return block;
}

/** For a package, in the GNU form that dpkg reads. A folder's name ends in a slash, and a long name has blocks of its own. */
export function gnuHeaderOf(name: string, size: number, mode: number, mtime: number): Buffer {
  function header(text: string, length: number, type: string): Buffer {
    const block = headerOf(text, length);
    block.write(mode.toString(8).padStart(7, "0"), field.mode);
    block.write(mtime.toString(8).padStart(11, "0"), field.mtime);
    block.write(type, field.type);
    block.write("ustar  \0", field.magic);
    return sealed(block);
  }
  const own = header(name, size, name.endsWith("/") ? "5" : "0");
  const length = Buffer.byteLength(name) + 1;
  if (length <= 100) return own;
  const long = Buffer.alloc(Math.ceil(length / blockBytes) * blockBytes);
  long.write(name);
  return Buffer.concat([header("././@LongLink", length, "L"), long, own]);
}

function octalAt(block: Buffer, start: number, length: number): number {
  const digits = /^ *([0-7]+)[ \0]*$/.exec(block.toString("latin1", start, start + length))?.[1];
  return digits === undefined ? Number.NaN : Number.parseInt(digits, 8);
}

function textAt(block: Buffer, start: number, length: number): string {
  const end = block.indexOf(0, start);
  return block.toString("utf8", start, end < 0 ? start + length : Math.min(end, start + length));
}

/** Nothing if the block is not a sound header. */
export function readHeader(block: Buffer): { name: string; size: number; isFile: boolean } | undefined {
  const isBinary = block.readUInt32BE(field.size) === 0x8000_0000;
  const size = isBinary ? Number(block.readBigUInt64BE(field.size + 4)) : octalAt(block, field.size, 12);
  if (octalAt(block, field.checksum, 8) !== checksumOf(block) || !Number.isSafeInteger(size)) return undefined;
  const name = (block[field.prefix] ? `${textAt(block, field.prefix, 155)}/` : "") + textAt(block, field.name, 100);
  return { name, size, isFile: block[field.type] === 0x30 || block[field.type] === 0 };
}
