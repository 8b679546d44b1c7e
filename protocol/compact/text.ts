import { deflateRawSync, inflateRawSync } from "node:zlib";
import { badPack } from "../pack.js";
import { Cursor, sized, unzigzag, varint, zigzag } from "./bytes.js";

/** Every history starts with this. It is part of the protocol, and can never change. */
export const vocabulary = [
  '"notices":{"deploy":[{"name":"","serial":1,"version":1,"kind":"pipeline","text":"fetch":{"asked_at":"paths":["',
  '"refused":[{"seq":1,"code":"","message":"receiving":{"problems":["',
  '{"box_key":"","heard":{"deploy":"","fetch":""},"vitals":{"version":"0.2.0","disk":{"free":,"total":},',
  '"budget":{"link":"","period":"monthly","used":,"limit":}},"declared":{"through":,"holds":[{"reason":"buffered",',
  '"name":"","tables":[""],"since":,"detail":"same":"hub_key":"","key":"","head":,"epoch":"","clock":,"digest":"',
  '"compact":[1,2,3]}[["time","timestamp"],["","text"],["","integer"],["","boolean"],["","double"],["',
  '{"kind":"run","at":,"run":{"id":"","pipeline":"","digest":"","status":"succeeded","started_at":,',
  '"steps":[{"id":"","rows_in":0,"rows_out":0,"rejected":0}],"sources":[{"source":"","from":"","to":""}]}}',
  '{"kind":"artifact","at":,"path":".parquet","sha256":"","size":,"rows":,"run":"","time":{"min":,"max":}}',
].join("");

const marks = { hex: "\x01", time: "\x02", mark: "\x03" };
// biome-ignore lint/suspicious/noControlCharactersInRegex: the marks are bytes that JSON never has
const [fields, holes] = [/((?:[0-9a-f]{2}){8,64})|([1-9]\d{12})|[\x01-\x03]/g, /[\x01-\x03]/g];
const windowBytes = 32_000;
const timesKept = 8;

/**
 * Codes texts by those that came before, exactly, whatever they hold. Hashes and times are taken out and sent as
 * binary, as differences or as references. What is left repeats from line to line, and deflate does the rest.
 * Both sides must see the same texts in the same order.
 */
export class TextCoder {
  #window = vocabulary;
  readonly #hexes: string[] = [];
  readonly #placeOfHex = new Map<string, number>();
  /** Latest first. */
  readonly #times = new Array<number>(timesKept).fill(0);

  /** `history` is what both sides have already. */
  constructor(...history: (string | Buffer)[]) {
    for (const text of history) this.#extend(this.#split(text).outline);
  }

  encode(text: string | Buffer): Buffer {
    const { outline, fillings } = this.#split(text);
    const deflated = deflateRawSync(Buffer.from(outline, "latin1"), { level: 9, dictionary: this.#dictionary });
    this.#extend(outline);
    return Buffer.concat([sized(deflated), ...fillings]);
  }

  decode(bytes: Buffer, mostBytes: number): Buffer {
    const cursor = new Cursor(bytes);
    const tooLong = `a text is damaged, or longer than ${mostBytes} bytes`;
    let outline: string;
    try {
      const options = { dictionary: this.#dictionary, maxOutputLength: mostBytes };
      outline = inflateRawSync(cursor.sized(), options).toString("latin1");
    } catch {
      throw badPack(tooLong);
    }
    let length = outline.length;
    const text = outline.replace(holes, (mark) => {
      const filling = this.#fill(mark, cursor);
      length += filling.length - 1;
      if (length > mostBytes) throw badPack(tooLong);
      return filling;
    });
    if (!cursor.isAtEnd) throw badPack("a text goes on after its end");
    this.#extend(outline);
    return Buffer.from(text, "latin1");
  }

  get #dictionary(): Buffer {
    return Buffer.from(this.#window, "latin1");
  }

  #extend(outline: string): void {
    this.#window = (this.#window + outline).slice(-windowBytes);
  }

  #split(text: string | Buffer): { outline: string; fillings: Buffer[] } {
    const fillings: Buffer[] = [];
    const outline = Buffer.from(text)
      .toString("latin1")
      .replace(fields, (found, hex?: string, time?: string) => {
        fillings.push(hex ? this.#codeHex(hex) : time ? this.#codeTime(Number(time)) : Buffer.from(found));
        return hex ? marks.hex : time ? marks.time : marks.mark;
      });
    return { outline, fillings };
  }

  #codeHex(hex: string): Buffer {
    const place = this.#placeOfHex.get(hex);
    const newest = this.#hexes.push(hex) - 1;
    this.#placeOfHex.set(hex, newest);
    if (place !== undefined) return varint((newest - place) * 2 - 1);
    return Buffer.concat([varint(hex.length), Buffer.from(hex, "hex")]);
  }

  #codeTime(time: number): Buffer {
    const code = Math.min(...this.#times.map((earlier, index) => zigzag(time - earlier) * timesKept + index));
    this.#noteTime(time);
    return varint(code);
  }

  #noteTime(time: number): void {
    this.#times.unshift(time);
    this.#times.pop();
  }

  #fill(mark: string, cursor: Cursor): string {
    if (mark === marks.mark) return cursor.bytes(1).toString("latin1");
    const code = cursor.varint();
    if (mark === marks.time) {
      const time = (this.#times[code % timesKept] as number) + unzigzag(Math.floor(code / timesKept));
      if (time < 1e12 || time >= 1e13) throw badPack("a time is out of range");
      this.#noteTime(time);
      return String(time);
    }
    const hex = code % 2 ? this.#hexes.at(-(code + 1) / 2) : cursor.bytes(code / 2).toString("hex");
    if (!hex || hex.length < 16 || hex.length > 128) throw badPack("a hash is out of range");
    this.#hexes.push(hex);
    return hex;
  }
}
