// Reading by a cursor. MongoDB compares a value only with others of its type, so each type has its own place.
import { createHash } from "node:crypto";
import type { Document } from "mongodb";
import { Fault } from "../../../../../../protocol/fault.js";
import { byQuery, differenceOf, rereadStretches, type Tally, together } from "../../stretches.js";
import { positionKey, type ReadOptions } from "../definition.js";
import { hashDigits, maxTies, savedPosition, setNotices, tooManyTies } from "../position.js";
import { type Element, elementAt, elementsOf } from "./bson.js";
import type { Find } from "./collection.js";
import { Documents } from "./documents.js";
import { dateRange, identityOf, jsonOf } from "./json.js";
import type { Reading } from "./whole.js";

interface Place {
  /** The last cursor that was read. */
  value: string;
  /** The hashes, end to end, of the documents that were read with it. */
  tied?: string;
  /** In place of too many hashes: the highest `_id` among them. */
  id?: string;
}

interface Position {
  of: string;
  places: Record<string, Place>;
}

/** The documents whose cursor has `type`, and is after `from`, up to and with `to`. */
interface CursorMark extends Tally, Pick<ReadOptions, "match"> {
  // `match` is left out if it holds a secret.
  of: string;
  type: string;
  from?: string;
  to: string;
}

const [firstDate, lastDate] = dateRange.map((ms) => new Date(Number(ms)));

/** The types that a cursor may have, each with the values that it can follow. The bound on numbers leaves out NaN. */
const ranges: Record<string, Document> = {
  number: { $gte: -Infinity },
  string: {},
  binData: {},
  objectId: {},
  date: { $gte: firstDate, $lte: lastDate },
  timestamp: {},
};

/** The order of fields does not count, since a time series can change it, and nor does a null. */
function hashOf(document: Element[]): string {
  const hash = createHash("sha256");
  for (const { name, kind, bytes } of document.toSorted((a, b) => (a.name < b.name ? -1 : 1)))
    if (kind !== "null") hash.update(`${name}\0${kind}\0`).update(bytes);
  return hash.digest("hex").slice(0, hashDigits);
}

/** By its cursor and its `_id` alone, since a rerun may want other fields. */
function addTo(tally: Tally, document: Element[], cursor: string): void {
  const hash = hashOf(["_id", cursor].flatMap((name) => elementAt(document, name) ?? []));
  tally.rows++;
  tally.sum = (tally.sum + Number.parseInt(hash.slice(0, 8), 16)) >>> 0;
}

const elementOf = (value: string): Element => elementsOf(Buffer.from(value, "base64"))[0] as Element;

export class CursorReader {
  readonly #position: Position;
  readonly #documents: Documents;
  #hasKey = false;
  #isCollated = false;

  constructor(
    private readonly reading: Reading,
    private readonly cursor: string,
  ) {
    const { options, context } = reading;
    const of = `the collection ${options.table} by ${cursor}`;
    this.#position = structuredClone(savedPosition<Position>(context, of)) ?? { of, places: {} };
    this.#documents = new Documents(options, context.state);
  }

