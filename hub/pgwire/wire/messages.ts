import { isUtf8 } from "node:buffer";
import { sqlError, violation } from "./errors.js";

export function utf8Of(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  throw sqlError("22021", "The text is not valid UTF-8.", "Set the client's encoding to UTF8.");
}

/** Reads the fields of a message or of a binary value, and never past its end. */
export class Fields {
  #at = 0;

  constructor(private readonly body: Buffer) {}

  bytes(length: number): Buffer {
    if (length < 0 || this.#at + length > this.body.length) throw violation("a message ends too soon");
    this.#at += length;
    return this.body.subarray(this.#at - length, this.#at);
  }

  uint16(): number {
    return this.bytes(2).readUInt16BE();
  }

  int32(): number {
    return this.bytes(4).readInt32BE();
  }

  text(): string {
    const text = utf8Of(this.bytes(this.body.indexOf(0, this.#at) - this.#at));
    this.#at++;
    return text;
  }

  value(): Buffer | null {
    const length = this.int32();
    return length === -1 ? null : this.bytes(length);
  }

  list<T>(item: () => T, count = this.uint16()): T[] {
    const items: T[] = [];
    while (items.length < count) items.push(item());
    return items;
  }

  end(): void {
    if (this.#at !== this.body.length) throw violation("a message has bytes after its end");
  }
}

/** The values of a statement's parameters, and the form in which they come and its rows go. */
export interface Binding {
  values: (Buffer | null)[];
  binaryValues: boolean[];
  binary: boolean[];
}

export type Message =
  | { type: "query"; sql: string }
  | { type: "parse"; name: string; sql: string; types: number[] }
  | { type: "bind"; portal: string; statement: string; binding: Binding }
  | { type: "describe" | "close"; of: "statement" | "portal"; name: string }
  | { type: "execute"; portal: string; most: number }
  | { type: "sync" | "flush" | "terminate" };

function formatsIn(fields: Fields): boolean[] {
  const codes = fields.list(() => fields.uint16());
  if (codes.some((code) => code > 1)) throw violation("a format is neither text nor binary");
  return codes.map(Boolean);
}

function fieldsOf(type: string, fields: Fields): Message {
  switch (type) {
    case "Q":
      return { type: "query", sql: fields.text() };
    case "P":
      return { type: "parse", name: fields.text(), sql: fields.text(), types: fields.list(() => fields.int32()) };
    case "B": {
      const [portal, statement, binaryValues] = [fields.text(), fields.text(), formatsIn(fields)];
      const values = fields.list(() => fields.value());
      if (binaryValues.length > 1 && binaryValues.length !== values.length)
        throw violation("the parameters and their formats differ in number");
      return { type: "bind", portal, statement, binding: { values, binaryValues, binary: formatsIn(fields) } };
    }
    case "D":
    case "C": {
      const of = fields.bytes(1).toString();
      if (of !== "S" && of !== "P") throw violation("a message is of neither a statement nor a portal");
      return {
        type: type === "D" ? "describe" : "close",
        of: of === "S" ? "statement" : "portal",
        name: fields.text(),
      };
    }
    case "E":
      return { type: "execute", portal: fields.text(), most: fields.int32() };
    case "S":
      return { type: "sync" };
    case "H":
      return { type: "flush" };
    case "X":
      return { type: "terminate" };
    default:
      throw violation(`no message that the hub takes has the type ${type.charCodeAt(0)}`);
  }
}

/** A message of a client that has signed in. */
export function parseMessage(type: string, body: Buffer): Message {
  const fields = new Fields(body);
  const message = fieldsOf(type, fields);
  fields.end();
  return message;
}

export type Opening =
  | { type: "tls" | "gss" }
  | { type: "cancel"; key: string }
  | { type: "start"; minor: number; parameters: Map<string, string> };

/** A first message, which has a code where later ones have a type. */
export function parseOpening(body: Buffer): Opening {
  const fields = new Fields(body);
  const [major, minor] = [fields.uint16(), fields.uint16()];
  if (major === 1234 && minor === 5678) return { type: "cancel", key: fields.bytes(8).toString("hex") };
  if (major === 1234 && (minor === 5679 || minor === 5680)) return { type: minor === 5679 ? "tls" : "gss" };
  if (major !== 3) throw sqlError("0A000", `The hub speaks version 3 of the protocol, and not ${major}.${minor}.`);
  const parameters = new Map<string, string>();
  for (let name = fields.text(); name; name = fields.text()) parameters.set(name, fields.text());
  fields.end();
  return { type: "start", minor, parameters };
}
