// Version 1 of the messages of PostgreSQL's logical replication, as far as a log of changes needs them.

/** A large value that an update left alone, and that the server therefore does not send. */
export const unchanged = Symbol("unchanged");
export type Tuple = (Buffer | null | typeof unchanged)[];

interface Column {
  name: string;
  oid: number;
  modifier: number;
  /** Whether it is in the replica identity. */
  identifies: boolean;
}

export type Message =
  /** `lsn` is where the commit record starts, and `micros` its Unix time. */
  | { kind: "begin"; lsn: bigint; micros: bigint }
  | { kind: "commit"; end: bigint }
  | { kind: "relation"; relation: number; columns: Column[] }
  | { kind: "insert" | "update" | "delete"; relation: number; before?: Tuple; after?: Tuple }
  | { kind: "truncate"; relations: number[] }
  | { kind: "other" };

const microsTo2000 = 946_684_800_000_000n;
const changes = { I: "insert", U: "update", D: "delete" } as const;

export function decodeMessage(bytes: Buffer): Message {
  let at = 0;
  const take = (length: number): number => {
    at += length;
    return at - length;
  };
  const letter = (): string => String.fromCharCode(bytes.readUInt8(take(1)));
  const unsigned = (): number => bytes.readUInt32BE(take(4));
  const text = (): string => bytes.toString("utf8", take(bytes.indexOf(0, at) + 1 - at), at - 1);
  const many = <T>(read: () => T): T[] => Array.from({ length: bytes.readUInt16BE(take(2)) }, read);
  const value = (): Tuple[number] => {
    const form = letter();
    if (form === "t") return bytes.subarray(take(unsigned()), at);
    return form === "u" ? unchanged : null;
  };

  const tag = letter();
  switch (tag) {
    case "B":
      return { kind: "begin", lsn: bytes.readBigUInt64BE(1), micros: bytes.readBigInt64BE(9) + microsTo2000 };
    case "C":
      return { kind: "commit", end: bytes.readBigUInt64BE(10) };
    case "R": {
      const relation = unsigned();
      // Its schema, name and replica identity.
      void [text(), text(), letter()];
      const columns = many(() => {
        const identifies = (bytes.readUInt8(take(1)) & 1) === 1;
        return { identifies, name: text(), oid: unsigned(), modifier: bytes.readInt32BE(take(4)) };
      });
      return { kind: "relation", relation, columns };
    }
    case "I":
    case "U":
    case "D": {
      const change: Message = { kind: changes[tag], relation: unsigned() };
      while (at < bytes.length) change[letter() === "N" ? "after" : "before"] = many(value);
      return change;
    }
    case "T": {
      const count = unsigned();
      take(1);
      return { kind: "truncate", relations: Array.from({ length: count }, unsigned) };
    }
    default:
      return { kind: "other" };
  }
}