  async read(): Promise<void> {
    const { cursor } = this;
    const { collection, context } = this.reading;
    const { places } = this.#position;
    const isFirst = Object.keys(places).length === 0;
    const description = await collection.check([...(isFirst ? [cursor] : []), ...this.#documents.unseen]);
    this.#hasKey = await collection.hasKey(description);
    this.#isCollated = description.options.collation !== undefined;
    const has = async (condition: Document): Promise<boolean> =>
      (await collection.first(collection.select(condition))) !== undefined;
    const unseen = Object.keys(ranges).filter((type) => !places[type]);
    const hasNewType = unseen.length > 0 && (await has({ [cursor]: { $type: unseen } }));
    for (const type of Object.keys(ranges)) if (hasNewType || places[type]) await this.#follow(type);

    const notices: string[] = [];
    if (await has({ [cursor]: null })) notices.push(`Rows whose ${cursor} is null are not read until it is set.`);
    const odd = [Number.NaN, { $type: ["object", "bool", "regex"] }, { $lt: firstDate }, { $gt: lastDate }];
    if (context.state.get("passed over") || (await has({ $or: odd.map((value) => ({ [cursor]: value })) })))
      notices.push(`Rows whose ${cursor} has no order, such as a list or NaN, are not read.`);
    if (Object.values(places).some(({ id }) => id)) notices.push(tooManyTies(cursor));
    setNotices(context, notices);
  }

  /** For a rerun. The mistake may have been in `match`, and only the old one can tell whether its documents are there. */
  async reread(): Promise<void> {
    const { cursor } = this;
    const { collection, options, context, source, emit } = this.reading;
    const description = await collection.check([]);
    this.#hasKey = await collection.hasKey(description);
    this.#isCollated = description.options.collation !== undefined;
    const recall = (value = ""): unknown => collection.recall(value);
    const scan = async (
      type: string,
      within: Document,
      match: CursorMark["match"],
      takes?: boolean,
    ): Promise<Tally> => {
      const tally = { rows: 0, sum: 0 };
      for await (const document of collection.find(this.#ordered(type, 1, [{ [cursor]: within }], match))) {
        if (this.#valueOf(document) === undefined) continue;
        addTo(tally, document, cursor);
        if (takes && this.#documents.add(document)) await emit(this.#documents.take());
      }
      if (takes && tally.rows > 0) await emit(this.#documents.take());
      return tally;
    };
    const matchOf = ({ match = options.match ?? {} }: Pick<CursorMark, "match">): string => JSON.stringify(match);
    await rereadStretches<CursorMark>(context, source, async (stretch, marks) => {
      const { of, type, from, to } = stretch;
      if (of !== this.#position.of) return "the pipeline now reads it by another cursor";
      const [start, end] = [from ? { $gt: recall(from) } : {}, { $lte: recall(to) }];
      let found = await scan(type, { ...start, ...end }, options.match, true);
      const parts = byQuery(marks, matchOf);
      if (parts.some((part) => matchOf(part) !== matchOf(options))) {
        found = { rows: 0, sum: 0 };
        for (const [at, { from: first, match = options.match }] of parts.entries()) {
          const next = parts[at + 1];
          const within = {
            ...(at > 0 ? { $gte: recall(first) } : start),
            ...(next ? { $lt: recall(next.from) } : end),
          };
          found = together(found, await scan(type, within, match));
        }
      }
      return differenceOf(found, stretch, jsonOf(elementOf(to)));
    });
  }

  /** The documents whose cursor has this type, and is not before its place. */
  #select(type: string, direction: 1 | -1, ...conditions: Document[]): Find {
    const { cursor } = this;
    const { collection, options } = this.reading;
    const place = this.#position.places[type];
    if (place) {
      const value = collection.recall(place.value);
      conditions.push({ [cursor]: { [this.#hasKey && cursor === "_id" ? "$gt" : "$gte"]: value } });
      if (place.id) conditions.push({ $or: [{ [cursor]: { $gt: value } }, collection.afterId(place.id)] });
    }
    return this.#ordered(type, direction, conditions, options.match);
  }

  #ordered(type: string, direction: 1 | -1, conditions: Document[], match: ReadOptions["match"]): Find {
    const { cursor } = this;
    const { collection } = this.reading;
    const order = this.#hasKey && direction === 1 ? [cursor, "_id"] : [cursor];
    return {
      ...collection.selectMatching(match, [{ [cursor]: { $type: type, ...ranges[type] } }, ...conditions]),
      sort: new Map(order.map((name) => [name, direction])),
      // Ties are found here, so the server must not take `a` and `A` for one.
      ...(type === "string" && this.#isCollated && { collation: { locale: "simple" } }),
      allowDiskUse: true,
    };
  }

  /** A document's cursor, as it is kept in a place, if it can be followed. */
  #valueOf(document: Element[]): string | undefined {
    const element = elementAt(document, this.cursor);
    const value = element?.kind === "array" ? undefined : this.reading.collection.remember(element);
    if (value === undefined) this.reading.context.state.set("passed over", true);
    return value;
  }

  /**
   * A scan is no snapshot: it can pass a document that then gets a lower cursor than one that it has still to reach.
   * So it stops at the highest value from before it began.
   */
  async #highest(type: string): Promise<string | undefined> {
    const paths = this.cursor.split(".").map((_, at, parts) => parts.slice(0, at + 1).join("."));
    const single = paths.map((path) => ({ [path]: { $not: { $type: "array" } } }));
    for (const limit of [1, 1000]) {
      let count = 0;
      for await (const document of this.reading.collection.find({ ...this.#select(type, -1, ...single), limit })) {
        const value = this.#valueOf(document);
        if (value !== undefined) return value;
        count++;
      }
      if (count === 0) break;
    }
    return undefined;
  }

  /** A document can arrive late with the last cursor. So a run starts again there, and knows the others by their hashes. */
  async #follow(type: string): Promise<void> {
    const { collection, options, context, source, emit } = this.reading;
    const highest = await this.#highest(type);
    if (highest === undefined) return;
    const start = this.#position.places[type];
    let { value, id } = start ?? {};
    let [from, identity] = [value, value && identityOf(elementOf(value))];
    let tied: string[] = start?.tied?.match(new RegExp(`.{${hashDigits}}`, "g")) ?? [];
    const known = new Map<string, number>();
    for (const hash of tied) known.set(hash, (known.get(hash) ?? 0) + 1);
    let tally = { rows: 0, sum: 0 };
    let isTied = false;
    const save = async (): Promise<void> => {
      if (tally.rows === 0 || value === undefined) return;
      await emit(this.#documents.take());
      this.#position.places[type] = id ? { value, id } : { value, tied: tied.join("") };
      context.state.set(positionKey, structuredClone(this.#position));
      context.covered(source, from && jsonOf(elementOf(from)), jsonOf(elementOf(value)));
      const { of } = this.#position;
      const text = JSON.stringify(options.match ?? null);
      const mark: CursorMark = {
        of,
        type,
        from,
        to: value,
        ...tally,
        match: context.redact(text) === text ? (options.match ?? {}) : undefined,
      };
      context.noteRead({ source, key: `${of} ${type}`, relation: isTied ? "continues" : undefined, mark });
      [from, tally] = [value, { rows: 0, sum: 0 }];
    };
    const find = this.#select(type, 1, { [this.cursor]: { $lte: collection.recall(highest) } });
    for await (const document of collection.find(find)) {
      const [own, hash] = [this.#valueOf(document), hashOf(document)];
      if (own === undefined) continue;
      const left = known.get(hash) ?? 0;
      if (left > 0) {
        known.set(hash, left - 1);
        if (id) id = this.#idOf(document);
        continue;
      }
      const isNext = own !== value && identityOf(elementOf(own)) !== identity;
      if (tally.rows === 0) isTied = !isNext;
      addTo(tally, document, this.cursor);
      if (isNext) [value, identity, tied, id] = [own, identityOf(elementOf(own)), [], undefined];
      if (id || tied.push(hash) > maxTies) id = this.#idOf(document);
      if (this.#documents.add(document)) await emit(this.#documents.take());
      // A place by `_id` would forget the known documents that are still to come.
      if (tally.rows < options.chunk || (id && value === start?.value && start?.tied)) continue;
      await save();
      await context.checkpoint();
    }
    await save();
  }

  #idOf(document: Element[]): string {
    const id = this.#hasKey ? this.reading.collection.remember(elementAt(document, "_id")) : undefined;
    if (id !== undefined) return id;
    const message = `More than ${maxTies} documents have the same ${this.cursor}, and nothing tells them apart.`;
    throw new Fault("bad_data", "too_many_ties", message, "Use a cursor with finer values.");
  }
}
