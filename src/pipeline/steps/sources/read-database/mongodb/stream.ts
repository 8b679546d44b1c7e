// A collection's change stream, from one point to another.
import type { Document, Timestamp } from "mongodb";
import { asBuffer } from "../../../../../table/column.js";
import { type Element, elementsOf } from "./bson.js";
import { batchSize, type Collection } from "./collection.js";

/** Times are cluster times: seconds in the high 32 bits, and a count in the low. */
export interface Change {
  type: string;
  time: bigint;
  micros: bigint;
  /** Only `_id`. */
  key: Element[];
  document?: Element[];
}

/** `token` resumes the stream after `change`, or with no change, after all that the server has passed over. */
export interface Progress {
  token: string;
  change?: Change;
}

interface Event {
  _id: { _data: string };
  operationType: string;
  clusterTime: Timestamp;
  wallTime?: Date;
  raw: (Uint8Array | null)[];
}

/** The driver leaves documents as bytes only inside a list. An update's description could take an event past 16 MB. */
const shape: Document[] = [
  { $project: { operationType: 1, clusterTime: 1, wallTime: 1, raw: ["$documentKey", "$fullDocument"] } },
];

/** A token starts with a byte for the type, and then its cluster time. */
const timeOfToken = (token: string): bigint => BigInt(`0x${token.slice(2, 18)}`);

/** `from` is a token, or the first time that is wanted. An empty reply may only mean that the server is still looking. */
export async function* changesOf(
  { mongodb, db, name }: Collection,
  from: string | bigint,
  until: bigint,
  fullDocument?: "updateLookup" | "whenAvailable",
): AsyncGenerator<Progress> {
  const start =
    typeof from === "string" ? { resumeAfter: { _data: from } } : { startAtOperationTime: new mongodb.Timestamp(from) };
  const stream = db.collection(name).watch<Document, Event>(shape, {
    ...{ ...start, ...(fullDocument && { fullDocument }) },
    ...{ fieldsAsRaw: { raw: true }, batchSize, maxAwaitTimeMS: 50, readConcern: { level: "majority" } },
  });
  try {
    for (;;) {
      const event = await stream.tryNext();
      if (event) {
        const time = event.clusterTime.toBigInt();
        if (time > until) return;
        const [key = [], document] = event.raw.map((bytes) => (bytes ? elementsOf(asBuffer(bytes)) : undefined));
        const micros = event.wallTime ? BigInt(event.wallTime.getTime()) * 1000n : (time >> 32n) * 1_000_000n;
        yield { token: event._id._data, change: { type: event.operationType, time, micros, key, document } };
      } else {
        const token = (stream.resumeToken as Event["_id"] | null)?._data;
        if (token === undefined) continue;
        yield { token };
        if (timeOfToken(token) >= until) return;
      }
    }
  } finally {
    await stream.close();
  }
}
